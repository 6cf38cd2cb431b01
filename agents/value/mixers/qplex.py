"""QPLEX (Wang et al., 2021)."""

import torch
from torch import Tensor, nn

from marl_zoo.agents.networks.layers import mlp, stacked_mlp
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.agents.value.mixers.base import Mixer, chosen
from marl_zoo.envs.action_space import masked_logits, one_hot
from marl_zoo.envs.spec import EnvSpec

TINY = 1e-10


class Heads(nn.Module):
    """`qplex_heads` separate perceptrons, from [R, inputs] to [R, heads, outputs]."""

    def __init__(self, inputs: int, outputs: int, config: ValueConfig) -> None:
        super().__init__()
        self.count = config.qplex_heads
        first, *later = [config.hypernet_size] * (config.qplex_head_layers - 1) + [outputs]
        self.first = mlp(inputs, self.count * first)
        self.later = stacked_mlp(self.count, first, *later) if later else None

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.first(inputs).unflatten(-1, (self.count, -1))
        if self.later is not None:
            outputs = self.later(outputs.relu().transpose(0, 1)).transpose(0, 1)
        return outputs


class Qplex(Mixer):
    """Σ (w Q + b) + Σ (λ - 1) A, where A = w (Q - max Q) and λ > 0 depends on the joint action.

    This equals the paper's Σ V + Σ λ A. As in the authors' code, no gradient passes through A.
    """

    least_importance = 0.0

    def __init__(self, spec: EnvSpec, config: ValueConfig) -> None:
        super().__init__(spec, config)
        state, agents = spec.state_size, spec.n_agents
        self.weight = mlp(state, config.hypernet_size, agents)
        self.bias = mlp(state, config.hypernet_size, agents)
        self.head_scale = Heads(state, 1, config)
        self.agent_gate = Heads(state, agents, config)
        self.action_gate = Heads(state + agents * spec.action_size, agents, config)

    def forward(self, q: Tensor, action: Tensor, action_mask: Tensor, state: Tensor) -> Tensor:
        weight = self.weight(state).abs() + TINY
        utility = chosen(q, action)
        with torch.no_grad():
            # An agent with no available action at all has no advantage.
            best = masked_logits(q, action_mask).amax(-1).where(action_mask.any(-1), utility)
            advantage = weight * (utility - best)
            joint_action = one_hot(action, q.shape[-1]).flatten(1)
        importance = (
            (self.head_scale(state).abs() + TINY)
            * self.agent_gate(state).sigmoid()
            * self.action_gate(torch.cat([state, joint_action], dim=-1)).sigmoid()
        ).sum(1)
        correction = (importance + (self.least_importance - 1)) * advantage
        terms: Tensor = weight * utility + self.bias(state) + correction
        return terms.sum(-1, keepdim=True)


class FlooredQplex(Qplex):
    """QPLEX with λ > 1, which stays stable at high learning rates.

    Q is trained as if λ were 1. Near λ = 0, a non-greedy action's Q no longer moves the value,
    so its error never shrinks and it runs away.
    """

    least_importance = 1.0
