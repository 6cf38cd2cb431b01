"""ATT-MADDPG's critic."""

from torch import Tensor

from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.maddpg.critics.k_head import KHeadCritic
from marl_zoo.agents.maddpg.inputs import CriticInput
from marl_zoo.envs.spec import EnvSpec


class AttentionCritic(KHeadCritic):
    """K heads, weighted by their match with the teammates' actions (Mao et al., 2019).

    Teammates' actions reach Q through the weights alone, and so not at all when K is 1.
    """

    def __init__(
        self, spec: EnvSpec, config: MaddpgConfig, observation_size: int, action_size: int
    ) -> None:
        super().__init__(spec, config, observation_size, action_size)
        self.query = self.hidden(action_size, self.width)

    def weights(self, heads: Tensor, inputs: CriticInput) -> Tensor:
        """Equation 8: Wᵏ [N, B, K], the softmax over k of h·Qᵏ."""
        scores: Tensor = (self.query(inputs.teammates()).unsqueeze(-2) * heads).sum(-1)
        # On a CPU, a softmax over a short last axis is many times slower than over another.
        return scores.mT.softmax(-2).mT

    def merge(self, heads: Tensor, inputs: CriticInput) -> Tensor:
        """Equation 9: Σ Wᵏ Qᵏ."""
        return (self.weights(heads, inputs).unsqueeze(-1) * heads).sum(-2)

    def explain(self, inputs: CriticInput) -> tuple[Tensor, Tensor]:
        """Each head's scalar value and its weight, [N, B, K]. Q is their weighted sum."""
        heads = self.heads(inputs)
        values = self.value(heads.flatten(1, 2)).view(heads.shape[:-1])
        return values, self.weights(heads, inputs)
