"""What critics are shown: raw actions, or an environment's action features."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.maddpg.replay import Situation
from marl_zoo.envs.action_features import ActionFeatures
from marl_zoo.envs.action_space import ActionSpace
from marl_zoo.envs.spec import EnvSpec

# Features lie around one, and what an action changes in them is small.
FEATURE_CENTRE = math.asinh(1)
FEATURE_GAIN = 3.0


@dataclass(frozen=True)
class CriticInput:
    """A batch as the critics see it. Row i of each view [N, B, action_size] is agent i's.

    In row i only agent i's own action carries a gradient, so no critic trains a teammate's actor.
    """

    reader: "Reader"
    now: Situation
    own_action: Tensor  # [B, N, A], one-hot if discrete
    teammate_action: Tensor  # [B, N, A]
    intended_action: Tensor  # [B, N, A]: what the actors made of `now`, before exploring

    @property
    def observations(self) -> Tensor:
        """[B, observation_size]: all agents' observations side by side."""
        return self.now.obs.flatten(1)[:, : self.reader.observation_size]

    def joint(self) -> Tensor:
        """Everybody's actions."""
        return self.reader.joint(self)

    def own(self) -> Tensor:
        """The agent's own action, whatever its teammates' are."""
        return self.reader.own(self)

    def teammates(self) -> Tensor:
        """The teammates' actions, whatever the agent's own is."""
        return self.reader.teammates(self)


class Reader(nn.Module, ABC):
    """Makes the three views of a `CriticInput`. A dead agent's action is in none of them."""

    action_size: int
    middle: Tensor
    """[N, A]: even splits, the centre of a box, or no discrete action at all."""

    def __init__(self, spec: EnvSpec, config: MaddpgConfig, space: ActionSpace) -> None:
        super().__init__()
        self.config = config
        self.observation_size = spec.n_agents * spec.obs_size if config.critic_observations else 0
        zeros = torch.zeros_like(space.real, dtype=torch.float32)
        middle = zeros if space.kind == "discrete" else space(zeros, space.real)
        self.register_buffer("middle", middle, persistent=False)

    @abstractmethod
    def joint(self, inputs: CriticInput) -> Tensor: ...

    @abstractmethod
    def own(self, inputs: CriticInput) -> Tensor: ...

    @abstractmethod
    def teammates(self, inputs: CriticInput) -> Tensor: ...


class RawReader(Reader):
    """All actions side by side, with boxes scaled to [−1, 1], and zeros for those left out."""

    columns: Tensor
    owned: Tensor
    scale: Tensor

    def __init__(self, spec: EnvSpec, config: MaddpgConfig, space: ActionSpace) -> None:
        super().__init__(spec, config, space)
        columns = spec.real_actions().flatten().nonzero().flatten()
        owned = columns // spec.action_size == torch.arange(spec.n_agents).view(-1, 1, 1)
        radius = space.radius if space.kind == "box" else torch.ones_like(self.middle)
        # Row i has agent i's factors, in its own columns.
        scale = torch.block_diag(*torch.where(radius > 0, 1 / radius, 0))
        for name, table in {"columns": columns, "owned": owned.float(), "scale": scale}.items():
            self.register_buffer(name, table, persistent=False)
        self.action_size = len(columns)

    def joint(self, inputs: CriticInput) -> Tensor:
        own = self._flat(inputs.own_action, inputs.now)
        if inputs.own_action is inputs.teammate_action:
            return own.expand(len(self.owned), -1, -1)
        return self._flat(inputs.teammate_action, inputs.now).lerp(own, self.owned)

    def own(self, inputs: CriticInput) -> Tensor:
        return self._flat(inputs.own_action, inputs.now) * self.owned

    def teammates(self, inputs: CriticInput) -> Tensor:
        return self._flat(inputs.teammate_action, inputs.now) * (1 - self.owned)

    def _flat(self, action: Tensor, now: Situation) -> Tensor:
        flat = (action - self.middle).flatten(1) * (now.alive.float() @ self.scale)
        return flat if flat.shape[1] == self.action_size else flat.index_select(1, self.columns)


class FeatureReader(Reader):
    """The features of a joint action in which a neutral action stands in for those left out."""

    def __init__(
        self, spec: EnvSpec, config: MaddpgConfig, space: ActionSpace, features: ActionFeatures
    ) -> None:
        super().__init__(spec, config, space)
        self.features = features
        example = features(self.middle.new_zeros(1, spec.state_size), self.middle.unsqueeze(0))
        self.action_size = min(example.shape[-1], config.top_features or example.shape[-1])

    def joint(self, inputs: CriticInput) -> Tensor:
        return self._view(inputs.now, inputs.own_action, inputs.teammate_action)

    def own(self, inputs: CriticInput) -> Tensor:
        return self._view(inputs.now, inputs.own_action, self._neutral(inputs))

    def teammates(self, inputs: CriticInput) -> Tensor:
        """Only the change that they make, so that the state's effects are learnt by the heads."""
        now, neutral = inputs.now, self._neutral(inputs)
        if inputs.teammate_action is neutral:
            return neutral.new_zeros(neutral.shape[1], len(neutral), self.action_size)
        return self._view(now, neutral, inputs.teammate_action) - self._view(now, neutral, neutral)

    def _neutral(self, inputs: CriticInput) -> Tensor:
        intended = inputs.intended_action
        return self.middle.expand_as(intended) if self.config.neutral_action == "even" else intended

    def _view(self, now: Situation, own: Tensor, others: Tensor) -> Tensor:
        alive = now.alive.unsqueeze(-1).float()
        living = self.middle.lerp(own, alive)
        if own is others:
            features = self.features(now.state, living)
        else:
            features = self.features.unilateral(now.state, living, self.middle.lerp(others, alive))
        if self.config.top_features:
            features = features.topk(self.action_size).values
        # Bursts in real traffic make outliers, which asinh draws in.
        scaled: Tensor = FEATURE_GAIN * (features.asinh() - FEATURE_CENTRE)
        return scaled.expand(own.shape[1], -1, -1)
