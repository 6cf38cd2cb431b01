"""The interface that every simulator and adapter implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from marl_zoo.envs.action_features import ActionFeatures
from marl_zoo.envs.action_space import ActionSpace
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.randomness import LOW_32, stream_id, uniform
from marl_zoo.envs.settings import Settings
from marl_zoo.envs.spec import ActionKind, EnvSpec

Split = Literal["train", "validation", "test"]
Frame = NDArray[np.uint8]


class TimeStep(NamedTuple):
    """B environments after a reset or a step. Later calls never write into these tensors."""

    obs: Tensor  # [B, N, O] float32
    state: Tensor  # [B, S] float32
    action_mask: Tensor  # [B, N, A] bool: false in padding; a dead agent keeps one action
    alive: Tensor  # [B, N] bool
    reward: Tensor  # [B, N] float32; the team's reward is the mean over agents
    terminated: Tensor  # [B] bool: nothing follows, so do not bootstrap
    truncated: Tensor  # [B] bool: cut short, so do bootstrap
    shaped_reward: Tensor | None = None  # [B, N]: easier to learn from, and never reported
    discarded: Tensor | None = None  # [B] bool, with `truncated`: a crash voided the episode

    @property
    def done(self) -> Tensor:
        return self.terminated | self.truncated


class EnvConfig(Settings):
    """An environment's settings: what `--env-kwargs` sets."""

    input_files: ClassVar[tuple[str, ...]] = ()
    """The settings that name files or folders. A run folder keeps its own copy of them."""

    @classmethod
    def suiting(cls, action_kinds: Sequence[ActionKind]) -> dict[str, Any]:
        """Defaults for an agent that can take `action_kinds`, its favourite first."""
        return {}

    def write_input(self, setting: str, folder: Path) -> Path:
        """Save an input that was given as an object, not as a path, and say where it went."""
        raise NotImplementedError


class BatchedEnv(ABC):
    """B environments stepped at once.

    Nothing resets itself. Until it is reset, a finished environment ignores its action, pays
    no reward, and keeps its final observation and flags.

    Actions are [B, N] integers (discrete) or [B, N, A] floats (box, splits).
    """

    Config: ClassVar[type[EnvConfig]] = EnvConfig
    resumable: ClassVar[bool] = True
    """False where `state_dict` cannot capture the episodes in progress."""
    max_parallel: ClassVar[int | None] = None
    """The most copies that evaluation should run at once, where each is costly."""

    spec: EnvSpec
    action_features: ActionFeatures | None = None
    recorded_episodes: int | None = None
    """Where this split is a recording: how many episodes play all of it once."""

    def __init__(
        self,
        name: str,
        config: Any,
        *,
        num_envs: int,
        device: torch.device,
        seed: int,
        split: Split,
    ) -> None:
        self.name = name
        self.config = config
        self.num_envs = num_envs
        self.device = device
        self.split = split
        self.episode_key = torch.zeros(num_envs, dtype=torch.long, device=device)
        self._actions_sampled = torch.zeros_like(self.episode_key)
        self._action_space: ActionSpace | None = None
        self.seed(seed)

    def seed(self, seed: int) -> None:
        """Make the next reset start episode 0 of this seed and split."""
        self.next_key = torch.tensor(stream_id(seed, self.split) << 32, device=self.device)

    @property
    def episode_number(self) -> Tensor:
        """[B]: episodes are numbered in the order in which they start."""
        return self.episode_key & LOW_32

    @property
    def action_space(self) -> ActionSpace:
        if self._action_space is None:
            self._action_space = ActionSpace(self.spec).to(self.device)
        return self._action_space

    def reset(self, mask: Tensor | None = None) -> TimeStep:
        """Start new episodes where `mask` [B] is true (default: everywhere); report all B."""
        if mask is None:
            mask = torch.ones(self.num_envs, dtype=torch.bool, device=self.device)
        rank = mask.cumsum(0)
        self.episode_key = torch.where(mask, self.next_key + rank - 1, self.episode_key)
        self.next_key = self.next_key + rank[-1]
        self._actions_sampled = self._actions_sampled.masked_fill(mask, 0)
        return self._reset(mask)

    @abstractmethod
    def _reset(self, mask: Tensor) -> TimeStep:
        """Start the masked episodes, with all their randomness drawn from `episode_key`."""

    @abstractmethod
    def step(self, action: Tensor) -> TimeStep: ...

    @abstractmethod
    def current_action_mask(self) -> Tensor:
        """The `action_mask` of the latest time step."""

    def sample_action(self) -> Tensor:
        """A uniformly random available action for every agent."""
        shape = (self.spec.n_agents, self.spec.action_size)
        draws = torch.arange(shape[0] * shape[1], device=self.device).view(shape)
        self._actions_sampled = self._actions_sampled + 1
        # Negative steps keep these draws apart from the simulator's own.
        noise = uniform(
            self.episode_key.view(-1, 1, 1), -self._actions_sampled.view(-1, 1, 1), draws
        )
        return self.action_space.from_uniform(noise, self.current_action_mask())

    def episode_metrics(self) -> dict[str, Tensor]:
        """Scores of the finished episodes, for evaluation; they may be costly.

        Each is [B], or [B, horizon] with one value per step and NaN after the episode's end.
        """
        return {}

    def render(self, index: int = 0) -> Frame:
        """An RGB picture [height, width, 3] of one environment."""
        raise UserError(f"{self.name} cannot be drawn.")

    def _saved_tensors(self) -> dict[str, Tensor]:
        """The live tensors that, with the episode keys, decide all that follows."""
        return {}

    def state_dict(self) -> dict[str, Tensor]:
        return {"episode_key": self.episode_key, "next_key": self.next_key} | self._saved_tensors()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])

    def close(self) -> None:  # noqa: B027 - most environments hold nothing to release
        """End any processes that this environment started."""


class Controller(ABC):
    """Made after a reset, to play that batch of episodes. Rule baselines are controllers."""

    centralised: ClassVar[bool] = True
    """Whether it uses more than each agent's own observation."""

    def __init__(self, env: Any) -> None:
        self.env = env

    @abstractmethod
    def step(self, now: TimeStep) -> TimeStep:
        """Choose what to do, and advance the environment by one step."""
