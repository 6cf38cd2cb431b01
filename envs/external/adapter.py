"""Anyone's PettingZoo or Gymnasium environment as a `BatchedEnv`."""

import logging
import os
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, ClassVar

import cloudpickle
import numpy as np
import torch
from pydantic import ConfigDict, NonNegativeInt, PositiveInt
from torch import Tensor

from marl_zoo.envs.base import BatchedEnv, EnvConfig, Frame, TimeStep
from marl_zoo.envs.conversion import Array, Arrays, team_layout
from marl_zoo.envs.devices import available_cores
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.external.description import describe, infer_horizon
from marl_zoo.envs.external.group import EnvGroup
from marl_zoo.envs.external.protocols import as_parallel
from marl_zoo.envs.randomness import episode_seeds
from marl_zoo.envs.spec import EntityGroup, EnvSpec
from marl_zoo.envs.workers import Workers

TRIAL_STEPS = 128
SLOW_BATCH_SECONDS = 0.004
"""A batch that steps faster than this gains too little from workers to repay starting them."""


class ExternalConfig(EnvConfig):
    """Every other setting goes to the factory."""

    model_config = ConfigDict(extra="allow")

    horizon: PositiveInt | None = None
    """Episodes are truncated here. By default, the environment's own limit."""
    entities: tuple[EntityGroup, ...] = ()
    workers: NonNegativeInt | None = None
    """By default one per core for a slow environment, and none for a fast one."""


OWN_SETTINGS = tuple(ExternalConfig.model_fields)


def _play_trial(group: EnvGroup) -> tuple[int, bool, float]:
    """Play at random. Returns the number of steps, whether that was all, and seconds per step."""
    layout, random = team_layout(group.spec), np.random.default_rng(0)
    report, seconds = group.reset(np.ones(1, bool), np.zeros(1, int)), list[float]()
    while len(seconds) < TRIAL_STEPS and not (report.terminated[0] or report.truncated[0]):
        if group.spec.action_kind == "discrete":
            action = (random.random(report.action_mask.shape) + report.action_mask).argmax(-1)
        else:
            action = random.uniform(layout.low, layout.high).astype(np.float32)[None]
        started = time.perf_counter()
        report, _ = group.step(action)
        seconds.append(time.perf_counter() - started)
    return (
        len(seconds),
        bool(report.terminated[0] or report.truncated[0]),
        np.median(seconds).item(),
    )


def _can_be_sent(make_raw: Callable[[], Any]) -> bool:
    try:
        cloudpickle.dumps(make_raw)
    except (TypeError, pickle.PicklingError):
        return False
    return True


class ExternalEnv(BatchedEnv):
    """Each episode is reset with a seed of its own, so workers do not change the results."""

    Config = ExternalConfig
    resumable = False
    max_parallel = 32
    make_raw: ClassVar[Callable[[Mapping[str, Any]], Any]]

    def __init__(self, name: str, config: ExternalConfig, **batch: Any) -> None:
        super().__init__(name, config, **batch)
        own = {key: value for key in OWN_SETTINGS if (value := getattr(config, key))}
        make_raw = partial(type(self).make_raw, own | (config.model_extra or {}))
        self.spec, step_seconds = self._try_out(make_raw)
        n_workers = self._count_workers(make_raw, step_seconds)
        shares = np.array_split(np.arange(self.num_envs), max(n_workers, 1))
        self._shares = [slice(share[0], share[-1] + 1) for share in shares]
        groups = [partial(EnvGroup, make_raw, self.spec, len(share)) for share in shares]
        self._host = Workers(groups) if n_workers else groups[0]()
        self._should_warn = config.horizon is None

    def _try_out(self, make_raw: Callable[[], Any]) -> tuple[EnvSpec, float]:
        with closing(as_parallel(make_raw())) as env:
            spec = describe(self.name, env, self.config.entities)
            steps, ended, step_seconds = _play_trial(EnvGroup(lambda: env, spec, 1))
            horizon = self.config.horizon or infer_horizon(env, steps, ended)
        return spec.model_copy(update={"horizon": horizon}), step_seconds

    def _count_workers(self, make_raw: Callable[[], Any], step_seconds: float) -> int:
        if self.config.workers is not None:
            if self.config.workers and not _can_be_sent(make_raw):
                raise UserError("The factory cannot be pickled for workers. Set workers=0.")
            return min(int(self.config.workers), self.num_envs)
        count = min(available_cores(), self.num_envs)
        is_slow = step_seconds * self.num_envs > SLOW_BATCH_SECONDS
        return (
            count if count > 1 and is_slow and os.name == "posix" and _can_be_sent(make_raw) else 0
        )

    @property
    def n_workers(self) -> int:
        return len(self._shares) if isinstance(self._host, Workers) else 0

    def _call(self, method: str, arguments: Mapping[int, Sequence[Any]]) -> list[Any]:
        if isinstance(self._host, Workers):
            return list(self._host.call(method, arguments).values())
        return [getattr(self._host, method)(*arguments[0])]

    def _call_all(self, method: str, *arrays: Array) -> list[Any]:
        shares = {i: [array[share] for array in arrays] for i, share in enumerate(self._shares)}
        return self._call(method, shares)

    def _time_step(self, reports: Sequence[Arrays]) -> TimeStep:
        joined = Arrays(*map(np.concatenate, zip(*reports, strict=True)))
        self._action_mask = joined.action_mask.copy()
        fields: list[Any] = [torch.from_numpy(array).to(self.device) for array in joined]
        return TimeStep(*fields)

    def _reset(self, mask: Tensor) -> TimeStep:
        seeds = episode_seeds(self.episode_key.cpu().numpy())
        return self._time_step(self._call_all("reset", mask.cpu().numpy(), seeds))

    def step(self, action: Tensor) -> TimeStep:
        self.spec.check_action(action, self.num_envs)
        joint = team_layout(self.spec).joint_action(action.numpy(force=True))
        reports, cut_short = zip(*self._call_all("step", joint), strict=True)
        if self._should_warn and any(cut_short):
            self._should_warn = False
            logging.getLogger("marl_zoo").warning(
                f"An episode of {self.name} was truncated after {self.spec.horizon:,} steps. "
                "To choose the limit, use --env-kwargs horizon=N."
            )
        return self._time_step(reports)

    def current_action_mask(self) -> Tensor:
        return torch.tensor(self._action_mask, device=self.device)

    def render(self, index: int = 0) -> Frame:
        group = next(i for i, share in enumerate(self._shares) if index < share.stop)
        frame: Frame = self._call("render", {group: [index - self._shares[group].start]})[0]
        return frame

    def close(self) -> None:
        self._host.close()
