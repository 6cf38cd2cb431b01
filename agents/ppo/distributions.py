"""Exploration around an actor's scores [..., N, A].

`torch.distributions` takes no generator and no padding mask, hence these.
"""

import math

import torch
from torch import Tensor, nn

from marl_zoo.agents.ppo.config import MIN_STD
from marl_zoo.envs.action_space import gumbel_noise, masked_logits
from marl_zoo.envs.spec import EnvSpec


class Categorical(nn.Module):
    """A softmax over the available actions."""

    def perturb(self, scores: Tensor, generator: torch.Generator | None) -> Tensor:
        """Scores whose best available action is a sample (the Gumbel-max trick)."""
        return scores + gumbel_noise(scores, generator)

    def forward(self, scores: Tensor, mask: Tensor, sample: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of the actions `sample` [..., N], and the entropy."""
        log_probs = masked_logits(scores, mask).log_softmax(-1).where(mask, 0)
        entropy = -(log_probs.exp() * log_probs).sum(-1)
        return log_probs.gather(-1, sample.unsqueeze(-1)).squeeze(-1), entropy


class Gaussian(nn.Module):
    """Independent noise on the scores, of a learned size, before they are squashed.

    The squashing into a box or into shares has no parameters, so it cancels from PPO's ratio.
    """

    def __init__(self, spec: EnvSpec, initial_std: float) -> None:
        super().__init__()
        shape = (spec.n_agents, spec.action_size)
        self.log_std = nn.Parameter(torch.full(shape, math.log(initial_std)))

    @property
    def std(self) -> Tensor:
        return self.log_std.exp().clamp(min=MIN_STD)

    def perturb(self, scores: Tensor, generator: torch.Generator | None) -> Tensor:
        noise = torch.randn(scores.shape, device=scores.device, generator=generator)
        return scores + self.std * noise

    def forward(self, scores: Tensor, mask: Tensor, sample: Tensor) -> tuple[Tensor, Tensor]:
        """The log-density of the perturbed scores `sample`, and the entropy."""
        std = self.std
        log_normaliser = std.log() + math.log(2 * math.pi) / 2
        distance = (sample - scores) / std
        log_prob = -(distance.square() / 2 + log_normaliser).where(mask, 0).sum(-1)
        return log_prob, (log_normaliser + 0.5).where(mask, 0).sum(-1)
