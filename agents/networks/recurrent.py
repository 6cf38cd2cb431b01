"""A GRU, one step at a time or over whole sequences."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from marl_zoo.agents.networks.products import product, weight_gradient


class Gru(nn.GRU):
    """One layer, with torch's equations and parameter names."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size)

    @property
    def _weights(self) -> tuple[Any, Any, Any, Any]:
        return self.weight_ih_l0, self.weight_hh_l0, self.bias_ih_l0, self.bias_hh_l0

    def step(self, inputs: Tensor, state: Tensor) -> Tensor:
        """The next state [B, H]."""
        return torch.gru_cell(inputs, state, *self._weights)

    def unroll(self, inputs: Tensor, batch_sizes: Sequence[int]) -> Tensor:
        """The states [P, H] of sequences that start from zero.

        `inputs` [P, I] is packed as in torch's `PackedSequence`: `batch_sizes[t]` rows for step
        t, the longest sequence first. On a CPU, further rows may follow, whose states are zero.
        Elsewhere all sequences must be equally long, which gives cuDNN one fixed shape.
        """
        if inputs.is_cpu:
            states: Tensor = _PackedUnroll.apply(inputs, *self._weights, batch_sizes)  # type: ignore[no-untyped-call]
        else:
            states = self(inputs.unflatten(0, (len(batch_sizes), batch_sizes[0])))[0].flatten(0, 1)
        return states


class _PackedUnroll(torch.autograd.Function):
    """Each step is one product and one fused loop; all other products are hoisted out."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        input_weight: Tensor,
        state_weight: Tensor,
        input_bias: Tensor,
        state_bias: Tensor,
        batch_sizes: Sequence[int],
    ) -> Tensor:
        # Imported here so that playing a policy does not load Numba.
        from marl_zoo.agents.networks.gru_kernels import step_forward

        size = state_weight.shape[1]
        gates = product(inputs, input_weight, input_bias)
        echoes, states = inputs.new_empty(len(inputs), size), inputs.new_empty(len(inputs), size)
        states[sum(batch_sizes) :] = 0
        carried = inputs.new_zeros(batch_sizes[0], size)
        recurrent = inputs.new_empty(batch_sizes[0], 3 * size)
        arrays = _arrays(gates, recurrent, state_bias, carried, echoes, states)
        transposed = state_weight.T.contiguous()
        first, running = 0, batch_sizes[0]
        for count in batch_sizes:
            if count < running:
                carried, recurrent, running = carried[:count], recurrent[:count], count
            torch.mm(carried, transposed, out=recurrent)
            step_forward(first, count, *arrays)
            first += count
        ctx.save_for_backward(inputs, input_weight, state_weight, gates, echoes, states)
        ctx.batch_sizes = batch_sizes
        return states

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        from marl_zoo.agents.networks.gru_kernels import step_backward

        inputs, input_weight, state_weight, gates, echoes, states = ctx.saved_tensors
        batch_sizes = ctx.batch_sizes
        *firsts, total = accumulate(batch_sizes, initial=0)
        d_carried = states.new_zeros(batch_sizes[0], states.shape[1])
        continuing = [
            states[first : first + count]
            for first, count in zip(firsts, batch_sizes[1:], strict=False)
        ]
        previous = torch.cat([d_carried, *continuing, states[total:]])
        d_projected, d_recurrent = torch.empty_like(gates), torch.empty_like(gates)
        d_projected[total:] = d_recurrent[total:] = 0
        arrays = _arrays(
            gates, echoes, previous, d_states.contiguous(), d_carried, d_projected, d_recurrent
        )
        for first, count in zip(reversed(firsts), reversed(batch_sizes), strict=True):
            step_backward(first, count, *arrays)
            d_carried[:count].addmm_(d_recurrent[first : first + count], state_weight)
        return (
            product(d_projected, input_weight.T),
            weight_gradient(d_projected, inputs),
            weight_gradient(d_recurrent, previous),
            d_projected.sum(0),
            d_recurrent.sum(0),
            None,
        )


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().numpy() for tensor in tensors]
