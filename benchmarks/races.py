"""Equal work on equal cores, back to back with the peers that are on PyPI."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import benchmarks.noise_env  # noqa: F401 - registers "noise"
from benchmarks.timing import seconds_per_call, thread_counts
from benchmarks.training import floor
from marl_zoo import Trainer, make_batched
from marl_zoo.envs.devices import torch_threads

STEPS = 25


def steps_per_second(name: str, num_envs: int, device: str) -> float:
    env = make_batched(name, num_envs, device)
    env.reset()

    def play() -> bool:
        for _ in range(STEPS):
            done = env.step(env.sample_action()).done
            if not done.is_cpu or done.any():
                env.reset(done)
        return bool(done.any())  # This waits for a GPU.

    return STEPS * num_envs / seconds_per_call(play, budget=2)


def paper_update(
    agent: str, env: str, steps: int, device: str, **options: Any
) -> Callable[..., float]:
    """One update under the `paper` preset, sampling included, after `steps` of experience."""
    hyperparams = {"num_envs": 32} | options.pop("hyperparams", {})
    learner = Trainer(
        agent, env, preset="paper", device=device, hyperparams=hyperparams, out=None, **options
    ).learner
    while learner.steps < steps:
        learner.collect()
    replay, generator = learner.replay, learner.generator

    def update(*, direct: bool = False) -> float:
        if agent == "maddpg":
            batch = replay.read(replay.draw(replay.config.batch_size, generator))
        else:
            batch = replay.sample(generator)
        return float(sum((learner.algorithm.update if direct else learner.update)(batch).values()))

    return update


def peer_rate(python: str | None, script: str, *arguments: object) -> float | None:
    if python is None:
        return None
    command = [python, "-m", f"benchmarks.peers.{script}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{script} failed:\n{done.stderr}")
    return float(done.stdout.split()[-1])


def columns(by_threads: dict[int, float], unit: str) -> dict[str, float]:
    names = {1: "1 thread", 2: "2 threads"} if len(by_threads) > 1 else {1: "ours"}
    return {f"{names[threads]}, {unit}": figure for threads, figure in by_threads.items()}


def simulators(peer_python: str | None, device: str) -> Iterator[dict[str, object]]:
    few, many = (64, 1024) if device == "cpu" else (1024, 16384)
    for name, task, num_envs in (
        ("smac_sim_3s5z", "3s5z", few),
        ("smac_sim_3s5z", "3s5z", many),
        ("cooperative_navigation", "spread", many),
    ):
        ours = {}
        for threads in thread_counts(device):
            with torch_threads(threads):
                ours[threads] = steps_per_second(name, num_envs, device)
        theirs = peer_rate(peer_python, "jaxmarl_steps", task, num_envs, device)
        yield {
            "environment": name,
            "envs": num_envs,
            **columns(ours, "steps/s"),
            "JaxMARL, steps/s": theirs,
            "ratio": theirs and max(ours.values()) / theirs,
        }


def updates(peer_python: str | None, device: str) -> Iterator[dict[str, object]]:
    def noise(
        steps: int, agents: int, obs: int, state: int, actions: int, hypernet_size: int
    ) -> Callable[..., float]:
        # JaxMARL's batch of T observations has T - 1 transitions.
        shape = {
            "steps": steps - 1,
            "agents": agents,
            "obs": obs,
            "state": state,
            "actions": actions,
        }
        hyperparams = {"hypernet_size": hypernet_size, "buffer_episodes": 64}
        return paper_update(
            "qmix", "noise", 32 * steps, device, env_kwargs=shape, hyperparams=hyperparams
        )

    maddpg = partial(paper_update, "maddpg", "cooperative_navigation", 6000, device)
    for label, build in {
        "MADDPG, batch 1,024, unshared": maddpg,
        "QMIX, 32 episodes of 3s5z": partial(paper_update, "qmix", "smac_sim_3s5z", 8000, device),
        "S2RL-QMIX, the same": partial(paper_update, "s2rl_qmix", "smac_sim_3s5z", 8000, device),
        "QMIX, 32×128×8": partial(noise, 128, 8, 205, 192, 13, 64),
        "QMIX, 32×26×3": partial(noise, 26, 3, 18, 54, 5, 128),
    }.items():
        update, milliseconds = build(), {}
        for threads in thread_counts(device):
            with torch_threads(threads):
                for _ in range(10):
                    update()
                milliseconds[threads] = seconds_per_call(update, budget=2) * 1e3
        peer = peer_python if build is maddpg else None
        rate = peer_rate(peer, "benchmarl_update", 1024, device)
        yield {
            "update": label,
            **columns(milliseconds, "ms"),
            **floor(partial(update, direct=True), device),
            "BenchMARL, ms": rate and 1e3 / rate,
            "ratio": rate and 1e3 / rate / min(milliseconds.values()),
        }
