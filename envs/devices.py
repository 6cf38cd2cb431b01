"""The device, threads and memory that a run works with."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import torch

from marl_zoo.envs.errors import UserError

CGROUPS = Path("/sys/fs/cgroup")


def choose_device(request: str | torch.device) -> torch.device:
    """Resolve "auto", "cpu", "cuda" or "cuda:N", refusing a GPU that is not there."""
    name = str(request)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise UserError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"Device {name} is not available: torch sees {torch.cuda.device_count()} CUDA devices. "
            "Use --device cpu, or install a CUDA build of torch on a machine with a GPU."
        )
    return device


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Small networks run fastest on one thread, and sums depend on the number of threads."""
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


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


def free_memory(device: torch.device) -> int:
    """Bytes that can still be allocated, within a container's or a cluster job's limit."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    limits = [int(psutil.virtual_memory().available)]
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition(":/")[2].strip())
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # With no limit, it is absent or says "max".
                limits.append(int((CGROUPS / group / "memory.max").read_text()))
    return min(limits)
