"""Large products on a CPU, by the fastest route.

Torch sends float32 products to MKL, which does not use AVX-512 on AMD's processors, is slow for
narrow outputs, and leaves the bias and the ReLU to further passes.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

# With AVX2, torch's library catches up once every side of a product is long.
_SHORTEST_SIDE = {"AVX512": math.inf, "AVX2": 128}.get(torch.backends.cpu.get_cpu_capability(), 0)
# The fewest multiplications that repay the kernel's overhead, without and with gradients.
_KERNEL_SIZE = 700_000
_GRADIENT_SIZE = 2_000_000


def suits_kernels(inputs: Tensor, columns: int, least: int | None = None) -> bool:
    """Whether work like a product of `inputs` with so many `columns` should go to a kernel."""
    if torch.compiler.is_compiling() or not inputs.is_cpu or inputs.dtype != torch.float32:
        return False
    depth = inputs.shape[-1]
    # Thin products cost as much as those that fill a vector register.
    work = depth and inputs.numel() // depth * max(depth, 8) * max(columns, 16)
    return work >= (least or _KERNEL_SIZE)


def _with_unit_steps(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()


def multiply(
    left: Tensor, right: Tensor, start: Tensor | None = None, *, relu: bool = False
) -> Tensor:
    """`start + left @ right` for matrices or stacks of them, where no gradient is recorded."""
    columns = right.shape[-1]
    # The kernel checks no bounds, so torch is left to refuse or broadcast unequal sizes.
    fits = (*left.shape[:-2], left.shape[-1]) == right.shape[:-1]
    wins = suits_kernels(left, columns) and min(*left.shape[-2:], columns) <= _SHORTEST_SIDE
    if not (wins and fits):
        return _plain(left, right, start, relu)
    # Imported here so that small networks do not load Numba.
    from marl_zoo.agents.networks.product_kernel import add_products

    out = left.new_empty(*left.shape[:-1], columns)
    start = out[..., :0] if start is None else _with_unit_steps(start).expand_as(out)
    stacks = [left, _with_unit_steps(right), start, out]
    add_products(
        *(stacks if left.dim() == 3 else [m[None] for m in stacks]), 0.0 if relu else -math.inf
    )
    return out


def _plain(left: Tensor, right: Tensor, start: Tensor | None, relu: bool) -> Tensor:
    if start is None:
        result = left @ right
    else:
        result = (torch.baddbmm if left.dim() == 3 else torch.addmm)(start, left, right)
    return result.relu_() if relu else result


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, relu: bool
    ) -> Tensor:
        result = multiply(inputs, weight, bias, relu=relu)
        ctx.save_for_backward(inputs, weight, result if relu else None)
        ctx.bias_shape = None if bias is None else bias.shape
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, rectified = ctx.saved_tensors
        for_inputs, for_weight, for_bias, _ = ctx.needs_input_grad
        if rectified is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, rectified, 0)
        gradient = _with_unit_steps(gradient)
        return (
            multiply(gradient, weight.mT) if for_inputs else None,
            multiply(inputs.mT, gradient) if for_weight else None,
            gradient.sum_to_size(ctx.bias_shape) if for_bias else None,
            None,
        )


def affine(
    inputs: Tensor, weight: Tensor, bias: Tensor | None = None, *, relu: bool = False
) -> Tensor:
    """`bias + inputs @ weight` for matrices or stacks of them, with gradients."""
    given = (inputs, weight) if bias is None else (inputs, weight, bias)
    if not (torch.is_grad_enabled() and any(each.requires_grad for each in given)):
        return multiply(inputs, weight, bias, relu=relu)
    if not suits_kernels(inputs, weight.shape[-1], _GRADIENT_SIZE):
        return _plain(inputs, weight, bias, relu)
    result: Tensor = _Affine.apply(inputs, weight, bias, relu)
    return result


def linear(
    inputs: Tensor, weight: Tensor, bias: Tensor | None = None, *, relu: bool = False
) -> Tensor:
    """`torch.nn.functional.linear`, by the fastest route."""
    if inputs.dim() < 2 or not suits_kernels(inputs, len(weight)):
        result = nn.functional.linear(inputs, weight, bias)
        return result.relu() if relu else result
    rows = affine(inputs.flatten(0, -2), weight.T, bias, relu=relu)
    return rows if inputs.dim() == 2 else rows.unflatten(0, inputs.shape[:-1])


class Linear(nn.Linear):
    """`torch.nn.Linear`, by the fastest route."""

    def forward(self, input: Tensor, *, relu: bool = False) -> Tensor:
        return linear(input, self.weight, self.bias, relu=relu)
