"""ATT-MADDPG's K-head module, and the ablation that uses it without attention."""

from torch import Tensor

from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.maddpg.critics.base import Critic
from marl_zoo.agents.maddpg.inputs import CriticInput
from marl_zoo.envs.spec import EnvSpec


class KHeadCritic(Critic):
    """The mean of K vector heads (Mao et al., 2019, who do not say how the heads are merged).

    Teammates' actions would enter through the attention, so here they do not enter at all.
    """

    def __init__(
        self, spec: EnvSpec, config: MaddpgConfig, observation_size: int, action_size: int
    ) -> None:
        super().__init__(spec, config, observation_size, action_size)
        *trunk, self.width = config.critic_layers
        self.k_heads = self.encoder(*trunk, config.heads * self.width)
        self.value = self.output(self.width)

    def heads(self, inputs: CriticInput) -> Tensor:
        """Qᵏ [N, B, K, width], from all observations and the agent's own action."""
        heads: Tensor = self.k_heads(inputs.observations, inputs.own())
        return heads.view(*heads.shape[:-1], -1, self.width)

    def merge(self, heads: Tensor, inputs: CriticInput) -> Tensor:
        """The contextual Q-value [N, B, width]."""
        return heads.mean(-2)

    def forward(self, inputs: CriticInput) -> Tensor:
        value: Tensor = self.value(self.merge(self.heads(inputs), inputs))
        return value.squeeze(-1)
