"""Single transitions, drawn uniformly."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.replay import Replay
from marl_zoo.envs.spec import EnvSpec

SPARE_CANDIDATES = 64


class Situation(NamedTuple):
    obs: Tensor  # [B, N, O]
    state: Tensor  # [B, S]
    action_mask: Tensor  # [B, N, A]
    alive: Tensor  # [B, N]


class Transitions(NamedTuple):
    now: Situation
    action: Tensor
    reward: Tensor  # [B, N]: the discounted sum of up to `n_step`
    discount: Tensor  # [B]: the weight of the value of `after`; zero after termination
    after: Situation | None  # None when gamma is zero
    intended: Tensor | None = None  # [B, N, A]: the action before exploration, if it is kept


class TransitionReplay(Replay):
    """Gives `updates_per_step` batches for each step after `learning_starts`."""

    def __init__(self, spec: EnvSpec, config: MaddpgConfig, device: torch.device) -> None:
        keeps_intended = config.neutral_action == "intended"
        extras = {"intended": (spec.n_agents, spec.action_size)} if keeps_intended else None
        super().__init__(
            spec, steps=config.buffer_size, num_envs=config.num_envs, device=device, extras=extras
        )
        self.config = config

    def due(self, generator: torch.Generator) -> Iterator[Transitions]:
        steps = self.counters["steps"]
        count = self._updates_by(steps) - self._updates_by(steps - self.num_envs)
        if count:
            rows = self.draw(count * self.config.batch_size, generator)
            yield from map(self.read, rows.view(count, -1))

    def _updates_by(self, steps: int) -> int:
        return int(max(steps - self.config.learning_starts, 0) * self.config.updates_per_step)

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Uniformly random rows in which an action was taken, with no wait for the device.

        At least half of the written rows are such, so twice the candidates are about enough.
        When they are not, some are used twice.
        """
        device = self.cursor.device
        written = self.cursor.max().clamp(max=self.capacity) * self.num_envs
        size = (2 * count + SPARE_CANDIDATES,)
        picks = torch.randint(2**62, size, generator=generator, device=device) % written
        candidates = self.locate(picks % self.num_envs, picks // self.num_envs)
        found = self.acted[candidates].cumsum(0)
        wanted = torch.arange(count, device=device) % found[-1].clamp(min=1)
        return candidates[torch.searchsorted(found, wanted + 1).clamp_(max=size[0] - 1)]

    def read(self, index: Tensor) -> Transitions:
        gamma = self.config.gamma
        reward = self._take("reward", index)
        discount = gamma * ~self._take("terminated", index)
        following = self.following(index)
        for _ in range(self.config.n_step - 1):
            # Sums stop early at the end of an episode, or of what has been played so far.
            goes_on = self.acted[following]
            reward += (discount * goes_on).unsqueeze(-1) * self._take("reward", following)
            discount = torch.where(
                goes_on, discount * gamma * ~self._take("terminated", following), discount
            )
            following = torch.where(goes_on, self.following(following), following)
        return Transitions(
            self._situation(index),
            self._take("action", index),
            reward,
            discount,
            after=self._situation(following) if gamma else None,
            intended=self._take("intended", index) if "intended" in self.rows else None,
        )

    def _situation(self, index: Tensor) -> Situation:
        return Situation(*(self._take(name, index) for name in Situation._fields))

    def _take(self, name: str, index: Tensor) -> Tensor:
        return self.rows[name].index_select(0, index)
