"""Value-decomposition networks (Sunehag et al., 2018)."""

from torch import Tensor

from marl_zoo.agents.value.mixers.base import Mixer, chosen


class Vdn(Mixer):
    """The team's value is the sum of the utilities."""

    def forward(self, q: Tensor, action: Tensor, action_mask: Tensor, state: Tensor) -> Tensor:
        return chosen(q, action).sum(-1, keepdim=True)
