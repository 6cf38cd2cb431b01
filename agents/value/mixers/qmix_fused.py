"""QMIX's mixer on a CPU, as one differentiable operation."""

from itertools import chain
from typing import Any

import torch
from torch import Tensor


class FusedMixer(torch.autograd.Function):
    """`layers` are the weight and bias of each of `Qmix`'s layers. The state gets no gradient."""

    @staticmethod
    def forward(
        ctx: Any, utilities: Tensor, state: Tensor, cuts: Tensor, *layers: Tensor
    ) -> Tensor:
        from marl_zoo.agents.value.mixers.qmix_kernels import forward

        weights, biases = layers[::2], torch.cat(layers[1::2])
        widths = len(biases), len(weights[2]), 1
        outputs, mixed, value = (state.new_empty(len(state), width) for width in widths)
        turned = (weight.T.contiguous() for weight in weights)
        forward(utilities, state, cuts, *turned, biases[None], outputs, mixed, value)
        ctx.save_for_backward(utilities, state, cuts, *weights, outputs, mixed)
        return value

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_value: Tensor) -> tuple[Tensor | None, ...]:
        from marl_zoo.agents.value.mixers.qmix_kernels import BLOCK, backward

        utilities, state, cuts, *weights, outputs, mixed = ctx.saved_tensors
        parts, width = torch.get_num_threads(), outputs.shape[1]
        scratch, d_utilities = state.new_empty(parts, BLOCK, width), torch.empty_like(utilities)
        sums = [state.new_zeros(parts, *each.shape) for each in (*weights, outputs[0])]
        given = utilities, state, cuts, *weights[1:], outputs, mixed, d_value.contiguous()
        backward(*given, scratch, d_utilities, *sums)
        *d_weights, d_biases = (each.sum(0) for each in sums)
        pairs = zip(d_weights, d_biases.split([len(each) for each in weights]), strict=True)
        return d_utilities, None, None, *chain(*pairs)
