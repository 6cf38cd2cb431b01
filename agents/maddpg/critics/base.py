"""What a centralised critic is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.maddpg.policy import equal_space_groups
from marl_zoo.agents.networks.layers import StackedLinear, stacked_mlp
from marl_zoo.envs.action_features import ActionFeatures
from marl_zoo.envs.spec import EnvSpec


@dataclass(frozen=True)
class CriticInput:
    """A batch as each agent's critic sees it: row i of every view [N, B, .] is agent i's.

    Only agent i's own action carries a gradient in row i, so no critic trains a teammate's actor.
    """

    observations: Tensor  # [B, observation_size]
    state: Tensor  # [B, S]
    own_action: Tensor  # [B, N, A]
    teammate_action: Tensor  # [B, N, A]
    neutral_action: Tensor  # [B, N, A]: stands in for the actions that a view leaves out
    features: ActionFeatures

    def joint(self) -> Tensor:
        """[N, B, action_size]: everybody's actions."""
        if self.own_action is self.teammate_action:
            same_for_all: Tensor = self.features(self.state, self.own_action)
            return same_for_all.expand(self.own_action.shape[1], -1, -1)
        return self.features.unilateral(self.state, self.own_action, self.teammate_action)

    def own(self) -> Tensor:
        """[N, B, action_size]: the agent's own action, and nothing of its teammates'."""
        return self.features.unilateral(self.state, self.own_action, self.neutral_action)

    def teammates(self) -> Tensor:
        """[N, B, action_size]: the teammates' actions, and nothing of the agent's own."""
        return self.features.unilateral(self.state, self.neutral_action, self.teammate_action)

    def with_observations(self, view: Tensor) -> Tensor:
        """[N, B, observation_size + action_size]: all observations, then one of the views."""
        return torch.cat([self.observations.expand(len(view), -1, -1), view], dim=-1)


class Critic(nn.Module, ABC):
    """Every agent's Q-function. Layers made by `hidden` and `output` obey `config.sharing`."""

    def __init__(
        self, spec: EnvSpec, config: MaddpgConfig, observation_size: int, action_size: int
    ) -> None:
        super().__init__()
        self.n_agents = spec.n_agents
        self.sharing = config.sharing
        self.groups = equal_space_groups(spec)

    def hidden(self, *sizes: int) -> nn.Module:
        """Layers from [N, B, sizes[0]] to [N, B, sizes[-1]], each followed by a ReLU."""
        layers = stacked_mlp(
            self.n_agents,
            *sizes,
            groups=self._groups_under(("v0", "v2")),
            activation=lambda: nn.ReLU(inplace=True),
        )
        return layers.append(nn.ReLU(inplace=True))

    def output(self, size: int) -> nn.Module:
        """The last layer, from [N, B, size] to [N, B, 1]."""
        return StackedLinear(self.n_agents, size, 1, groups=self._groups_under(("v0",)))

    def _groups_under(self, sharings: Sequence[str]) -> list[int] | None:
        return self.groups if self.sharing in sharings else None

    @abstractmethod
    def forward(self, inputs: CriticInput) -> Tensor:
        """Q-values [N, B]."""
