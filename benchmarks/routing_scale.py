"""How the routing environment's time and memory grow with routers and rows of traffic.

python -m benchmarks.routing_scale ROUTERS ROWS
"""

import argparse
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.routing_networks import write_network
from marl_zoo.envs.catalog import BASELINES, make_batched
from marl_zoo.envs.routing.files.topology import read_topology
from marl_zoo.envs.routing.files.traffic import read_traffic


@contextmanager
def timed(label: str, count: int = 1) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds = (time.process_time() - start) / count
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{label:24} {seconds:9.4f} CPU s   peak {peak:5.0f} MB", flush=True)


def measure(files: dict[str, Path]) -> None:
    with timed(f"read {files['traffic'].stat().st_size / 1e6:.0f} MB"):
        read_traffic(files["traffic"], read_topology(files["topology"]))
    with timed("paths and first env"):
        make_batched("packet_routing", 8, **files)
    with timed("another env"):
        env = make_batched("packet_routing", 8, split="test", **files)
    env.reset()
    action, horizon = env.sample_action(), env.spec.horizon
    with timed("step of 8 envs", horizon):
        for _ in range(horizon):
            env.step(action)
    with timed("optimum of one matrix", 8 * horizon):
        env.episode_metrics()
    with timed("fit static_lp"):
        BASELINES["static_lp"](env)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routers", type=int)
    parser.add_argument("rows", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with TemporaryDirectory() as folder:
        # Another process writes the files, so that the peak memory is the reader's own.
        with ProcessPoolExecutor(1) as writer:
            job = writer.submit(write_network, Path(folder), arguments.routers, arguments.rows)
        measure(job.result())
