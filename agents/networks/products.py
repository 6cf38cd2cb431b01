"""Fast large products on a CPU: through oneDNN, into memory that is already mapped.

Torch sends float32 products to MKL, which runs at under half of oneDNN's rate on AMD processors.
"""

import ctypes
import platform
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()
_WORTHWHILE_MULTIPLICATIONS = 3_000_000
_WORTHWHILE_WIDTH = 128


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning an update's temporaries to the system, to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        # Older versions refuse a threshold above 32 MB, and then keep the first.
        for megabytes in (32, 128):
            mallopt(mmap_threshold, megabytes << 20)
        mallopt(trim_threshold, 1 << 30)


def _suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    return (
        _HAS_ONEDNN
        and not torch.compiler.is_compiling()
        and inputs.is_cpu
        and inputs.dtype == torch.float32
        and inputs.numel() * len(weight) >= _WORTHWHILE_MULTIPLICATIONS
    )


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias`, for use where no gradient is recorded."""
    if not _suits_onednn(inputs, weight):
        return nn.functional.linear(inputs, weight, bias)
    result: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return result


def weight_gradient(gradient: Tensor, inputs: Tensor) -> Tensor:
    """`gradient.T @ inputs`, for two tall matrices."""
    # oneDNN copies its left factor into row order: the narrower one, if the other is worth it.
    if max(gradient.shape[1], inputs.shape[1]) < _WORTHWHILE_WIDTH:
        return gradient.T @ inputs
    if gradient.shape[1] <= inputs.shape[1]:
        return product(gradient.T, inputs.T)
    return product(inputs.T, gradient.T).T


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return product(inputs, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        gradient = gradient.contiguous()
        return (
            product(gradient, weight.T) if for_inputs else None,
            weight_gradient(gradient, inputs) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, by the faster library."""
    if inputs.dim() < 2 or not _suits_onednn(inputs, weight):
        return nn.functional.linear(inputs, weight, bias)
    flat = inputs.contiguous().flatten(0, -2)
    rows: Tensor = _OneDnnLinear.apply(flat, weight.contiguous(), bias)  # type: ignore[no-untyped-call]
    return rows if inputs.dim() == 2 else rows.unflatten(0, inputs.shape[:-1])


class Linear(nn.Linear):
    """`torch.nn.Linear`, by the faster library."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
