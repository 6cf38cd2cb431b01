"""Weighted QMIX (Rashid et al., 2020)."""

from functools import partial
from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from marl_zoo.agents.algorithm import Metrics
from marl_zoo.agents.networks.layers import mlp
from marl_zoo.agents.value.base import ValueAlgorithm
from marl_zoo.agents.value.batch import EpisodeBatch
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.agents.value.mixers import chosen
from marl_zoo.agents.value.network import Inputs, UtilityNetwork
from marl_zoo.envs.spec import EnvSpec


class WeightedQmixConfig(ValueConfig):
    weighting: Literal["central", "optimistic"] = "optimistic"
    alpha: float = Field(default=0.1, gt=0, le=1)
    """The weight of the joint actions that matter less."""
    critic_size: PositiveInt = 256


class CentralMixer(nn.Module):
    """An unrestricted value of the state and the chosen utilities."""

    def __init__(self, spec: EnvSpec, width: int) -> None:
        super().__init__()
        self.advantage = mlp(spec.state_size + spec.n_agents, width, width, width, 1)
        self.state_value = mlp(spec.state_size, width, 1)

    def forward(self, q: Tensor, action: Tensor, state: Tensor) -> Tensor:
        joint = torch.cat([state, chosen(q, action)], dim=-1)
        value: Tensor = self.advantage(joint) + self.state_value(state)
        return value


class WeightedQmix(ValueAlgorithm):
    """QMIX is fitted, with weights, to the targets of an unrestricted critic with its own agents.

    As in the authors' code, the central weighting compares with the target critic.
    """

    Config = WeightedQmixConfig
    config: WeightedQmixConfig

    def build_heads(self) -> dict[str, nn.Module]:
        self.critic_agent = UtilityNetwork(self.spec, self.config)
        self.critic_mixer = CentralMixer(self.spec, self.config.critic_size)
        return {"agent": self.critic_agent, "mixer": self.critic_mixer}

    def losses(self, batch: EpisodeBatch, inputs: Inputs) -> Metrics:
        q, critic_q, target_q = (
            self.unroll(network, batch, inputs).q
            for network in (self.policy.network, self.critic_agent, self.targets["agent"])
        )
        greedy = self.greedy(q, batch)
        target_value = partial(self.targets["mixer"], target_q, state=batch.state)
        returns, best = self.bootstrap(target_value, greedy, batch)
        error = self.mixer(q, batch.action, batch.action_mask, batch.state) - returns
        critic_error = self.critic_mixer(critic_q, batch.action, batch.state) - returns
        if self.config.weighting == "optimistic":
            matters = error < 0
        else:
            matters = (batch.action == greedy).all(-1, keepdim=True) | (returns > best)
        squared = error.square()
        return {
            "td_loss": batch.mean(squared.where(matters, self.config.alpha * squared)),
            "critic_loss": batch.mean(critic_error.square()),
        }
