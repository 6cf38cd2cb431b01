"""Every agent on every environment family: acting, updating, end to end, and peak memory."""

import math
import multiprocessing
import resource
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.routing_networks import write_network
from benchmarks.timing import seconds_per_call
from marl_zoo import Trainer, UserError
from marl_zoo.agents.catalog import AGENTS, find_agent
from marl_zoo.agents.cuda_graphs import WARM_UP_CALLS
from marl_zoo.agents.networks import products

FAMILIES = ("packet_routing_small", "cooperative_navigation", "smac_sim_3s5z")
SECONDS = 1.0


@cache
def peak_flops() -> float:
    """What one thread reaches on a large float32 product."""
    matrix = torch.rand(1024, 1024)
    return 2 * 1024**3 / seconds_per_call(lambda: products.multiply(matrix, matrix), budget=0.1)


def product_flops(work: Callable[[], object]) -> int:
    """The arithmetic in the matrix products that `work` asks of torch."""
    # The counter knows torch's own products only.
    plain = patch.multiple(products, _KERNEL_SIZE=math.inf, _GRADIENT_SIZE=math.inf)
    with plain, FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def floor(update: Callable[[], object] | None, device: str) -> dict[str, float | None]:
    """A column for the CPU alone: on a GPU, launches bound these updates, not arithmetic."""
    if device != "cpu":
        return {}
    return {"floor, ms": update and product_flops(update) / peak_flops() * 1e3}


def measure(agent: str, env: str, options: dict) -> dict[str, object] | None:
    torch.set_num_threads(1)
    try:
        trainer = Trainer(agent, env, out=None, **options)
    except UserError as error:
        if "cannot learn" in str(error):
            return None
        raise
    learner, planned = trainer.learner, trainer.config.total_steps
    on_gpu = trainer.env.device.type == "cuda"
    wait = torch.cuda.synchronize if on_gpu else lambda: None

    def until_update() -> int:
        while not (updates := learner.advance(planned)):
            pass
        wait()
        return len(updates)

    warm_up = until_update()
    while on_gpu and warm_up <= WARM_UP_CALLS:
        warm_up += until_update()
    now = trainer.env.reset(torch.zeros_like(trainer.env.episode_key, dtype=torch.bool))
    memory = learner.policy.initial_memory(trainer.env.num_envs)
    with torch.no_grad():
        act = seconds_per_call(
            lambda: (learner.policy.act(now.obs, now.state, now.action_mask, memory), wait()), 0.1
        )

    collecting = 0.0
    if collect := getattr(learner, "collect", None):

        def timed_collect() -> None:
            nonlocal collecting
            start = time.perf_counter()
            collect()
            wait()
            collecting += time.perf_counter() - start

        learner.collect = timed_collect
    start, first_step, updates = time.perf_counter(), learner.steps, 0
    while (seconds := time.perf_counter() - start) < SECONDS:
        updates += until_update()
    row = {
        "envs": trainer.env.num_envs,
        "act, ms": act * 1e3,
        "update, ms": (seconds - collecting) / updates * 1e3 if collect else None,
        **floor(None, options["device"]),
        "steps/s": (learner.steps - first_step) / seconds,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }
    if on_gpu:
        row["peak GB"] = torch.cuda.max_memory_reserved() / 1e9
    elif collect:
        batch = None
        while batch is None:
            collect()
            batch = next(learner.replay.due(learner.generator), None)
        row |= floor(lambda: learner.algorithm.update(batch), "cpu")
    return row


def cases(scratch: Path) -> Iterator[tuple[str, str, str, dict]]:
    for env in FAMILIES:
        for agent in AGENTS:
            yield agent, env, "", {}
    for agent in ("qmix", "mappo"):
        yield agent, "smac_sim_27m_vs_30m", "", {}
    for agent in ("att_maddpg", "qmix", "mappo"):
        yield agent, "cooperative_navigation", ", 30 agents", {"env_kwargs": {"n_agents": 30}}
    network = write_network(scratch, routers=50, rows=400)
    yield "att_maddpg", "packet_routing", ", 50 routers", {"env_kwargs": network}
    for agent, env in (("att_maddpg", "packet_routing_small"), ("qmix", "smac_sim_3s5z")):
        batch_size = 10 * find_agent(agent).configure(env).batch_size
        yield agent, env, ", batch × 10", {"hyperparams": {"batch_size": batch_size}}


def run(scratch: Path, device: str, agents: Collection[str]) -> Iterator[dict[str, object]]:
    # A process per case, so that peak memory is that case's alone.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "numba"])
    for agent, env, remark, options in cases(scratch):
        if agent not in agents:
            continue
        with ProcessPoolExecutor(1, context) as process:
            row = process.submit(measure, agent, env, options | {"device": device}).result()
        if row is not None:
            yield {"agent": agent, "environment": env + remark} | row
