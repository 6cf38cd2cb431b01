"""Launches a world function with one CUDA thread per world, through numba-cuda."""

import warnings
from functools import cache
from typing import Any

import numba
import torch
from numba import cuda

from marl_zoo.envs.kernels import WorldFunction, cache_name

THREADS_PER_BLOCK = 32
"""One warp, which spreads even a modest batch over many multiprocessors."""


@cache
def cuda_grid(function: WorldFunction, argument_type: Any) -> Any:
    def grid(count: int, arrays: Any) -> None:
        world = cuda.grid(1)
        if world < count:
            function(world, arrays)

    grid.__qualname__ = f"cuda_{cache_name(function, argument_type)}"
    return cuda.jit(cache=True)(grid)


class CudaLaunch:
    """Work is queued on torch's current stream, so nothing is copied or waited for.

    Tensors on the CPU are for Numba's simulator (NUMBA_ENABLE_CUDASIM=1).
    """

    def __init__(self, function: WorldFunction, tensors: Any) -> None:
        self._gpu = tensors[0].get_device()  # -1 on the CPU, which torch.cuda.device accepts.
        with torch.cuda.device(self._gpu):
            self.arrays = type(tensors)(*map(self._view, tensors))
        # Every array's type follows from an empty one on the CPU, with no call to the driver.
        stand_ins = [torch.empty((0,) * each.ndim, dtype=each.dtype).numpy() for each in tensors]
        self._grid = cuda_grid(function, numba.typeof(type(tensors)(*stand_ins)))
        self._by_stream: dict[int, Any] = {}

    @staticmethod
    def _view(tensor: torch.Tensor) -> Any:
        return cuda.as_cuda_array(tensor, sync=False) if tensor.is_cuda else tensor.numpy()

    def __call__(self, count: int) -> None:
        with torch.cuda.device(self._gpu):
            handle = torch.cuda.current_stream().cuda_stream if self._gpu >= 0 else 0
            if handle not in self._by_stream:
                stream = cuda.external_stream(handle) if handle else 0
                blocks = -(-count // THREADS_PER_BLOCK)
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", ".*low occupancy")
                    self._by_stream[handle] = self._grid[blocks, THREADS_PER_BLOCK, stream]
            self._by_stream[handle](count, self.arrays)
