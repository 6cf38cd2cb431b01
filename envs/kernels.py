"""Runs one scalar function per world, as a CPU loop or a CUDA grid, over the same tensors."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

from marl_zoo.envs import randomness

WorldFunction = Callable[[int, Any], None]

register_jitable(randomness.scramble)
register_jitable(randomness.uniform)


@cache
def cpu_loop(function: WorldFunction) -> Callable[[int, Any], None]:
    # Numba's disk cache watches this file alone, but also keys on what `loop` closes over.
    sources = [*Path(inspect.getfile(function)).parent.glob("*.py"), Path(randomness.__file__)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()

    def loop(count: int, arrays: Any) -> None:
        _ = digest
        for world in range(count):
            function(world, arrays)

    return numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(loop)


class Kernel:
    """`function(world, arrays)` bound to `tensors`, a NamedTuple that is only changed in place."""

    def __init__(self, function: WorldFunction, tensors: Any, count: int) -> None:
        self._count = count
        self._arrays = type(tensors)(*(tensor.numpy() for tensor in tensors))
        self._loop = cpu_loop(function)

    def __call__(self) -> None:
        self._loop(self._count, self._arrays)
