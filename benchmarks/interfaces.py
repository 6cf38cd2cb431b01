"""Every interface that users call."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import gymnasium
from pettingzoo import ParallelEnv

import marl_zoo
from benchmarks.routing_networks import write_network
from benchmarks.timing import seconds_per_call
from marl_zoo.checkpoint import Checkpoints

Timing = tuple[str, float]

FIRST_UPDATE = """
import os, sys, marl_zoo
class Stop(marl_zoo.Callback):
    def on_step(self, trainer):
        if trainer.history.updates:
            os._exit(0)
marl_zoo.Trainer(*sys.argv[1:]).learn(callbacks=[Stop()])
"""


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def commands(scratch: Path) -> Iterator[Timing]:
    def launch(*arguments: str) -> float:
        command = [sys.executable, *arguments]
        work = partial(subprocess.run, command, cwd=scratch, check=True, capture_output=True)
        return seconds_per_call(work, budget=0)

    yield "`import torch` alone", launch("-c", "import torch")
    yield "`list`", launch("-m", "marl_zoo.list")
    for pair in (("att_maddpg", "packet_routing_small"), ("qmix", "smac_sim_3s5z")):
        yield f"launch to first update, {' on '.join(pair)}", launch("-c", FIRST_UPDATE, *pair)


def predictions() -> Iterator[Timing]:
    for agent, name in (("att_maddpg", "packet_routing_small"), ("qmix", "smac_sim_3s5z")):
        policy = marl_zoo.Trainer(agent, name, device="cpu", out=None).policy
        views = {
            "one observation": marl_zoo.make(name),
            "batch of 1,024": gymnasium.make_vec(f"marl_zoo/{name}-v0", 1024),
        }
        for label, view in views.items():
            predict = partial(policy.predict, view.reset(seed=0)[0])
            yield f"`predict`, {agent} on {name}, {label}", seconds_per_call(predict, 0.2)


def parallel_step(env: ParallelEnv) -> Callable[[], None]:
    """Steps a PettingZoo environment with fixed actions, so that choosing them is not timed."""
    env.reset(seed=0)
    actions = {agent: env.action_space(agent).sample() for agent in env.agents}
    return lambda: env.step(actions) if env.agents else env.reset()


def views() -> Iterator[Timing]:
    for name in ("packet_routing_small", "cooperative_navigation", "smac_sim_3s5z"):
        yield f"PettingZoo step, {name}", seconds_per_call(parallel_step(marl_zoo.make(name)), 0.2)
        for num_envs in (1, 1024):
            env = gymnasium.make_vec(f"marl_zoo/{name}-v0", num_envs)
            env.reset(seed=0)
            step = partial(env.step, env.action_space.sample())
            yield f"Gymnasium step, {name}, {num_envs:,} at once", seconds_per_call(step, 0.2)


def adapter() -> Iterator[Timing]:
    from mpe2 import simple_spread_v4

    raw = parallel_step(simple_spread_v4.parallel_env())
    yield "mpe2's own simple_spread step, × 16", 16 * seconds_per_call(raw, 0.3)
    env = marl_zoo.make_batched("mpe2.simple_spread_v4:parallel_env", 16)
    env.reset()
    action = env.sample_action()
    step = seconds_per_call(lambda: env.reset(env.step(action).done), 0.5)
    yield "the adapter's step of 16 of those", step
    env.close()


def evaluations(scratch: Path) -> Iterator[Timing]:
    for label, name, env_kwargs in (
        ("256 episodes of packet_routing_small", "packet_routing_small", {}),
        ("256 episodes of packet_routing_large", "packet_routing_large", {}),
        ("20 rows at 50 routers", "packet_routing", write_network(scratch, 50, 100)),
    ):
        evaluator = marl_zoo.Evaluator(name, env_kwargs)
        yield f"evaluation with its LPs, {label}", once(partial(evaluator.score, "wcmp"))


def checkpoints(scratch: Path) -> Iterator[Timing]:
    learner = marl_zoo.Trainer("qmix", "smac_sim_3s5z", device="cpu", out=None).learner
    store = Checkpoints(scratch / "checkpoint", learner)
    for steps in (50_000, 5_000):
        for _ in range(steps // learner.env.num_envs):
            learner.collect()
        yield f"checkpoint, qmix on 3s5z, {steps:,} new steps", once(partial(store.save, {}, {}))
    yield "loading that checkpoint", once(store.load)


def files(scratch: Path) -> Iterator[Timing]:
    for routers, rows in ((12, 2016), (12, 20_160), (100, 200)):
        network = write_network(scratch, routers, rows)
        load = partial(marl_zoo.make_batched, "packet_routing", 1, **network)
        yield f"opening {routers} routers with {rows:,} rows of traffic", once(load)


def run(scratch: Path) -> Iterator[dict[str, object]]:
    groups = (commands(scratch), predictions(), views(), adapter(), evaluations(scratch))
    for group in (*groups, checkpoints(scratch), files(scratch)):
        for label, seconds in group:
            yield {"interface": label, "ms": seconds * 1e3}
