"""The ring in which all experience is kept, on the training device."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from marl_zoo.envs.base import TimeStep
from marl_zoo.envs.devices import free_memory
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.spec import EnvSpec

OBSERVED = ("obs", "state", "action_mask", "alive")


class Decision(NamedTuple):
    action: Tensor
    memory: Tensor
    extras: Mapping[str, Tensor] | None = None
    """Stored beside the action, as declared in the replay's `extras`."""


Layout = dict[str, tuple[tuple[int, ...], torch.dtype]]


def row_layout(spec: EnvSpec, extras: Mapping[str, tuple[int, ...]] | None = None) -> Layout:
    agents, actions = spec.n_agents, spec.action_size
    discrete = spec.action_kind == "discrete"
    layout: Layout = {
        "obs": ((agents, spec.obs_size), torch.float32),
        "state": ((spec.state_size,), torch.float32),
        "action_mask": ((agents, actions), torch.bool),
        "alive": ((agents,), torch.bool),
        "action": ((agents,), torch.long) if discrete else ((agents, actions), torch.float32),
        "reward": ((agents,), torch.float32),
        "terminated": ((), torch.bool),
    }
    return layout | {name: (shape, torch.float32) for name, shape in (extras or {}).items()}


def row_bytes(layout: Layout) -> int:
    return sum(prod(shape) * dtype.itemsize for shape, dtype in layout.values())


class Replay(ABC):
    """One ring of rows per environment, in which each observation is stored once.

    A row holds an observation, the action taken there and its outcome. The next observation is
    the next row, so an episode of T steps takes T + 1 rows, unpadded; `acted` is false in its
    last. Subclasses decide what a batch is and when one is due. A checkpoint holds `rows`,
    `tables` and `counters`, so they keep all their state there.
    """

    def __init__(
        self,
        spec: EnvSpec,
        *,
        steps: int,
        num_envs: int,
        device: torch.device,
        extras: Mapping[str, tuple[int, ...]] | None = None,
        setting: str = "buffer_size",
    ) -> None:
        """`steps` is the room in all rings together, and `setting` is what the user calls it."""
        self.spec = spec
        self.num_envs = num_envs
        self.capacity = -(-steps // num_envs) + 2
        count, layout = self.capacity * num_envs, row_layout(spec, extras)
        refuse_if_too_large(count * row_bytes(layout), device, setting)
        # Observations are always written before they are read; left empty, they take no memory.
        self.rows = {
            name: (torch.empty if name in OBSERVED else torch.zeros)(
                count, *shape, dtype=dtype, device=device
            )
            for name, (shape, dtype) in layout.items()
        }
        self.envs = torch.arange(num_envs, device=device)
        self.cursor = torch.zeros(num_envs, dtype=torch.long, device=device)
        self.episode_start = torch.zeros_like(self.cursor)
        self.acted = torch.zeros(count, dtype=torch.bool, device=device)
        self.tables = {
            "cursor": self.cursor,
            "episode_start": self.episode_start,
            "acted": self.acted,
        }
        self.counters = {"steps": 0}

    def locate(self, env: Tensor, position: Tensor) -> Tensor:
        """The index in `rows` of an environment's row, counted from the first it ever wrote."""
        return env * self.capacity + position % self.capacity

    def following(self, index: Tensor) -> Tensor:
        """The index of the row that holds the next observation."""
        return self.locate(index // self.capacity, index + 1)

    def add(self, now: TimeStep, decision: Decision, after: TimeStep) -> None:
        here = self.locate(self.envs, self.cursor)
        there = self.locate(self.envs, self.cursor + 1)
        for name in OBSERVED:
            self.rows[name].index_copy_(0, here, getattr(now, name))
            self.rows[name].index_copy_(0, there, getattr(after, name))
        outcome = {
            "action": decision.action,
            "reward": after.reward,
            "terminated": after.terminated,
        }
        for name, value in (outcome | dict(decision.extras or {})).items():
            self.rows[name].index_copy_(0, here, value)
        self.acted.index_fill_(0, here, True).index_fill_(0, there, False)
        self.cursor += 1
        self.counters["steps"] += self.num_envs
        done = after.done
        if after.discarded is None:
            self.episodes_ended(done)
        else:
            self.episodes_ended(done & ~after.discarded)
            self.acted[self.rows_between(self.episode_start, after.discarded)] = False
        self.cursor += done
        self.episode_start.copy_(torch.where(done, self.cursor, self.episode_start))

    def episodes_ended(self, ended: Tensor) -> None:  # noqa: B027 - optional
        """Where `ended`, rows `episode_start` to `cursor` inclusive are now a whole episode."""

    def abandon_episodes(self) -> None:
        """Leave the episodes in progress unfinished, because their environments restart."""
        self.cursor += self.cursor > self.episode_start
        self.episode_start.copy_(self.cursor)

    def oldest_needed(self) -> Tensor:
        """[B]: each ring's first position that a batch could still read."""
        return self.cursor - self.capacity + 1

    def rows_between(self, start: Tensor, envs: Tensor | None = None) -> Tensor:
        """The indices of the surviving rows from each ring's `start` [B] to its cursor."""
        counts = (self.cursor - start + 1).clamp(max=self.capacity)
        back = torch.arange(int(counts.max()), device=counts.device)
        chosen = back < (counts if envs is None else counts * envs).unsqueeze(-1)
        return self.locate(self.envs.unsqueeze(-1), self.cursor.unsqueeze(-1) - back)[chosen]

    @abstractmethod
    def due(self, generator: torch.Generator) -> Iterator[Any]:
        """The batches to update on now. Called after every `add`."""


def refuse_if_too_large(needed: int, device: torch.device, setting: str) -> None:
    if needed > (free := free_memory(device)):
        raise UserError(
            f"The replay needs {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free on "
            f"{device}. Lower {setting} with --hyperparams {setting}=N."
        )
