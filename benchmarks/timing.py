"""One way of timing, for us and for the peers. It imports nothing of either."""

import statistics
import time
from collections.abc import Callable


def seconds_per_call(work: Callable[[], object], budget: float = 1.0) -> float:
    """The median over about `budget` seconds, after one call that warms caches and compiles."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def thread_counts(device: str) -> tuple[int, ...]:
    return (1, 2) if device == "cpu" else (1,)
