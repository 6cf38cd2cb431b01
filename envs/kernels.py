"""Runs one scalar function per world, as a CPU loop or a CUDA grid, over the same tensors."""

import hashlib
import inspect
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from enum import Enum
from functools import cache
from importlib import import_module
from numbers import Number
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable

from marl_zoo.envs import randomness

WorldFunction = Callable[[int, Any], None]
"""`function(world, arrays)`, marked `jitable`. It may not allocate."""

MIN_SECONDS_PER_THREAD = 200e-6
_CONSTANTS = (Number, str, bytes, tuple, Enum, np.ndarray, np.generic)


def jitable[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`, on the CPU and on CUDA. It stays an ordinary function too."""
    register_jitable(function)
    return function


jitable(randomness.scramble)
jitable(randomness.uniform)


@cache
def kernel_device(device: torch.device) -> torch.device:
    """Where a simulator keeps its tensors when its user works on `device`."""
    if device.type != "cuda":
        return torch.device("cpu")
    try:
        # The second is where numba-cuda 0.30 fails beside NumPy 2.5, which the extra rules out.
        for module in ("numba_cuda", "numba.cuda.np.arrayobj"):
            import_module(module)
    except (ImportError, AttributeError):
        logging.getLogger("marl_zoo").warning(
            "The simulator steps on the CPU, while learning stays on the GPU. "
            "To step it on the GPU too, in a clone of marl_zoo, run pip install '.[cuda]'"
        )
        return torch.device("cpu")
    return device


def _frozen_parts(function: Any, seen: set[Any]) -> Iterator[Any]:
    """The bytecode and constants that Numba compiles in, for `function` and all that it calls."""
    seen.add(function)
    codes = [function.__code__]
    for code in codes:
        codes.extend(filter(inspect.iscode, code.co_consts))
    names = [name for code in codes for name in code.co_names]
    parts: list[Any] = [tuple(names), function.__defaults__]
    parts += [repr(part) for code in codes for part in code.co_consts if not inspect.iscode(part)]
    parts += [code.co_code for code in codes]
    parts += [cell.cell_contents for cell in function.__closure__ or ()]
    parts += [function.__globals__.get(name) for name in names]
    namespaces = set()
    for part in parts:
        part = part.py_func if numba.extending.is_jitted(part) else part
        if isinstance(part, _CONSTANTS):
            yield part
        elif inspect.isfunction(part) and part not in seen:
            yield from _frozen_parts(part, seen)
        elif (inspect.ismodule(part) or inspect.isclass(part)) and part not in namespaces:
            namespaces.add(part)
            members = {**vars(part), **getattr(part, "__members__", {})}
            parts.extend(members.get(name) for name in (*names, "_fields"))


def cache_name(function: Callable[..., None], *variant: Any) -> str:
    """A launcher's name, which changes with anything that is compiled into it.

    Numba names its cache files after the launcher, and would notice edits to that file alone.
    Distinct names also keep processes that compile at once out of each other's files.
    """
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        text = repr([*variant, *_frozen_parts(function, set())])
    return f"{function.__name__}_{hashlib.sha256(text.encode()).hexdigest()[:20]}"


@cache
def cpu_loop(function: WorldFunction, argument_type: Any) -> Any:
    def loop(first: int, end: int, arrays: Any) -> None:
        for world in range(max(first, 0), end):  # Known not to be negative, indexing is faster.
            function(world, arrays)

    loop.__qualname__ = cache_name(function, argument_type, argument_type.fields)
    # Callees inherit these options. Inlining spares copying every array's header at each call.
    options: Any = {"error_model": "numpy", "forceinline": True, "_nrt": False}
    return numba.njit(cache=True, nogil=True, **options)(loop)


@cache
def _threads(count: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because threads do not survive a fork."""
    return ThreadPoolExecutor(count, "marl_zoo_kernel")


class CpuLaunch:
    """Shares a long loop among as many threads as torch uses. Worlds never affect each other."""

    def __init__(self, function: WorldFunction, tensors: Any) -> None:
        self.arrays = type(tensors)(*(tensor.numpy() for tensor in tensors))
        self.loop = cpu_loop(function, numba.typeof(self.arrays))
        self._seconds_per_world = 0.0

    def __call__(self, count: int) -> None:
        worthwhile = int(count * self._seconds_per_world / MIN_SECONDS_PER_THREAD)
        shares = max(1, min(worthwhile, count, torch.get_num_threads()))
        first, *others = [(count * i // shares, count * (i + 1) // shares) for i in range(shares)]
        futures = [
            _threads(torch.get_num_threads() - 1, os.getpid()).submit(self.loop, *span, self.arrays)
            for span in others
        ]
        started = time.perf_counter()
        self.loop(*first, self.arrays)
        self._seconds_per_world = (time.perf_counter() - started) / first[1]
        for span, future in zip(others, futures, strict=True):
            # On a busy machine, doing a share is quicker than waiting for its thread to start.
            if future.cancel():
                self.loop(*span, self.arrays)
            else:
                future.result()


class Kernel:
    """`function(world, arrays)` bound to `tensors`, a NamedTuple that is only changed in place."""

    def __init__(self, function: WorldFunction, tensors: Any, count: int) -> None:
        self.function = function
        self.count = count
        self.launch: Any
        if tensors[0].is_cuda or numba.config.ENABLE_CUDASIM:
            from marl_zoo.envs.cuda_launch import CudaLaunch

            self.launch = CudaLaunch(function, tensors)
        else:
            self.launch = CpuLaunch(function, tensors)
        self.arrays = self.launch.arrays

    def __call__(self) -> None:
        self.launch(self.count)
