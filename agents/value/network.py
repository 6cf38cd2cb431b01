"""The recurrent network, shared by all agents, that gives each action's utility."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn

from marl_zoo.agents.networks.layers import mlp
from marl_zoo.agents.networks.products import Linear
from marl_zoo.agents.networks.recurrent import Gru
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.envs.spec import EnvSpec

Recurrence = Callable[[Gru, Tensor], Tensor]
"""Runs the GRU on its inputs [P, H]: one step when acting, whole episodes when learning."""


class Inputs(NamedTuple):
    obs: Tensor  # [P, O], as the environment gave it
    features: Tensor  # [P, O + A + N]: scaled observation, previous action, agent index


class Utilities(NamedTuple):
    q: Tensor  # [..., A]
    hidden: Tensor  # [..., H]: what q was read from
    state: Tensor  # [..., H]: the GRU's; without one, [..., 0]
    auxiliary_q: Tensor | None = None  # [..., A]: a second estimate, which is only trained


class Aim(nn.Module):
    """Adds w(h) · x to the utility of the action that is aimed at an entity with features x.

    One rule, such as "attack the weakest", then serves every slot. This is a light form of the
    output layer of HPN (Hao et al., 2023).
    """

    def __init__(self, spec: EnvSpec, config: ValueConfig) -> None:
        super().__init__()
        self.groups = [
            (group, group.first_action)
            for group in spec.entities
            if config.aimed_actions and group.first_action is not None
        ]
        self.preferences = nn.ModuleList(
            Linear(config.hidden_size, group.width) for group, _ in self.groups
        )

    def forward(self, q: Tensor, features: Tensor, hidden: Tensor) -> Tensor:
        for (group, first), preference in zip(self.groups, self.preferences, strict=True):
            scores = (group.features(features) * preference(hidden).unsqueeze(1)).sum(-1)
            q = q + nn.functional.pad(scores, (first, q.shape[1] - first - group.count))
        return q


class Trunk(nn.Module):
    """Linear layers with ReLU, then a GRU."""

    def __init__(self, input_size: int, config: ValueConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.encoder = mlp(input_size, *[size] * config.encoder_layers)
        self.gru = Gru(size, size) if config.recurrent else None
        self.skip_connection = config.skip_connection

    def forward(self, features: Tensor, recur: Recurrence, skip: int = 0) -> tuple[Tensor, Tensor]:
        """What the heads read, and the state that is carried to the next step.

        `features` has already been through the encoder's first `skip` modules.
        """
        encoded = self.encoder(features, relu=True, skip=skip)
        if self.gru is None:
            return encoded, encoded[:, :0]
        state = recur(self.gru, encoded)
        return state + encoded if self.skip_connection else state, state


class UtilityNetwork(nn.Module):
    """By default linear, ReLU, GRU, linear: the agent of PyMARL (Samvelyan et al., 2019)."""

    def __init__(self, spec: EnvSpec, config: ValueConfig) -> None:
        super().__init__()
        self.trunk = Trunk(spec.obs_size + spec.action_size + spec.n_agents, config)
        self.head = Linear(config.hidden_size, spec.action_size)
        self.aim = Aim(spec, config)

    def forward(self, inputs: Inputs, recur: Recurrence, *, auxiliary: bool) -> Utilities:
        hidden, state = self.trunk(inputs.features, recur)
        return Utilities(self.aim(self.head(hidden), inputs.features, hidden), hidden, state)
