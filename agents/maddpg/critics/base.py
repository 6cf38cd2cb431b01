"""The interface of a centralised critic, and the layers that one is made of."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.maddpg.inputs import CriticInput
from marl_zoo.agents.maddpg.policy import equal_space_groups
from marl_zoo.agents.networks.layers import StackedLinear, stacked_mlp
from marl_zoo.agents.networks.products import affine, linear
from marl_zoo.envs.spec import EnvSpec


class Encoder(nn.Module):
    """A perceptron per agent over observations [B, C] followed by a view [N, B, F] of actions.

    The two are never joined. All agents' observation weights then make one wide product, and an
    actor's gradient passes through the action weights alone.
    """

    def __init__(self, first: StackedLinear, rest: nn.Module) -> None:
        super().__init__()
        self.first = first
        self.rest = rest

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        first = self.first
        sizes = [observations.shape[-1], actions.shape[-1]]
        for_observations, for_actions = first.weight.split(sizes, dim=1)
        seen = linear(observations, for_observations.mT.flatten(0, 1), first.bias.flatten())
        seen = seen.unflatten(-1, (len(first.weight), -1)).transpose(0, 1)
        if first.groups is not None:
            seen = seen.index_select(0, first.groups)
            for_actions = for_actions.index_select(0, first.groups)
        hidden = affine(actions, for_actions.expand(len(actions), -1, -1), seen, relu=True)
        encoded: Tensor = self.rest(hidden)
        return encoded


class Critic(nn.Module, ABC):
    """Every agent's Q-function. The layers that its methods make are shared as `config` says."""

    def __init__(
        self, spec: EnvSpec, config: MaddpgConfig, observation_size: int, action_size: int
    ) -> None:
        super().__init__()
        self.n_agents = spec.n_agents
        self.input_size = observation_size + action_size
        groups = equal_space_groups(spec)
        self.trunk_groups = groups if config.sharing in ("v0", "v2") else None
        self.output_groups = groups if config.sharing == "v0" else None
        if config.team_critic:
            self.trunk_groups = self.output_groups = [0] * spec.n_agents

    def encoder(self, *sizes: int) -> Encoder:
        """ReLU layers from the observations and one view of the actions to [N, B, sizes[-1]]."""
        first = StackedLinear(self.n_agents, self.input_size, sizes[0], groups=self.trunk_groups)
        return Encoder(first, self.hidden(*sizes) if sizes[1:] else nn.Identity())

    def hidden(self, *sizes: int) -> nn.Module:
        """ReLU layers from [N, B, sizes[0]] to [N, B, sizes[-1]]."""
        layers = stacked_mlp(self.n_agents, *sizes, groups=self.trunk_groups)
        return layers.append(nn.ReLU())

    def output(self, size: int) -> nn.Module:
        """The last layer, from [N, B, size] to [N, B, 1]."""
        return StackedLinear(self.n_agents, size, 1, groups=self.output_groups)

    @abstractmethod
    def forward(self, inputs: CriticInput) -> Tensor:
        """Q-values [N, B]."""
