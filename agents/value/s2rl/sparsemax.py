"""Sparsemax (Martins and Astudillo, 2016): the nearest probability vector, zeros included."""

import torch
from torch import Tensor


def sparsemax(logits: Tensor) -> Tensor:
    """Over the last axis: equations 5 to 10 of the S2RL paper."""
    logits = logits - logits.detach().amax(-1, keepdim=True)
    ordered = logits.sort(descending=True).values
    rank = torch.arange(1, logits.shape[-1] + 1, device=logits.device)
    kept = 1 + rank * ordered > ordered.cumsum(-1)
    threshold = (ordered.where(kept, 0).sum(-1, keepdim=True) - 1) / kept.sum(-1, keepdim=True)
    return (logits - threshold).relu()
