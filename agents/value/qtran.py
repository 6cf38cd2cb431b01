"""QTRAN-base (Son et al., 2019)."""

from functools import partial

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from marl_zoo.agents.algorithm import Metrics
from marl_zoo.agents.networks.layers import mlp
from marl_zoo.agents.value.base import ValueAlgorithm
from marl_zoo.agents.value.batch import EpisodeBatch
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.agents.value.network import Inputs
from marl_zoo.envs.action_space import one_hot
from marl_zoo.envs.spec import EnvSpec


class QtranConfig(ValueConfig):
    mixer: str = "vdn"
    opt_weight: NonNegativeFloat = 1.0
    nopt_weight: NonNegativeFloat = 0.1


class JointValue(nn.Module):
    """An unrestricted value of the state and of every agent's history and action."""

    def __init__(self, spec: EnvSpec, config: ValueConfig) -> None:
        super().__init__()
        self.n_actions = spec.action_size
        size, width = config.hidden_size + spec.action_size, config.hypernet_size
        self.encoder = mlp(size, size, size)
        self.value = mlp(spec.state_size + size, width, width, 1)

    def forward(self, hidden: Tensor, action: Tensor, state: Tensor) -> Tensor:
        action_code = one_hot(action, self.n_actions)
        team = self.encoder(torch.cat([hidden, action_code], dim=-1)).sum(1)
        value: Tensor = self.value(torch.cat([state, team], dim=-1))
        return value


class Qtran(ValueAlgorithm):
    """Learns a joint value, and makes ΣQ + V touch it at the greedy action and exceed it elsewhere.

    As in PyMARL, and unlike the paper, the joint value and V read the state.
    """

    Config = QtranConfig
    config: QtranConfig

    def build_heads(self) -> dict[str, nn.Module]:
        width = self.config.hypernet_size
        self.joint_value = JointValue(self.spec, self.config)
        self.state_value = mlp(self.spec.state_size, width, width, 1)
        return {"agent": self.policy.network, "joint_value": self.joint_value}

    def losses(self, batch: EpisodeBatch, inputs: Inputs) -> Metrics:
        q, hidden, *_ = self.unroll(self.policy.network, batch, inputs)
        hidden, greedy, state = batch.unpack(hidden), self.greedy(q, batch), batch.state
        target_hidden = batch.unpack(self.unroll(self.targets["agent"], batch, inputs).hidden)
        target_value = partial(self.targets["joint_value"], target_hidden, state=state)
        returns, _ = self.bootstrap(target_value, greedy, batch)
        joint = self.joint_value(hidden, batch.action, state)
        with torch.no_grad():
            best = self.joint_value(hidden, greedy, state)
        offset = self.state_value(state)
        greedy_gap = self.mixer(q, greedy, batch.action_mask, state) + offset - best
        taken_gap = self.mixer(q, batch.action, batch.action_mask, state) + offset - joint.detach()
        return {
            "td_loss": batch.mean((joint - returns).square()),
            "opt_loss": self.config.opt_weight * batch.mean(greedy_gap.square()),
            "nopt_loss": self.config.nopt_weight * batch.mean(taken_gap.clamp(max=0).square()),
        }
