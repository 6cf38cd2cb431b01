"""Independent Q-learning (Tan, 1993; Tampuu et al., 2017)."""

from torch import Tensor

from marl_zoo.agents.value.mixers.base import Mixer, chosen


class Independent(Mixer):
    """No mixing: each agent's utility estimates the team's return by itself."""

    def forward(self, q: Tensor, action: Tensor, action_mask: Tensor, state: Tensor) -> Tensor:
        return chosen(q, action)
