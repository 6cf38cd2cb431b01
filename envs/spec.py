"""What an environment tells agents about itself."""

import math
from functools import cached_property
from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.settings import Settings

ActionKind = Literal["discrete", "box", "splits"]


class EntityGroup(Settings):
    """`count` entities of one type, `width` features each, side by side from column `start`."""

    name: str
    start: NonNegativeInt
    count: NonNegativeInt
    width: PositiveInt
    first_action: NonNegativeInt | None = None
    """Set where discrete action `first_action + j` is aimed at this group's entity j."""

    def features(self, columns: Tensor) -> Tensor:
        """[..., count, width], from rows that begin with the observation."""
        block = columns[..., self.start : self.start + self.count * self.width]
        return torch.unflatten(block, -1, (self.count, self.width))


class ObservationPart(Settings):
    """One array inside an external environment's observation."""

    path: tuple[str | int, ...] = ()
    """The keys and indices that lead to it."""
    shape: tuple[PositiveInt, ...]
    categories: tuple[PositiveInt, ...] = ()
    """For discrete values, which become one-hot: how many each element can take."""
    first: tuple[int, ...] = ()
    """For discrete values: each element's lowest."""
    scale: float = 1.0

    @property
    def size(self) -> int:
        return sum(self.categories) or math.prod(self.shape)


class RawAgent(Settings):
    """An agent's spaces in an external environment, so that a policy can play there alone."""

    parts: tuple[ObservationPart, ...]
    action_shape: tuple[PositiveInt, ...] = ()
    """A Box's shape, or the sizes of a MultiDiscrete, whose combinations are the actions."""
    first_action: int = 0


class EnvSpec(Settings):
    """True sizes per agent. Tensors pad every agent, with zeros, to the largest."""

    name: str
    version: int = 0
    """Raised whenever a change alters the episodes."""
    agents: tuple[str, ...]
    obs_sizes: tuple[PositiveInt, ...]
    state_size: PositiveInt
    action_kind: ActionKind
    action_sizes: tuple[PositiveInt, ...]
    splits: tuple[tuple[PositiveInt, ...], ...] = ()
    """For "splits": the lengths of each agent's consecutive groups of shares, which sum to 1."""
    action_low: tuple[tuple[float, ...], ...] = ()
    action_high: tuple[tuple[float, ...], ...] = ()
    horizon: PositiveInt
    """No episode is longer."""
    has_masks: bool = False
    shared_reward: bool = True
    entities: tuple[EntityGroup, ...] = ()
    """The other entities in an observation; the remaining columns describe the agent itself."""
    raw_agents: tuple[RawAgent, ...] = ()
    """Empty, or one for each agent."""
    tail_metrics: tuple[str, ...] = ()
    """Per-step metrics whose 95th percentile and worst value are reported too."""
    note: str = ""
    """A caveat that is shown beside every result."""

    @cached_property
    def n_agents(self) -> int:
        return len(self.agents)

    @cached_property
    def obs_size(self) -> int:
        return max(self.obs_sizes)

    @cached_property
    def action_size(self) -> int:
        return max(self.action_sizes)

    def real_actions(self) -> Tensor:
        """[N, A], false in the padding."""
        return torch.arange(self.action_size) < torch.tensor(self.action_sizes).unsqueeze(-1)

    def check_action(self, action: Tensor, num_envs: int) -> None:
        """Refuse a wrong shape, which would otherwise be broadcast without a word."""
        shape = (num_envs, self.n_agents, self.action_size)
        expected = shape[:2] if self.action_kind == "discrete" else shape
        if action.shape != expected:
            raise UserError(
                f"{self.name} takes actions of shape {list(expected)}, not {list(action.shape)}."
            )
