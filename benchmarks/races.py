"""Equal work on equal cores, back to back with the peers that are on PyPI."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import benchmarks.noise_env  # noqa: F401 - registers "noise"
from benchmarks.timing import seconds_per_call
from benchmarks.training import peak_flops, product_flops
from marl_zoo import Trainer, make_batched
from marl_zoo.envs.devices import torch_threads

STEPS = 25


def steps_per_second(name: str, num_envs: int, device: str) -> float:
    env = make_batched(name, num_envs, device)
    env.reset()

    def play() -> None:
        for _ in range(STEPS):
            done = env.step(env.sample_action()).done
            if done.any():
                env.reset(done)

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


def simulators(peer_python: str | None, device: str) -> Iterator[dict[str, object]]:
    for name, task, num_envs in (
        ("smac_sim_3s5z", "3s5z", 64),
        ("smac_sim_3s5z", "3s5z", 1024),
        ("cooperative_navigation", "spread", 1024),
    ):
        ours = {}
        for threads in (1, 2):
            with torch_threads(threads):
                ours[threads] = steps_per_second(name, num_envs, device)
        theirs = peer_rate(peer_python, "jaxmarl_steps", task, num_envs)
        yield {
            "environment": name,
            "envs": num_envs,
            "1 thread, steps/s": ours[1],
            "2 threads, steps/s": ours[2],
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
        for threads in (1, 2):
            with torch_threads(threads):
                for _ in range(10):
                    update()
                milliseconds[threads] = seconds_per_call(update, budget=2) * 1e3
        rate = peer_rate(peer_python, "benchmarl_update", 1024) if build is maddpg else None
        yield {
            "update": label,
            "1 thread, ms": milliseconds[1],
            "2 threads, ms": milliseconds[2],
            "floor, ms": product_flops(partial(update, direct=True)) / peak_flops() * 1e3,
            "BenchMARL, ms": rate and 1e3 / rate,
            "ratio": rate and 1e3 / rate / min(milliseconds.values()),
        }
