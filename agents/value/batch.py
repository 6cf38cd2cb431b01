"""Whole episodes, laid out once for the mixer and once for the recurrent agents."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Histories:
    """Every agent's inputs as P rows, packed by time as `Gru.unroll` takes them."""

    obs: Tensor  # [P, O]
    previous_action: Tensor  # [P]: the number of actions stands for none
    agent: Tensor  # [P]
    batch_sizes: list[int]
    slots: Tensor  # [P]: each row's place among the batch's R * N


@dataclass(frozen=True)
class EpisodeBatch:
    """Episodes end to end, as R rows. The row after a `valid` one holds the next observation.

    An episode of T steps has T valid rows, then its final observation, then any padding.
    """

    state: Tensor  # [R, S]
    action_mask: Tensor  # [R, N, A]
    action: Tensor  # [R, N]
    reward: Tensor  # [R]: the team's
    terminated: Tensor  # [R]
    valid: Tensor  # [R]
    counted: Tensor | None  # [R, N]: the agents whose utilities count, unless all do
    histories: Histories

    def unpack(self, packed: Tensor) -> Tensor:
        """From one row per row of `histories`, [P, X], to [R, N, X]."""
        slots = self.histories.slots
        rows: Tensor = packed.new_zeros(self.action.numel(), packed.shape[1])
        rows = rows.index_copy_(0, slots, packed).unflatten(0, self.action.shape)
        return rows if self.counted is None else rows * self.counted.unsqueeze(-1)

    def mean(self, values: Tensor) -> Tensor:
        """The mean of `values` [R, K] over the valid steps."""
        return values.mean(-1).where(self.valid, 0).sum() / self.valid.sum().clamp(min=1)

    def returns(self, values: Tensor, gamma: float, td_lambda: float, horizon: int) -> Tensor:
        """The λ-returns [R, K] that bootstrap from each row's `values` [R, K].

        G(t) = r + γ(1 - terminated)((1 - λ) v(t+1) + λ G(t+1)), and G = v after an episode's end.
        """
        discount = gamma * (self.valid & ~self.terminated).unsqueeze(-1)
        carried = discount * td_lambda * self.valid.roll(-1).unsqueeze(-1)
        returns = self.reward.unsqueeze(-1) + (discount - carried) * values.roll(-1, 0)
        # Each pass doubles the number of steps summed, so there is no loop over time.
        for doubling in range((horizon - 1).bit_length() if td_lambda else 0):
            returns = torch.addcmul(returns, carried, returns.roll(-(2**doubling), 0))
            carried = carried * carried.roll(-(2**doubling), 0)
        return returns
