"""Sparsemax (Martins and Astudillo, 2016): the nearest probability vector, zeros included."""

from typing import Any

import torch
from torch import Tensor


def sparsemax(logits: Tensor) -> Tensor:
    """Over the last axis."""
    if logits.is_cpu and not torch.compiler.is_compiling():
        weights: Tensor = _NewtonSparsemax.apply(logits.contiguous())  # type: ignore[no-untyped-call]
        return weights
    return sorting_sparsemax(logits)


def sorting_sparsemax(logits: Tensor) -> Tensor:
    """Equations 5 to 10 of the S2RL paper, in operations that any device has."""
    logits = logits - logits.detach().amax(-1, keepdim=True)
    ordered = logits.sort(descending=True).values
    rank = torch.arange(1, logits.shape[-1] + 1, device=logits.device)
    kept = 1 + rank * ordered > ordered.cumsum(-1)
    threshold = (ordered.where(kept, 0).sum(-1, keepdim=True) - 1) / kept.sum(-1, keepdim=True)
    return (logits - threshold).relu()


class _NewtonSparsemax(torch.autograd.Function):
    """Sorting many short rows would take most of a CPU's update."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        from marl_zoo.agents.value.s2rl import kernels

        weights = torch.empty_like(logits)
        scratch = logits.new_empty(logits.shape[-1] + 4, kernels.BLOCK)
        kernels.project(*_as_rows(logits, weights, scratch))
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        from marl_zoo.agents.value.s2rl import kernels

        (weights,) = ctx.saved_tensors
        d_logits = torch.empty_like(weights)
        kernels.centre_on_support(*_as_rows(gradient.contiguous(), weights, d_logits))
        return d_logits


def _as_rows(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().view(-1, tensor.shape[-1]).numpy() for tensor in tensors]
