"""The policy of every value-based agent: each takes its available action of highest utility."""

import torch
from torch import Tensor, nn

from marl_zoo.agents.networks.normaliser import RunningNormaliser
from marl_zoo.agents.policy import Policy
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.agents.value.network import Inputs
from marl_zoo.envs.spec import EnvSpec

# A feature that has hardly varied yet must not be magnified without limit.
MIN_SCALE = 0.1
# Among many standardised features, an index of 1 is too faint to tell the agents apart quickly.
AGENT_CODE = 3.0


def make_scaler(size: int, config: ValueConfig) -> nn.Module:
    return (
        RunningNormaliser(size, min_scale=MIN_SCALE) if config.normalise_inputs else nn.Identity()
    )


class QPolicy(Policy):
    """The memory holds the GRU's state, then the previous action as a one-hot vector."""

    action_codes: Tensor
    agent_codes: Tensor

    def __init__(self, spec: EnvSpec, config: ValueConfig, network: nn.Module) -> None:
        super().__init__(spec, memory_size=config.hidden_size * config.recurrent + spec.action_size)
        self.network = network
        self.scaler = make_scaler(spec.obs_size, config)
        # The extra row of zeros stands for the action before the first.
        action_codes = torch.eye(spec.action_size + 1, spec.action_size)
        self.register_buffer("action_codes", action_codes, persistent=False)
        agent_codes = torch.eye(spec.n_agents) * (AGENT_CODE if config.normalise_inputs else 1)
        self.register_buffer("agent_codes", agent_codes, persistent=False)

    def inputs(self, obs: Tensor, action_code: Tensor, agent_code: Tensor) -> Inputs:
        """One row for each agent of obs [..., O]."""
        features = torch.cat([self.scaler(obs), action_code, agent_code], dim=-1)
        return Inputs(obs.flatten(0, -2), features.flatten(0, -2))

    def recall(self, obs: Tensor, memory: Tensor) -> tuple[Inputs, Tensor]:
        """The network's inputs and the GRU's state [B * N, H], from obs [B, N, O]."""
        state, action_code = memory.tensor_split([-self.spec.action_size], dim=-1)
        agent_code = self.agent_codes.expand(obs.shape[0], -1, -1)
        return self.inputs(obs, action_code, agent_code), state.flatten(0, 1)

    def utilities(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step's utilities [B, N, A], and the GRU's next state [B, N, H]."""
        inputs, state = self.recall(obs, memory)
        found = self.network(inputs, lambda gru, encoded: gru.step(encoded, state), auxiliary=False)
        return found.q.unflatten(0, obs.shape[:2]), found.state.unflatten(0, obs.shape[:2])

    def remember(self, state: Tensor, action: Tensor) -> Tensor:
        return torch.cat([state, nn.functional.embedding(action, self.action_codes)], dim=-1)

    def forward(self, obs: Tensor, action_mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        q, state = self.utilities(obs, memory)
        action = self.action_space(q, action_mask)
        return action, self.remember(state, action)
