"""S2RL's entity layers on a CPU, as one differentiable operation."""

from typing import Any

import torch
from torch import Tensor


class FusedEntityLayers(torch.autograd.Function):
    """Gives each branch's share of the utilities [K, P, A], and the trunk's first product [P, H].

    Entity m reads `slots[m]`: its first column and width in `features`, and its type's first row
    in `table`, which holds each type's weights [width, d] and then its bias. `gains` [K] is zero
    for softmax, and otherwise multiplies the logits before sparsemax.
    """

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        present: Tensor,
        slots: Tensor,
        gains: Tensor,
        table: Tensor,
        pairing: Tensor,
        head: Tensor,
        trunk: Tensor,
    ) -> tuple[Tensor, Tensor]:
        # Imported here so that small batches do not load Numba.
        from marl_zoo.agents.value.s2rl.entity_kernels import forward

        given = features.contiguous(), present, slots, gains, table
        utilities = features.new_empty(len(gains), len(features), len(head))
        encoded = features.new_empty(len(features), len(trunk))
        turned = (each.T.contiguous() for each in (pairing, head, trunk))
        forward(*given, *turned, *_scratch(slots, gains, table), utilities, encoded)
        ctx.save_for_backward(*given, pairing, head, trunk)
        return utilities, encoded

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        from marl_zoo.agents.value.s2rl.entity_kernels import backward

        *given, pairing, head, trunk = ctx.saved_tensors
        weights = (each.contiguous() for each in (pairing.T, pairing, head, trunk))
        sums = [
            each.new_zeros(torch.get_num_threads(), *each.shape)
            for each in (given[-1], pairing, head, trunk)
        ]
        incoming = (each.contiguous() for each in gradients)
        backward(*given, *weights, *_scratch(*given[2:]), *incoming, *sums)
        d_table, d_pairing, d_head, d_trunk = (each.sum(0) for each in sums)
        return None, None, None, None, d_table, d_pairing.T, d_head, d_trunk


def _scratch(slots: Tensor, gains: Tensor, table: Tensor) -> list[Tensor]:
    from marl_zoo.agents.value.s2rl.entity_kernels import ATTENDED, BLOCK, STRIDE, WEIGHTS

    parts, entities, size = torch.get_num_threads(), len(slots), table.shape[1]
    # An odd number of cache lines, so that a column's entries do not evict each other.
    queries = (BLOCK * entities // STRIDE + 1) * STRIDE + STRIDE // 2
    return [
        table.new_zeros(parts, ATTENDED + len(gains), BLOCK * entities, size),
        table.new_zeros(parts, WEIGHTS + len(gains), entities, queries),
        table.new_zeros(parts, 4, queries),
        table.new_zeros(parts, size, queries),
        slots.new_zeros(parts, 2, queries),
    ]
