"""What a mixer provides."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.envs.spec import EnvSpec


def chosen(q: Tensor, action: Tensor) -> Tensor:
    """Each agent's utility [R, N] of its own action."""
    return q.gather(-1, action.unsqueeze(-1)).squeeze(-1)


class Mixer(nn.Module, ABC):
    """A head that is used only in training. The agents' greedy actions should maximise it."""

    def __init__(self, spec: EnvSpec, config: ValueConfig) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, q: Tensor, action: Tensor, action_mask: Tensor, state: Tensor) -> Tensor:
        """The value [R, 1] of the joint `action` [R, N] in `state` [R, S].

        `q` and `action_mask` are [R, N, A]. Further columns in the result are further estimates
        of the team's return, each with its own target.
        """
