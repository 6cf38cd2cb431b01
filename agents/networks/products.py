"""Fast large products on a CPU: by the best route, into memory that is already mapped.

Torch sends float32 products to MKL, which on AMD processors runs at under half the rate of
oneDNN or of our own kernel.
"""

import ctypes
import platform
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
# The fewest multiplications that repay each route's overhead.
_KERNEL_SIZE = 700_000
_GRADIENT_SIZE = 2_000_000
_ONEDNN_SIZE = 3_000_000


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


def _is_large(left: Tensor, columns: int, least: int) -> bool:
    """Fewer than 16 columns cost as much as 16, which fill one vector register."""
    return (
        not torch.compiler.is_compiling()
        and left.is_cpu
        and left.dtype == torch.float32
        and left.numel() * max(columns, 16) >= least
    )


def _with_unit_steps(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()


def multiply(left: Tensor, right: Tensor, start: Tensor | None = None) -> Tensor:
    """`start + left @ right` for matrices or stacks of them, where no gradient is recorded."""
    columns, stacked = right.shape[-1], left.dim() == 3
    if _HAS_AVX512 and _is_large(left, columns, _KERNEL_SIZE):
        return _multiply_in_kernel(left, right, start)
    # oneDNN takes no stacks, and would copy a transposed left factor into row order.
    suits_onednn = not stacked and left.stride(-1) == 1 and (start is None or start.dim() == 1)
    if _HAS_ONEDNN and suits_onednn and _is_large(left, columns, _ONEDNN_SIZE):
        result: Tensor = torch.ops.mkldnn._linear_pointwise(
            left.contiguous(), right.T.contiguous(), start, "none", [], ""
        )
        return result
    return _plain(left, right, start)


def _plain(left: Tensor, right: Tensor, start: Tensor | None) -> Tensor:
    if start is None:
        return left @ right
    return (torch.baddbmm if left.dim() == 3 else torch.addmm)(start, left, right)


def _multiply_in_kernel(left: Tensor, right: Tensor, start: Tensor | None) -> Tensor:
    # Imported here so that small networks do not load Numba.
    from marl_zoo.agents.networks.product_kernel import add_products, add_products_in_threads

    out = left.new_empty(*left.shape[:-1], right.shape[-1])
    start = left.new_zeros(right.shape[-1]) if start is None else start
    stacks = left, _with_unit_steps(right), _with_unit_steps(start).expand_as(out), out
    arrays = [tensor.detach().numpy() for tensor in stacks]
    arrays = arrays if left.dim() == 3 else [array[None] for array in arrays]
    if (threads := torch.get_num_threads()) > 1:
        add_products_in_threads(arrays, threads)
    else:
        add_products(*arrays)
    return out


def repeated_product(right: Tensor) -> Callable[[Any, Any, Any], object]:
    """For a recurrence, which cannot spare `multiply`'s overhead at every step.

    The result takes NumPy matrices (left, start, out), and sets `out = start + left @ right`.
    """
    right = right.detach().contiguous()
    if _HAS_AVX512 and right.dtype == torch.float32:
        from marl_zoo.agents.networks.product_kernel import add_products

        stack = right.numpy()[None]
        return lambda left, start, out: add_products(left[None], stack, start[None], out[None])
    tensor = torch.from_numpy
    return lambda left, start, out: torch.addmm(tensor(start), tensor(left), right, out=tensor(out))


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.bias_shape = None if bias is None else bias.shape
        return multiply(inputs, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        gradient = _with_unit_steps(gradient)
        return (
            multiply(gradient, weight.mT) if for_inputs else None,
            multiply(inputs.mT, gradient) if for_weight else None,
            gradient.sum_to_size(ctx.bias_shape) if for_bias else None,
        )


def affine(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`bias + inputs @ weight` for matrices or stacks of them, with gradients."""
    if not _is_large(inputs, weight.shape[-1], _GRADIENT_SIZE):
        return _plain(inputs, weight, bias)
    result: Tensor = _Affine.apply(inputs, weight, bias)  # type: ignore[no-untyped-call]
    return result


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, by the fastest route."""
    if inputs.dim() < 2 or not _is_large(inputs, len(weight), _GRADIENT_SIZE):
        return nn.functional.linear(inputs, weight, bias)
    rows = affine(inputs.flatten(0, -2), weight.T, bias)
    return rows if inputs.dim() == 2 else rows.unflatten(0, inputs.shape[:-1])


class Linear(nn.Linear):
    """`torch.nn.Linear`, by the fastest route."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
