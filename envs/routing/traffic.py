"""Where an episode's demands come from: a random process, or rows of a recording."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from marl_zoo.envs.base import Split
from marl_zoo.envs.randomness import LOW_32, stream_id, uniform

SPREAD = 0.45
CORRELATION = 0.95
GENERATED_SAMPLES = 1024
TEST_SHARE = 0.2
VALIDATION_SHARE = 0.15


class Episodes(NamedTuple):
    """All the traffic of B episodes of up to T steps."""

    before: Tensor  # [B, D]: the matrix that precedes the first step
    demand: Tensor  # [B, T + 1, D]: what each step routes; the rows from `length` on are unused
    known: Tensor  # [B, T + 1, K, D]: what may be known when that step's action is chosen
    length: Tensor  # [B]


class Traffic(ABC):
    n_known = 1
    recorded_episodes: int | None = None

    @abstractmethod
    def draw(self, key: Tensor) -> Episodes:
        """The episodes with these keys [B]."""

    @abstractmethod
    def training_matrices(self) -> Tensor:
        """[M, D] on the CPU: what a baseline may be fitted on."""


def stationary_samples(median: Tensor) -> Tensor:
    """Independent matrices [M, D] of generated traffic, from a stream that no episode uses."""
    rows, columns = torch.arange(GENERATED_SAMPLES).unsqueeze(-1), torch.arange(len(median))
    noise = torch.special.ndtri(uniform(stream_id("routing samples") << 32, rows, columns))
    samples: Tensor = median * (SPREAD * noise).exp()
    return samples


class GeneratedTraffic(Traffic):
    """Each demand is its median times exp(0.45 z), with z a stationary AR(1) series."""

    def __init__(self, median: Tensor, horizon: int, device: torch.device) -> None:
        self.horizon = horizon
        self.median = median.to(device)
        self.steps = torch.arange(horizon + 2, device=device).unsqueeze(-1)
        self.columns = torch.arange(len(median), device=device)

    def draw(self, key: Tensor) -> Episodes:
        z = torch.special.ndtri(uniform(key.view(-1, 1, 1), self.steps, self.columns))
        z[:, 1:] *= math.sqrt(1 - CORRELATION**2)
        # z[t] += ρ z[t-1] for all t, in log T rounds that each double the lags covered.
        for power in range((self.horizon + 1).bit_length()):
            lag = 2**power
            z[:, lag:] += CORRELATION**lag * z[:, :-lag]
        rows = self.median * (SPREAD * z).exp()
        length = torch.full_like(key, self.horizon)
        return Episodes(rows[:, 0], rows[:, 1:], rows[:, 1:, None], length)

    def training_matrices(self) -> Tensor:
        return stationary_samples(self.median.cpu())


@dataclass(frozen=True)
class Recording:
    """Measured matrices [rows, D] in time order."""

    matrices: Tensor
    times: tuple[str, ...] | None

    def split_rows(self, *, hold_out_test: bool) -> dict[Split, range]:
        total = len(self.matrices)
        usable = total - max(1, int(TEST_SHARE * total)) if hold_out_test else total
        training = usable - max(1, int(VALIDATION_SHARE * usable))
        return {
            "train": range(training),
            "validation": range(training, usable),
            "test": range(usable, total),
        }

    def scaling_rows(self) -> Tensor:
        """The rows that are for training whether or not a separate test file is given."""
        return self.matrices[: self.split_rows(hold_out_test=True)["train"].stop]


class RecordedTraffic(Traffic):
    """Plays one split's rows. The row being routed is unknown; only earlier ones are shown.

    Training episodes start anywhere. The other splits are cut into consecutive episodes.
    """

    def __init__(
        self,
        training: Recording,
        test: Recording | None,
        split: Split,
        *,
        horizon: int,
        history: int,
        device: torch.device,
    ) -> None:
        splits = training.split_rows(hold_out_test=test is None)
        self._training = training.matrices[: splits["train"].stop]
        recording, rows = training, splits[split]
        if split == "test" and test is not None:
            recording, rows = test, range(len(test.matrices))
        self.times = recording.times[rows.start : rows.stop] if recording.times else None
        self.n_rows = len(rows)
        self.horizon = horizon
        if split != "train":
            self.recorded_episodes = math.ceil(len(rows) / horizon)

        # The mean training matrix stands in for whatever came before a file's first row.
        missing = training.scaling_rows().mean(0).expand(max(0, history - rows.start), -1)
        table = torch.cat([missing, recording.matrices[max(0, rows.start - history) : rows.stop]])
        windows = [table[history - 1 :]]
        if history > 1:
            windows.append(table.unfold(0, history, 1).mean(-1))
        self.n_known = len(windows)
        self.known = torch.stack(windows, dim=1).to(device)
        """[rows + 1, K, D]: entry r is what is known before this split's row r."""
        self.steps = torch.arange(horizon + 1, device=device)

    def start(self, key: Tensor) -> Tensor:
        """[B]: the row of this split at which each episode starts."""
        if self.recorded_episodes is not None:
            return (key & LOW_32) % self.recorded_episodes * self.horizon
        starts = max(1, self.n_rows - self.horizon + 1)
        start: Tensor = (uniform(key, 0, 0).double() * starts).long()
        return start

    def draw(self, key: Tensor) -> Episodes:
        start = self.start(key)
        rows = (start.unsqueeze(-1) + self.steps).clamp_max(self.n_rows)
        return Episodes(
            before=self.known[start, 0],
            demand=self.known[(rows + 1).clamp_max(self.n_rows), 0],
            known=self.known[rows],
            length=(self.n_rows - start).clamp_max(self.horizon),
        )

    def training_matrices(self) -> Tensor:
        return self._training
