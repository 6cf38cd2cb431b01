"""Every environment and rule baseline by name. A simulator is imported only when it is used."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, cast

import torch

from marl_zoo.envs.base import BatchedEnv, Controller, EnvConfig, Split
from marl_zoo.envs.devices import choose_device
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.registry import Registry

EnvSource = str | Callable[..., Any]
"""A registered name, "module:factory", "path/to/file.py:factory", or the factory itself."""


@dataclass(frozen=True)
class EnvEntry:
    simulator: type[BatchedEnv] | str
    defaults: Mapping[str, Any] = field(default_factory=dict)
    standalone: bool = True
    """False where it needs more than its name: the user's files, or the real game."""

    @property
    def env_class(self) -> type[BatchedEnv]:
        if isinstance(self.simulator, str):
            return cast(type[BatchedEnv], pkgutil.resolve_name(self.simulator))
        return self.simulator

    def configure(self, env_kwargs: Mapping[str, Any]) -> EnvConfig:
        return self.env_class.Config.parse({**self.defaults, **env_kwargs}, "environment setting")


ENVS: Registry[EnvEntry] = Registry("environment")
BASELINES: Registry[type[Controller]] = Registry("rule baseline")
_BASELINE_ENVS: dict[str, tuple[str, ...]] = {}


def register_env(
    name: str, simulator: type[BatchedEnv] | str, *, standalone: bool = True, **defaults: Any
) -> None:
    ENVS.register(name, EnvEntry(simulator, defaults, standalone))


def register_baseline(name: str, controller: type[Controller] | str, *env_patterns: str) -> None:
    """Add a rule baseline for the environments whose names match one of the glob patterns."""
    BASELINES.register(name, controller)
    _BASELINE_ENVS[name] = env_patterns


def baselines_for(env_name: str) -> list[str]:
    return [
        name
        for name, patterns in _BASELINE_ENVS.items()
        if any(fnmatchcase(env_name, pattern) for pattern in patterns)
    ]


def is_external(env: EnvSource) -> bool:
    return callable(env) or ":" in env


def find_env(env: EnvSource) -> tuple[str, EnvEntry]:
    """An environment's name and entry. For an external one, this imports the user's code."""
    if isinstance(env, str) and not is_external(env):
        return env, ENVS[env]
    from marl_zoo.envs.external.factories import external_entry

    return external_entry(env)


def make_batched(
    env: EnvSource,
    num_envs: int,
    device: str | torch.device = "cpu",
    seed: int = 0,
    *,
    split: Split = "train",
    **env_kwargs: Any,
) -> BatchedEnv:
    """`num_envs` copies of an environment, stepped at once as tensors."""
    if num_envs < 1:
        raise UserError(f"num_envs must be at least 1, not {num_envs}.")
    name, entry = find_env(env)
    config = entry.configure(env_kwargs)
    return entry.env_class(
        name, config, num_envs=num_envs, device=choose_device(device), seed=seed, split=split
    )


register_baseline("random", "marl_zoo.envs.random_baseline:RandomBaseline", "*")
