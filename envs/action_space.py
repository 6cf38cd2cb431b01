"""The three kinds of action, as tensor operations over a padded team."""

import torch
from torch import Tensor, nn

from marl_zoo.envs.spec import EnvSpec


def masked_logits(logits: Tensor, mask: Tensor) -> Tensor:
    """Rule out unavailable actions. The floor is finite, so an empty mask gives no NaN."""
    return torch.where(mask, logits, torch.finfo(logits.dtype).min)


def one_hot(action: Tensor, size: int) -> Tensor:
    """As floats. Torch's own reads the largest index, which a GPU would have to wait for."""
    return (action.unsqueeze(-1) == torch.arange(size, device=action.device)).float()


def gumbel_noise(like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Added to logits, it makes their maximum a sample from their softmax."""
    return -(-torch.empty_like(like).uniform_(1e-20, 1, generator=generator).log()).log()


class ActionSpace(nn.Module):
    """Turns unbounded scores [..., N, A] into the actions that an environment takes."""

    real: Tensor
    centre: Tensor
    radius: Tensor
    group_columns: Tensor
    group_padding: Tensor
    column_slots: Tensor

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        self.kind = spec.action_kind
        real = spec.real_actions()
        tables = {"real": real}
        if self.kind == "box":
            low, high = torch.zeros(2, *real.shape)
            low[real] = torch.tensor([bound for agent in spec.action_low for bound in agent])
            high[real] = torch.tensor([bound for agent in spec.action_high for bound in agent])
            tables |= {"centre": (high + low) / 2, "radius": (high - low) / 2}
        if self.kind == "splits":
            tables |= _split_tables(spec, real)
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def forward(self, scores: Tensor, mask: Tensor) -> Tensor:
        """The best available action, a point in the box, or a softmax within each split."""
        if self.kind == "discrete":
            return masked_logits(scores, mask).argmax(-1)
        if self.kind == "box":
            return self.from_unit_box(scores.tanh())
        return self.shares(scores)

    def from_unit_box(self, unit: Tensor) -> Tensor:
        return self.centre + self.radius * unit

    def shares(self, scores: Tensor) -> Tensor:
        lead = scores.shape[:-2]
        groups = scores.flatten(-2).gather(-1, self.group_columns.expand(*lead, -1))
        groups = groups.view(*lead, *self.group_padding.shape) + self.group_padding
        shares = groups.softmax(-2).flatten(-2).gather(-1, self.column_slots.expand(*lead, -1))
        return shares.view(scores.shape) * self.real

    def from_uniform(self, noise: Tensor, mask: Tensor) -> Tensor:
        """Uniformly random actions from `noise` [..., N, A] in (0, 1)."""
        if self.kind == "box":
            return self.from_unit_box(2 * noise - 1)
        # Normalised exponential variables are uniform on the simplex.
        return self.forward(noise if self.kind == "discrete" else (-noise.log()).log(), mask)


def _split_tables(spec: EnvSpec, real: Tensor) -> dict[str, Tensor]:
    """Indices that lay each split out as one padded column, so that one softmax serves them all.

    Columns, because a softmax along a short last axis is several times slower.
    """
    lengths = torch.tensor([length for agent in spec.splits for length in agent])
    filled = torch.arange(int(lengths.max())) < lengths.unsqueeze(-1)
    columns = torch.zeros(filled.shape, dtype=torch.long)
    columns[filled] = real.flatten().nonzero().flatten()
    split, place = filled.nonzero().T
    slots = torch.zeros(real.shape, dtype=torch.long)
    slots[real] = place * len(lengths) + split
    return {
        "group_columns": columns.T.flatten(),
        "group_padding": torch.where(filled.T, 0.0, -torch.inf).contiguous(),
        "column_slots": slots.flatten(),
    }
