"""Compiling the networks' CPU kernels, and sharing their work among torch's threads."""

import threading
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from numpy.typing import NDArray

from marl_zoo.agents.tape import record
from marl_zoo.envs.devices import torch_threads
from marl_zoo.envs.kernels import cache_name

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
f32 = np.float32

_THREADS_IN_USE = threading.Lock()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Callable from other kernels. Sums may be reordered, but NaN is respected. No allocation."""
    register_jitable(error_model="numpy", fastmath={"contract", "reassoc"}, _nrt=False)(function)
    return function


@kernel
def tanh(x: f32) -> f32:
    """A minimax rational fit, within 3e-7. The C library's is not SIMD."""
    x = f32(-8) if x < f32(-8) else f32(8) if x > f32(8) else x
    u = x * x
    above = f32(0.13446793) + u * (
        f32(3.5743108e-3) + u * (f32(2.1939079e-5) + u * f32(1.5292391e-8))
    )
    below = f32(0.46780121) + u * (
        f32(2.6174793e-2) + u * (f32(3.4157143e-4) + u * f32(8.5476677e-7))
    )
    return x * (f32(1) + u * above) / (f32(1) + u * below)


@kernel
def rectify_backward(rectified: Floats, gradient: Floats) -> None:
    """Take a vector's `gradient` back through the ReLU that gave it."""
    for i in range(len(rectified)):
        gradient[i] = gradient[i] if rectified[i] > 0 else f32(0)


class Launcher:
    """Runs `function(part, parts, *arrays)` on tensors, with one part for each of torch's threads.

    Without `kinds`, the arguments' Numba types, it is compiled for each layout that it meets.
    """

    def __init__(self, function: Callable[..., None], *kinds: Any) -> None:
        self.function = function
        self.signature = (numba.intp, numba.types.Tuple(kinds)) if kinds else None

    def __call__(self, *arguments: Any) -> None:
        record(self.bind, *arguments)

    def bind(self, *arguments: Any) -> Callable[[], None]:
        parts = torch.get_num_threads()
        arrays = tuple(
            each.numpy(force=True) if isinstance(each, torch.Tensor) else each for each in arguments
        )
        if parts == 1:
            return partial(self._alone, parts, arrays)
        return partial(self._run_in_threads, parts, arrays)

    def _run_in_threads(self, parts: int, arrays: Any) -> None:
        # Without OpenMP, Numba's threads abort the process if two callers use them at once.
        with _THREADS_IN_USE:
            _limit_threads(parts, threading.get_ident())
            self._in_threads(parts, arrays)

    @cached_property
    def _alone(self) -> Any:
        return self._compile(parallel=False)

    @cached_property
    def _in_threads(self) -> Any:
        return self._compile(parallel=True)

    def _compile(self, *, parallel: bool) -> Any:
        function = self.function

        def loop(parts: int, arrays: Any) -> None:
            for part in numba.prange(parts):
                function(np.intp(part), parts, *arrays)

        loop.__qualname__ = cache_name(function, parallel, _tile_source())
        return numba.njit(self.signature, cache=True, nogil=True, parallel=parallel)(loop)


def _tile_source() -> bytes:
    """`cache_name` follows Python functions, and not the code that an intrinsic emits."""
    return Path(__file__).with_name("product_kernel.py").read_bytes()


@lru_cache(maxsize=1)
def _limit_threads(count: int, caller: int) -> None:
    """Numba keeps a limit for each calling thread."""
    # Starting Numba's threads resets the OpenMP thread count, which torch shares.
    with torch_threads(count):
        numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
