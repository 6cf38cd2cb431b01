"""What a learning algorithm provides to the trainer."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from marl_zoo.agents.policy import Policy
from marl_zoo.agents.replay import Decision, Replay
from marl_zoo.envs.action_features import ActionFeatures
from marl_zoo.envs.base import TimeStep
from marl_zoo.envs.settings import Settings
from marl_zoo.envs.spec import ActionKind, EnvSpec

Metrics = dict[str, Tensor]


class AgentConfig(Settings):
    """The hyperparameters of every agent. A step is one joint action in one environment."""

    n_timesteps: PositiveInt = 1_000_000
    num_envs: int = Field(default=1, ge=1, le=1_000_000)
    gamma: float = Field(default=0.99, ge=0, le=1)
    shaped_reward: bool = False
    """Train on the environment's shaped reward, if it has one. Scores never use it."""
    eval_interval: PositiveInt | None = None
    """Steps between validations; by default a twentieth of the run."""
    eval_episodes: PositiveInt = 64
    test_episodes: PositiveInt = 256
    keep: Literal["best", "last"] = "best"
    """Which validated policy is saved and tested."""
    cuda_graphs: bool = False
    """On CUDA, replay each update as a captured graph."""


class Trainable(ABC):
    """What is known of an agent without training it: enough to check a run or load a policy."""

    Config: ClassVar[type[AgentConfig]] = AgentConfig
    action_kinds: ClassVar[tuple[ActionKind, ...]]
    """The kinds of action that it can take, its favourite first."""

    @classmethod
    def objection(cls, spec: EnvSpec, config: Any) -> str | None:
        """Why it cannot learn in this environment, if it cannot."""
        if spec.action_kind in cls.action_kinds:
            return None
        return f"it takes {' or '.join(cls.action_kinds)} actions, not {spec.action_kind}"

    @classmethod
    @abstractmethod
    def build_policy(cls, spec: EnvSpec, config: Any) -> Policy:
        """An untrained policy, on the CPU."""


class Algorithm(nn.Module, Trainable):
    """Networks and their update. Tensors in, tensors out: no `.item()`, no logging.

    A subclass builds its networks on the CPU, where the trainer has seeded torch, moves them
    with `self.to(device)`, and then fills `optimizers`. A checkpoint holds `state_dict()`,
    `optimizers` and `updates`, so keep nothing else from one call to the next. After
    construction, draw random numbers only from `generator`.
    """

    policy: Policy
    repeats_itself: ClassVar[bool] = False
    """Whether `update` does the same operations on all batches of one shape, on a CPU too."""

    def __init__(
        self,
        spec: EnvSpec,
        config: Any,
        *,
        device: torch.device,
        generator: torch.Generator,
        action_features: ActionFeatures | None = None,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.config = config
        self.device = device
        self.generator = generator
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        self.updates = 0
        """Counted by the trainer, between `update` and `after_update`."""

    @abstractmethod
    def make_replay(self) -> Replay:
        """The store of experience, which also decides when updates are due."""

    def schedule(self, steps: int, progress: float) -> None:
        """Set exploration and learning rates. `progress` runs from 0 to 1 over the planned run."""

    def policy_replaced(self) -> None:
        """Bring target networks into line after trained weights were loaded into `policy`."""

    @abstractmethod
    def explore(self, now: TimeStep, memory: Tensor) -> Decision:
        """Act in order to collect experience. Called without gradients."""

    @abstractmethod
    def update(self, batch: Any) -> Metrics:
        """Learn from one batch of the replay's; return detached scalars, always the same names."""

    def after_update(self) -> None:
        """Do what depends on the count of `updates`, which a captured `update` cannot see."""
