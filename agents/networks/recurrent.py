"""A GRU, one step at a time or over whole sequences."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from marl_zoo.agents.networks.products import multiply, repeated_product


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
        gates = multiply(inputs, input_weight.T, input_bias)
        echoes, states = inputs.new_empty(len(inputs), size), inputs.new_empty(len(inputs), size)
        states[sum(batch_sizes) :] = 0
        carried, recurrent, zeros = _arrays(
            *(inputs.new_zeros(batch_sizes[0], width) for width in (size, 3 * size, 3 * size))
        )
        arrays = *_arrays(gates), recurrent, *_arrays(state_bias), carried, *_arrays(echoes, states)
        feed_back = repeated_product(state_weight.T)
        first = 0
        for count in batch_sizes:
            feed_back(carried[:count], zeros[:count], recurrent[:count])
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
        carried, recurrent = _arrays(d_carried, d_recurrent)
        feed_back = repeated_product(state_weight)
        for first, count in zip(reversed(firsts), reversed(batch_sizes), strict=True):
            step_backward(first, count, *arrays)
            feed_back(recurrent[first : first + count], carried[:count], carried[:count])
        return (
            multiply(d_projected, input_weight),
            multiply(d_projected.T, inputs),
            multiply(d_recurrent.T, previous),
            d_projected.sum(0),
            d_recurrent.sum(0),
            None,
        )


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().numpy() for tensor in tensors]
