"""What critics are shown: raw observations and actions, or an environment's action features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.maddpg.replay import Situation
from marl_zoo.envs.action_features import ActionFeatures
from marl_zoo.envs.action_space import ActionSpace
from marl_zoo.envs.spec import EnvSpec

# Features are of order one, and what an action changes in them is smaller.
CHANGE_GAIN = 3.0


@dataclass(frozen=True)
class Scene:
    """The part of a critic's input that no action affects."""

    observations: Tensor  # [B, observation_size]
    state: Tensor  # [B, S]
    alive: Tensor  # [B, N, 1]: ones and zeros
    expected: Tensor  # [B, N, A]: what the actors do on these observations
    neutral: Tensor  # [B, N, A]: stands in for dead agents, and for actions that are left out


@dataclass(frozen=True)
class CriticInput:
    """A batch as the critics see it. Row i of each view [N, B, action_size] is agent i's.

    In row i only agent i's own action carries a gradient, so no critic trains a teammate's actor.
    """

    reader: "Reader"
    scene: Scene
    own_action: Tensor  # [B, N, A]
    teammate_action: Tensor  # [B, N, A]

    @property
    def observations(self) -> Tensor:
        """[B, observation_size]: the same for every agent."""
        return self.scene.observations

    def joint(self) -> Tensor:
        """Everybody's actions."""
        return self.reader.view(self.scene, self.own_action, self.teammate_action)

    def own(self) -> Tensor:
        """The agent's own action, and nothing of its teammates'."""
        view = self.reader.view(self.scene, self.own_action, self.scene.neutral)
        return view * self.reader.own_gain

    def teammates(self) -> Tensor:
        """The teammates' actions, and nothing of the agent's own."""
        return self.reader.view(self.scene, self.scene.neutral, self.teammate_action)


class Reader(nn.Module, ABC):
    """Turns situations and actions [B, N, A], one-hot if discrete, into critics' inputs."""

    observation_size: int
    action_size: int
    own_gain = 1.0
    middle: Tensor

    def __init__(self, space: ActionSpace) -> None:
        super().__init__()
        zeros = torch.zeros_like(space.real, dtype=torch.float32)
        middle = zeros if space.kind == "discrete" else space(zeros, space.real)
        self.register_buffer("middle", middle, persistent=False)

    @abstractmethod
    def scene(self, now: Situation, expected: Tensor) -> Scene:
        """`now` holds normalised observations, and `expected` carries no gradient."""

    @abstractmethod
    def view(self, scene: Scene, own: Tensor, others: Tensor) -> Tensor:
        """[N, B, action_size]: in row i, agent i plays `own` and its teammates `others`."""


class RawReader(Reader):
    """All observations side by side, and all actions; boxes are scaled to [−1, 1]."""

    columns: Tensor
    owned: Tensor
    scale: Tensor

    def __init__(self, spec: EnvSpec, space: ActionSpace) -> None:
        super().__init__(space)
        columns = spec.real_actions().flatten().nonzero().flatten()
        owned = columns // spec.action_size == torch.arange(spec.n_agents).view(-1, 1, 1)
        radius = space.radius if space.kind == "box" else torch.ones_like(self.middle)
        scale = torch.where(radius > 0, 1 / radius, 0)
        for name, table in {"columns": columns, "owned": owned.float(), "scale": scale}.items():
            self.register_buffer(name, table, persistent=False)
        self.observation_size = spec.n_agents * spec.obs_size
        self.action_size = len(columns)

    def scene(self, now: Situation, expected: Tensor) -> Scene:
        neutral = self.middle.expand_as(expected)
        return Scene(now.obs.flatten(1), now.state, now.alive[..., None].float(), expected, neutral)

    def view(self, scene: Scene, own: Tensor, others: Tensor) -> Tensor:
        if own is others:
            return self._flat(scene, own).expand(len(self.owned), -1, -1)
        if others is scene.neutral:
            return self._flat(scene, own) * self.owned
        if own is scene.neutral:
            return self._flat(scene, others) * (1 - self.owned)
        return torch.lerp(self._flat(scene, others), self._flat(scene, own), self.owned)

    def _flat(self, scene: Scene, action: Tensor) -> Tensor:
        flat = ((action - self.middle) * (self.scale * scene.alive)).flatten(1)
        return flat if flat.shape[1] == self.action_size else flat.index_select(1, self.columns)


class FeatureReader(Reader):
    """The features of the neutral action, and the change in them that actions make.

    Given only the sum of the two, a critic would mistake the effects of the state, which are
    large, for those of one agent's action, which are small.
    """

    def __init__(
        self, spec: EnvSpec, space: ActionSpace, features: ActionFeatures, config: MaddpgConfig
    ) -> None:
        super().__init__(space)
        self.features = features
        self.config = config
        example = features(self.middle.new_zeros(1, spec.state_size), self.middle.unsqueeze(0))
        size = min(example.shape[-1], config.top_features or example.shape[-1])
        self.observation_size = self.action_size = size
        # One agent's effect is about 1/√N of the team's.
        self.own_gain = spec.n_agents**0.5

    def scene(self, now: Situation, expected: Tensor) -> Scene:
        even = self.config.neutral_action == "even"
        neutral = self.middle.expand_as(expected) if even else expected
        observations = self._digest(self.features(now.state, neutral))
        return Scene(observations, now.state, now.alive[..., None].float(), expected, neutral)

    def view(self, scene: Scene, own: Tensor, others: Tensor) -> Tensor:
        batch, agents, _ = own.shape
        if own is scene.neutral and others is scene.neutral:
            return own.new_zeros(agents, batch, self.action_size)

        def living(action: Tensor) -> Tensor:
            return action if action is scene.neutral else scene.neutral.lerp(action, scene.alive)

        if own is others:
            features = self.features(scene.state, living(own))
        else:
            features = self.features.unilateral(scene.state, living(own), living(others))
        change = self._digest(features) - scene.observations
        if self.config.features_are_costs and change.requires_grad:
            # A whole team would otherwise pile onto any link whose load seems, by chance, to help.
            change.register_hook(torch.relu)
        return (change * CHANGE_GAIN).expand(agents, -1, -1)

    def _digest(self, features: Tensor) -> Tensor:
        if self.config.top_features:
            features = features.topk(self.action_size).values
        # Bursts of real traffic give outliers.
        return features.asinh()
