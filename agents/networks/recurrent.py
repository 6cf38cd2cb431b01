"""A GRU, one step at a time or over whole sequences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from marl_zoo.agents.networks.products import suits_kernels


class Gru(nn.GRU):
    """One layer, with torch's equations and parameter names."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size)

    @property
    def _weights(self) -> tuple[Any, Any, Any, Any]:
        return self.weight_ih_l0, self.weight_hh_l0, self.bias_ih_l0, self.bias_hh_l0

    def step(self, inputs: Tensor, state: Tensor) -> Tensor:
        """The next state [B, H]."""
        size = self.hidden_size
        if self._suits_kernel(inputs, size) and state.shape == (len(inputs), size):
            return self._fused(inputs, state, [len(inputs)])
        return torch.gru_cell(inputs, state, *self._weights)

    def unroll(self, inputs: Tensor, batch_sizes: Sequence[int]) -> Tensor:
        """The states [P, H] of sequences that start from zero.

        `inputs` [P, I] is packed as in torch's `PackedSequence`: `batch_sizes[t]` rows for step
        t, the longest sequence first. Except on a CPU, all sequences must be equally long, which
        gives cuDNN one fixed shape.
        """
        if not inputs.is_cpu:
            states: Tensor = self(inputs.unflatten(0, (len(batch_sizes), batch_sizes[0])))[0]
            return states.flatten(0, 1)
        if sum(batch_sizes) == len(inputs) and self._suits_kernel(inputs, 6 * self.hidden_size):
            zeros = inputs.new_zeros(batch_sizes[0], self.hidden_size)
            return self._fused(inputs, zeros, batch_sizes)
        packed: PackedSequence = self(PackedSequence(inputs, torch.tensor(batch_sizes)))[0]
        return packed.data

    def _suits_kernel(self, inputs: Tensor, columns: int) -> bool:
        return suits_kernels(inputs, columns) and inputs.shape[1:] == (self.input_size,)

    def _fused(self, inputs: Tensor, initial: Tensor, batch_sizes: Sequence[int]) -> Tensor:
        given = np.array(batch_sizes), inputs.contiguous(), initial.contiguous()
        states: Tensor = _FusedGru.apply(*given, *self._weights, torch.is_grad_enabled())
        return states


class _FusedGru(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        sizes: Any,
        inputs: Tensor,
        initial: Tensor,
        input_weight: Tensor,
        state_weight: Tensor,
        input_bias: Tensor,
        state_bias: Tensor,
        learning: bool,
    ) -> Tensor:
        # Imported here so that small batches do not load Numba.
        from marl_zoo.agents.networks.gru_kernels import BLOCK, forward

        parts, size = torch.get_num_threads(), initial.shape[1]
        keep_gates = learning and any(ctx.needs_input_grad)
        gates = inputs.new_empty(len(inputs) if keep_gates else parts * BLOCK, 4 * size)
        states = inputs.new_empty(len(inputs), size)
        weights = input_weight.T.contiguous(), state_weight.T.contiguous()
        biases = torch.stack([input_bias, state_bias])
        scratch = inputs.new_empty(parts, BLOCK, 3 * size)
        forward(sizes, inputs, initial, *weights, biases, scratch, gates, states, keep_gates)
        ctx.sizes = sizes
        ctx.save_for_backward(inputs, initial, input_weight, state_weight, gates, states)
        return states

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        from marl_zoo.agents.networks.gru_kernels import BLOCK, backward

        saved, parts = ctx.saved_tensors, torch.get_num_threads()
        inputs, initial, input_weight, state_weight, _, _ = saved
        width = len(state_weight)
        d_rows = torch.empty_like(inputs), torch.zeros_like(initial)
        shapes = input_weight.shape, state_weight.shape, (2, width)
        d_parameters = [inputs.new_zeros(parts, *shape) for shape in shapes]
        scratch = inputs.new_empty(parts, 2, BLOCK, width)
        backward(ctx.sizes, *saved, d_states.contiguous(), scratch, *d_rows, *d_parameters)
        *d_weights, d_biases = (each.sum(0) for each in d_parameters)
        return None, *d_rows, *d_weights, *d_biases, None
