"""The deterministic local actors."""

import torch
from torch import Tensor, nn

from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.networks.layers import group_equal, stacked_mlp
from marl_zoo.agents.networks.normaliser import BoundedNormaliser
from marl_zoo.agents.policy import Policy
from marl_zoo.envs.spec import EnvSpec

# Actors start near the middle of their action space, with no quirks to unlearn.
OUTPUT_GAIN = 0.1


def equal_space_groups(spec: EnvSpec) -> list[int]:
    """A group number for each agent, the same where observation and action spaces are equal."""
    spaces = (spec.obs_sizes, spec.action_sizes, spec.splits, spec.action_low, spec.action_high)
    return group_equal(zip(*filter(None, spaces), strict=True))


class Actors(Policy):
    """One perceptron per agent, or per group of agents with equal spaces."""

    identity: Tensor | None

    def __init__(self, spec: EnvSpec, config: MaddpgConfig) -> None:
        super().__init__(spec)
        self.normaliser = (
            BoundedNormaliser(spec.n_agents, spec.obs_size)
            if config.normalise_observations
            else None
        )
        shared = config.sharing != "none"
        told = spec.n_agents if shared and config.agent_identity else 0
        identity = torch.eye(told).unsqueeze(1) if told else None
        self.register_buffer("identity", identity, persistent=False)
        self.network = stacked_mlp(
            spec.n_agents,
            spec.obs_size + told,
            *config.actor_layers,
            spec.action_size,
            fan_in=[size + told for size in spec.obs_sizes],
            groups=equal_space_groups(spec) if shared else None,
        )
        with torch.no_grad():
            for parameter in self.network[-1].parameters():
                parameter.mul_(OUTPUT_GAIN)

    def normalise(self, obs: Tensor) -> Tensor:
        normalised: Tensor = obs if self.normaliser is None else self.normaliser(obs)
        return normalised

    def logits(self, normalised_obs: Tensor, network: nn.Module | None = None) -> Tensor:
        """From [B, N, O] to unbounded scores [B, N, A], by our own network or a copy of it."""
        inputs = normalised_obs.transpose(0, 1)
        if self.identity is not None:
            inputs = torch.cat([inputs, self.identity.expand(-1, inputs.shape[1], -1)], dim=-1)
        logits: Tensor = (network or self.network)(inputs)
        return logits.transpose(0, 1)

    def forward(self, obs: Tensor, action_mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.action_space(self.logits(self.normalise(obs)), action_mask), memory
