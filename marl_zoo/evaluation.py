"""Scoring policies and rule baselines, by the same code and on the same episodes."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from marl_zoo.agents.policy import Policy, PolicyController
from marl_zoo.envs.base import BatchedEnv, Controller, Split, TimeStep
from marl_zoo.envs.catalog import (
    EnvSource,
    baselines_for,
    find_baseline,
    find_env,
    open_env,
)
from marl_zoo.envs.errors import UserError
from marl_zoo.policy_file import check_spaces

Scores = dict[str, float | None]
Player = Policy | str
"""A policy, or the name of a rule baseline."""
Watcher = Callable[[BatchedEnv, TimeStep], None]

DEFAULT_EPISODES = 256
MAX_BATCH = 256


class Evaluator:
    """Plays the same episodes each time, greedily, in environments of its own.

    A recording, such as a traffic file, is played once through, unless `episodes` asks for
    less. Otherwise `episodes` defaults to `usual_episodes`.
    """

    def __init__(
        self,
        env: EnvSource,
        env_kwargs: Mapping[str, Any] | None = None,
        *,
        episodes: int | None = None,
        usual_episodes: int = DEFAULT_EPISODES,
        seed: int = 0,
        split: Split = "test",
        device: str | torch.device = "cpu",
    ) -> None:
        if episodes is not None and episodes < 1:
            raise UserError(f"episodes must be at least 1, not {episodes}.")
        self.seed = seed
        self.episodes = episodes or usual_episodes
        env_class = find_env(env)[1].env_class
        open_batch = partial(open_env, env, env_kwargs or {}, device=device, seed=seed, split=split)
        # Only files hold recordings.
        if env_class.Config.input_files and (recorded := open_batch(num_envs=1).recorded_episodes):
            self.episodes = min(episodes or recorded, recorded)
        rounds = math.ceil(self.episodes / (env_class.max_parallel or MAX_BATCH))
        self.env = open_batch(num_envs=math.ceil(self.episodes / rounds))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.env.close()

    def score(self, player: Player, watch: Watcher | None = None) -> Scores:
        """Mean scores with 95% half-widths. `watch` is shown every time step, resets too."""
        make_controller = self._controller_for(player)
        self.env.seed(self.seed)
        batches: list[dict[str, Tensor]] = []
        played = 0
        while played < self.episodes:
            batches.append(self._play(make_controller, watch))
            played += len(batches[-1]["return"])
            if not played and len(batches) >= 3:
                raise UserError(f"{self.env.name} crashed in every episode of three attempts.")
        scores: Scores = {"episodes": self.episodes}
        for name in batches[0]:
            samples = torch.cat([batch[name] for batch in batches])[: self.episodes].double()
            scores[name], scores[f"{name}_ci95"] = mean_with_interval(samples)
            if name in self.env.spec.tail_metrics:
                scores[f"{name}_p95"] = float(samples.nanquantile(0.95))
                scores[f"{name}_worst"] = float(samples.nanquantile(1.0))
        return scores

    def score_baselines(self) -> dict[str, Scores]:
        return {name: self.score(name) for name in baselines_for(self.env.name)}

    def _controller_for(self, player: Player) -> Callable[[BatchedEnv], Controller]:
        if isinstance(player, Policy):
            check_spaces(player, self.env.spec)
            return partial(PolicyController, policy=player.on(self.env.device))
        return find_baseline(player, self.env.name)

    def _play(
        self, make_controller: Callable[[BatchedEnv], Controller], watch: Watcher | None
    ) -> dict[str, Tensor]:
        env = self.env
        now = env.reset()
        # Only now, since a controller may plan for the very episodes that it is to play.
        controller = make_controller(env)
        returns, lengths = torch.zeros(2, env.num_envs, dtype=torch.float64, device=env.device)
        kept = torch.ones_like(now.done)
        while True:
            if watch is not None:
                watch(env, now)
            playing = ~now.done
            if not playing.any():
                break
            now = controller.step(now)
            returns += now.reward.double().mean(-1)
            lengths += playing
            if now.discarded is not None:
                kept &= ~now.discarded
        if not returns[kept].isfinite().all():
            raise UserError(f"{env.name} paid a reward that is NaN or infinite. Check its rewards.")
        samples = {"return": returns, **env.episode_metrics(), "episode_length": lengths}
        return {name: values.cpu()[kept.cpu()] for name, values in samples.items()}


def mean_with_interval(samples: Tensor) -> tuple[float | None, float | None]:
    """The mean of [episodes] or [episodes, steps], skipping NaN, and its 95% half-width.

    An episode's steps are correlated, so the interval treats whole episodes as the samples.
    """
    from scipy.special import stdtrit

    samples = samples.reshape(len(samples), -1)
    samples = samples[~samples.isnan().all(-1)]
    episodes = len(samples)
    if episodes == 0:
        return None, None
    totals, counts = samples.nansum(-1), (~samples.isnan()).sum(-1).double()
    mean = totals.sum() / counts.sum()
    if episodes == 1:
        return float(mean), None
    error = (totals - mean * counts).std() / counts.mean() / math.sqrt(episodes)
    return float(mean), float(stdtrit(episodes - 1, 0.975) * error)


def headline_metric(scores: Mapping[str, Any]) -> str:
    """The score by which the field knows this environment."""
    return next(name for name in ("mlu_ratio", "win_rate", "return") if name in scores)


def lower_is_better(metric: str) -> bool:
    return metric == "mlu_ratio"
