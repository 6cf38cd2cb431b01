"""Tensors inside tuples, lists, dicts and dataclasses."""

import dataclasses
from collections.abc import Callable
from typing import Any

from torch import Tensor


def map_tensors(function: Callable[[Tensor], Any], nest: Any) -> Any:
    """The same structure, with `function` applied to each tensor."""
    if isinstance(nest, Tensor):
        return function(nest)
    if isinstance(nest, tuple | list):
        parts = [map_tensors(function, part) for part in nest]
        return getattr(nest, "_make", type(nest))(parts)
    if isinstance(nest, dict):
        return {name: map_tensors(function, part) for name, part in nest.items()}
    if dataclasses.is_dataclass(nest):
        return type(nest)(**map_tensors(function, vars(nest)))  # type: ignore[misc]
    return nest


def tensors_in(nest: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, nest)
    return found
