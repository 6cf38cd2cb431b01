"""Counter-based random numbers: a pure function of (stream, episode, step, draw).

An episode is thus the same at any batch size and on any device, and there is no generator to
save. Only integer operators are used, and nothing overflows 64 bits, so the same functions run
on Python integers, on int64 tensors and inside Numba kernels.
"""

import hashlib
from typing import Any

LOW_32 = 0xFFFFFFFF


def stream_id(*labels: object) -> int:
    """A 31-bit number that stands for one independent stream, such as (seed, "test")."""
    return int.from_bytes(hashlib.sha256(repr(labels).encode()).digest()[:4]) >> 1


def scramble(value: Any) -> Any:
    """A well-mixed one-to-one map of 32-bit integers (Wellons' xorshift-multiply hash)."""
    value = value & LOW_32
    value = ((value ^ (value >> 16)) * 0x21F0AAAD) & LOW_32
    value = ((value ^ (value >> 15)) * 0x735A2D97) & LOW_32
    return value ^ (value >> 15)


def uniform(key: Any, step: Any, draw: Any) -> Any:
    """A number strictly between 0 and 1, exact in float32. `key` is an episode's key."""
    bits = scramble(scramble(scramble(key) + step) ^ (key >> 32))
    bits = scramble(scramble(bits + draw) ^ key)
    return ((bits >> 9) + 0.5) / 8388608.0


def episode_seeds(keys: Any) -> Any:
    """Seeds that never repeat within a stream, and fit the 32 bits that all generators accept."""
    return scramble(scramble(keys >> 32) + keys)
