"""The shared actor and the critic."""

import math

import torch
from torch import Tensor, nn

from marl_zoo.agents.networks.normaliser import BoundedNormaliser
from marl_zoo.agents.networks.products import Linear, linear
from marl_zoo.agents.policy import Policy
from marl_zoo.agents.ppo.config import PPOConfig
from marl_zoo.agents.ppo.distributions import Categorical, Gaussian
from marl_zoo.envs.spec import EnvSpec


def _orthogonal(inputs: int, outputs: int, gain: float = math.sqrt(2)) -> Linear:
    layer = Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def _trunk(config: PPOConfig) -> nn.Sequential:
    """The hidden layers, from the first one's pre-activations on."""
    width = config.hidden_size

    def activation() -> nn.Module:
        function = nn.ReLU() if config.activation == "relu" else nn.Tanh()
        return nn.Sequential(function, nn.LayerNorm(width)) if config.layer_norm else function

    layers = [activation()]
    for _ in range(config.hidden_layers - 1):
        layers += [_orthogonal(width, width), activation()]
    return nn.Sequential(*layers)


class AgentEmbedding(nn.Module):
    """A linear layer of an agent's observation and its one-hot identity."""

    def __init__(self, spec: EnvSpec, width: int) -> None:
        super().__init__()
        layer = _orthogonal(spec.obs_size + spec.n_agents, width)
        weight, identity = layer.weight.detach().split([spec.obs_size, spec.n_agents], dim=1)
        self.weight = nn.Parameter(weight.contiguous())
        self.identity = nn.Parameter(identity.T.contiguous())

    def forward(self, obs: Tensor) -> Tensor:
        return linear(obs, self.weight) + self.identity


class Actor(Policy):
    """One network for the whole team, told which agent it is acting for."""

    def __init__(self, spec: EnvSpec, config: PPOConfig) -> None:
        width = config.hidden_size
        super().__init__(spec, memory_size=width if config.recurrent else 0)
        self.normaliser = BoundedNormaliser(spec.n_agents, spec.obs_size)
        self.encoder = nn.Sequential(AgentEmbedding(spec, width), _trunk(config))
        self.cell = nn.GRUCell(width, width) if config.recurrent else None
        # A small last layer starts every agent near the uniform policy.
        self.head = _orthogonal(width, spec.action_size, gain=0.01)
        discrete = spec.action_kind == "discrete"
        self.distribution = Categorical() if discrete else Gaussian(spec, config.initial_std)

    def scores(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(self.normaliser(obs))
        if self.cell is not None:
            features = memory = _recall(self.cell, features, memory)
        return self.head(features), memory

    def unroll(self, inputs: Tensor, memory: Tensor, continues: Tensor) -> Tensor:
        """The scores over normalised observations [T, B, N, O], from the first step's `memory`.

        Memory is cleared after each step where `continues` [T, B] is false.
        """
        features = self.encoder(inputs)
        if self.cell is not None:
            outputs = []
            for step, kept in zip(features, continues, strict=True):
                outputs.append(_recall(self.cell, step, memory))
                memory = outputs[-1] * kept.view(-1, 1, 1)
            features = torch.stack(outputs)
        scores: Tensor = self.head(features)
        return scores

    def forward(self, obs: Tensor, action_mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        scores, memory = self.scores(obs, memory)
        return self.action_space(scores, action_mask), memory

    def sample(self, obs: Tensor, action_mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        scores, memory = self.scores(obs, memory)
        return self.action_space(self.distribution.perturb(scores, None), action_mask), memory


def _recall(cell: nn.GRUCell, features: Tensor, memory: Tensor) -> Tensor:
    following: Tensor = cell(features.flatten(0, 1), memory.flatten(0, 1))
    return following.view_as(memory)


class Critic(nn.Module):
    """Every agent's standardised value [..., N], from the state, its own observation, or both.

    From the state alone, one pass with an output per agent serves the whole team.
    """

    def __init__(self, spec: EnvSpec, config: PPOConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.normalisers = nn.ModuleDict()
        self.embeddings = nn.ModuleDict()
        if config.critic_input != "observation":
            self.normalisers["state"] = BoundedNormaliser(spec.state_size)
            self.embeddings["state"] = _orthogonal(spec.state_size, width)
        if config.critic_input != "state":
            self.normalisers["obs"] = BoundedNormaliser(spec.n_agents, spec.obs_size)
            self.embeddings["obs"] = AgentEmbedding(spec, width)
        self.n_agents = spec.n_agents
        apart = config.critic_input == "state" and not spec.shared_reward
        self.trunk = _trunk(config)
        self.head = _orthogonal(width, spec.n_agents if apart else 1, gain=0.1)

    def normalise(self, seen: dict[str, Tensor]) -> dict[str, Tensor]:
        """The inputs of `forward`, from "obs" [..., N, O] and "state" [..., S]."""
        return {name: normaliser(seen[name]) for name, normaliser in self.normalisers.items()}

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        # The state is one row, which stands for every agent.
        hidden = [
            layer(inputs[name].unsqueeze(-2) if name == "state" else inputs[name])
            for name, layer in self.embeddings.items()
        ]
        values: Tensor = self.head(self.trunk(sum(hidden[1:], start=hidden[0])))
        return values.flatten(-2).expand(*values.shape[:-2], self.n_agents)
