"""What a run has measured so far: its rows of metrics, its clocks and its best validation."""

import math
import time
from collections.abc import Sequence
from typing import Any

import torch

from marl_zoo.agents.algorithm import Metrics
from marl_zoo.envs.errors import UserError
from marl_zoo.evaluation import Scores
from marl_zoo.run_folder import Row


class DivergedError(UserError):
    """A loss or a weight stopped being a number."""

    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"Training diverged: {what} was not finite at step {step:,}. The last good policy is "
            "kept. Try a lower learning rate, and check the environment's rewards and observations."
        )


class History:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.updates = 0
        self.wall_seconds = 0.0
        self.cpu_seconds = 0.0
        self._names: list[str] = []
        self._sums = torch.zeros(0, dtype=torch.float64)
        self._summed = 0
        self.start_clocks()

    def start_clocks(self) -> None:
        self._started = time.perf_counter(), time.process_time()

    def read_clocks(self) -> None:
        wall, cpu = self._started
        self.start_clocks()
        self.wall_seconds += self._started[0] - wall
        self.cpu_seconds += self._started[1] - cpu

    def add_updates(self, updates: Sequence[Metrics], step: int) -> None:
        for metrics in updates:
            values = torch.stack(tuple(metrics.values())).double()
            self._sums = values + self._sums.to(values.device) if self._summed else values
            self._names = list(metrics)
            self._summed += 1
            self.updates += 1
        # On a GPU, looking would stall every step; there the check waits for the next save.
        if updates and self._sums.is_cpu:
            self.check_finite(step)

    def check_finite(self, step: int) -> None:
        for name, total in zip(self._names, self._sums.tolist(), strict=True):
            if not math.isfinite(total):
                raise DivergedError(name, step)

    def add_row(self, step: int, scores: Scores) -> Row:
        """Record a validation, with the mean of the updates' metrics since the last."""
        self.read_clocks()
        row: Row = {"step": step, "updates": self.updates}
        row |= {"wall_seconds": round(self.wall_seconds, 2), **scores}
        if self._summed:
            means = (self._sums / self._summed).tolist()
            row |= {f"train/{name}": mean for name, mean in zip(self._names, means, strict=True)}
        self._summed = 0
        self.rows.append(row)
        return row

    @property
    def best(self) -> Row:
        """The latest of the best validations. Wins come before return, which can be farmed."""
        return max(reversed(self.rows), key=lambda row: (row.get("win_rate") or 0, row["return"]))

    def to_json(self) -> dict[str, Any]:
        self.read_clocks()
        return {
            "rows": self.rows,
            "updates": self.updates,
            "seconds": [self.wall_seconds, self.cpu_seconds],
            "sums": dict(zip(self._names, self._sums.tolist(), strict=True)),
            "summed": self._summed,
        }

    def load_json(self, saved: dict[str, Any]) -> None:
        self.rows, self.updates, self._summed = saved["rows"], saved["updates"], saved["summed"]
        self.wall_seconds, self.cpu_seconds = saved["seconds"]
        self._names = list(saved["sums"])
        self._sums = torch.tensor(list(saved["sums"].values()), dtype=torch.float64)
