"""Target networks: frozen copies that follow the trained ones."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn


def target_copy[Network: nn.Module](network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


@contextmanager
def frozen(parameters: Sequence[Tensor]) -> Iterator[None]:
    """What is computed inside passes gradients to its inputs, and works out none for these."""
    for parameter in parameters:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad_(True)


@torch.no_grad()
def soft_update(targets: Iterable[Tensor], sources: Iterable[Tensor], tau: float) -> None:
    """Move parameters a fraction `tau` of the way; 1 copies them exactly.

    Walking a module for its parameters costs more than this does, so keep the two lists.
    """
    torch._foreach_lerp_(list(targets), list(sources), tau)
