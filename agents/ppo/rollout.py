"""The latest steps of every environment, and the advantages along them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from marl_zoo.agents.replay import Decision, Replay
from marl_zoo.envs.base import TimeStep
from marl_zoo.envs.spec import EnvSpec


class Trajectories(NamedTuple):
    """T consecutive steps of B environments, across the ends of episodes."""

    rows: dict[str, Tensor]  # each [T, B, ...]
    following: dict[str, Tensor]  # the "obs" and "state" that each step led to, before any reset
    valid: Tensor  # [T, B]: false in an episode that a crash voided
    continues: Tensor  # [T, B]: whether the next step here belongs to the same episode


def pick(rows: Tensor, index: Tensor) -> Tensor:
    """`rows[index]`, copied a whole row at a time."""
    return rows.index_select(0, index.flatten()).view(*index.shape, *rows.shape[1:])


class Rollout(Replay):
    """Hands over all that was collected, every `length` steps of each environment."""

    def __init__(
        self,
        spec: EnvSpec,
        *,
        length: int,
        num_envs: int,
        device: torch.device,
        extras: Mapping[str, tuple[int, ...]] | None = None,
    ) -> None:
        # A step that ends an episode takes two rows, and every step may.
        super().__init__(
            spec,
            steps=2 * length * num_envs,
            num_envs=num_envs,
            device=device,
            extras=extras,
            setting="rollout_length",
        )
        self.index = torch.zeros(length, num_envs, dtype=torch.long, device=device)
        self.tables["index"] = self.index
        self.counters["collected"] = 0

    def add(self, now: TimeStep, decision: Decision, after: TimeStep) -> None:
        self.index[self.counters["collected"]] = self.locate(self.envs, self.cursor)
        self.counters["collected"] += 1
        super().add(now, decision, after)

    def due(self, generator: torch.Generator) -> Iterator[Trajectories]:
        if self.counters["collected"] < len(self.index):
            return
        self.counters["collected"] = 0
        following = self.following(self.index)
        yield Trajectories(
            rows={name: pick(rows, self.index) for name, rows in self.rows.items()},
            following={name: pick(self.rows[name], following) for name in ("obs", "state")},
            valid=self.acted[self.index],
            continues=self.acted[following],
        )


def generalised_advantages(
    batch: Trajectories, value: Tensor, next_value: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """GAE (Schulman et al., 2016) for every agent, [T, B, N].

    A truncated episode bootstraps from its final observation, and a terminated one does not.
    """
    future = next_value.masked_fill(batch.rows["terminated"].unsqueeze(-1), 0)
    advantage = batch.rows["reward"] + gamma * future - value
    carried = gamma * gae_lambda * batch.continues.unsqueeze(-1)
    for step in reversed(range(len(advantage) - 1)):
        advantage[step].addcmul_(carried[step], advantage[step + 1])
    return advantage
