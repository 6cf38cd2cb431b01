"""MADDPG's critic."""

from torch import Tensor

from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.maddpg.critics.base import Critic
from marl_zoo.agents.maddpg.inputs import CriticInput
from marl_zoo.envs.spec import EnvSpec


class DenseCritic(Critic):
    """A perceptron over all observations and all actions (Lowe et al., 2017)."""

    def __init__(
        self, spec: EnvSpec, config: MaddpgConfig, observation_size: int, action_size: int
    ) -> None:
        super().__init__(spec, config, observation_size, action_size)
        self.trunk = self.encoder(*config.critic_layers)
        self.value = self.output(config.critic_layers[-1])

    def forward(self, inputs: CriticInput) -> Tensor:
        value: Tensor = self.value(self.trunk(inputs.observations, inputs.joint()))
        return value.squeeze(-1)
