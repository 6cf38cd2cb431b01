"""Every environment and rule baseline by name. A simulator is imported only when it is used."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib import resources
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, cast

import gymnasium
import torch
from gymnasium.envs.registration import ENV_ID_RE

from marl_zoo.envs.base import BatchedEnv, Controller, EnvConfig, Split
from marl_zoo.envs.devices import choose_device
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.registry import Registry
from marl_zoo.envs.spec import ActionKind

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

    def suited(self, kinds: Sequence[ActionKind], env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """`env_kwargs`, over the settings that suit a player with these kinds of action."""
        return {**self.env_class.Config.suiting(kinds), **env_kwargs}

    def with_inputs_from(self, folder: Path, env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """`env_kwargs`, with the files that they name looked for in `folder`."""
        return dict(env_kwargs) | {
            name: folder / Path(str(env_kwargs[name])).expanduser()
            for name in self.env_class.Config.input_files
            if isinstance(env_kwargs.get(name), str | int | PathLike)
        }


ENVS: Registry[EnvEntry] = Registry("environment")
BASELINES: Registry[type[Controller]] = Registry("rule baseline")
_BASELINE_ENVS: dict[str, tuple[str, ...]] = {}


def register_env(
    name: str, simulator: type[BatchedEnv] | str, *, standalone: bool = True, **defaults: Any
) -> None:
    """Add an environment here and, as "marl_zoo/<name>-v0", to Gymnasium."""
    ENVS.register(name, EnvEntry(simulator, defaults, standalone))
    if ENV_ID_RE.fullmatch(gymnasium_id := f"marl_zoo/{name}-v0"):
        gymnasium.register(
            gymnasium_id,
            entry_point="marl_zoo.envs.views.team:TeamEnv",
            vector_entry_point="marl_zoo.envs.views.team:TeamVectorEnv",
            kwargs={"env": name},
        )


def register_baseline(name: str, controller: type[Controller] | str, *env_patterns: str) -> None:
    """Add a rule baseline for the environments whose names match one of the glob patterns."""
    BASELINES.register(name, controller)
    _BASELINE_ENVS[name] = env_patterns


def matches(env_name: str, pattern: str) -> bool:
    """A user's smac_wrapper.py:make is no smac_*, so it needs "*" or a pattern with a colon."""
    comparable = pattern == "*" or is_external(pattern) or not is_external(env_name)
    return comparable and fnmatchcase(env_name, pattern)


def baselines_for(env_name: str) -> list[str]:
    return [
        name
        for name, patterns in _BASELINE_ENVS.items()
        if any(matches(env_name, pattern) for pattern in patterns)
    ]


def find_baseline(name: str, env_name: str) -> type[Controller]:
    """A rule baseline, provided that it can play this environment."""
    controller, usable = BASELINES[name], baselines_for(env_name)
    if name not in usable:
        raise UserError(f"{name} cannot play {env_name}. Use: {', '.join(usable)}.")
    return controller


def is_external(env: EnvSource) -> bool:
    return callable(env) or ":" in env


def same_env(first: str, second: str) -> bool:
    """Whether two names mean one environment. A file is the same wherever it has moved."""
    return PurePath(first).name == PurePath(second).name if ".py:" in first else first == second


def find_env(env: EnvSource) -> tuple[str, EnvEntry]:
    """An environment's name and entry. For an external one, this imports the user's code."""
    if not isinstance(env, str) and not callable(env):
        raise UserError(
            f"Expected an environment's name or a function that makes one, not a "
            f"{type(env).__name__}. Several copies are needed: pass `lambda: YourEnv()`."
        )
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
    return open_env(env, env_kwargs, num_envs=num_envs, device=device, seed=seed, split=split)


def open_env(
    env: EnvSource,
    env_kwargs: Mapping[str, Any],
    *,
    num_envs: int,
    device: str | torch.device,
    seed: int,
    split: Split,
) -> BatchedEnv:
    """`make_batched` for users' settings, which may share a name with one of its arguments."""
    if num_envs < 1:
        raise UserError(f"num_envs must be at least 1, not {num_envs}.")
    name, entry = find_env(env)
    config = entry.configure(env_kwargs)
    return entry.env_class(
        name, config, num_envs=num_envs, device=choose_device(device), seed=seed, split=split
    )


def _register_built_ins() -> None:
    routing = "marl_zoo.envs.routing.env:RoutingEnv"
    for network in ("small", "large", "xlarge", "abilene"):
        register_env(f"packet_routing_{network}", routing, network=network)
    register_env("packet_routing", routing, standalone=False)

    register_env("cooperative_navigation", "marl_zoo.envs.mpe.navigation:CooperativeNavigation")
    register_env("predator_prey", "marl_zoo.envs.mpe.predator_prey:PredatorPrey")
    register_env("matrix_game", "marl_zoo.envs.toy.matrix_game:MatrixGame")
    register_env("two_step_game", "marl_zoo.envs.toy.two_step_game:TwoStepGame")
    register_env("stag_hunt", "marl_zoo.envs.toy.stag_hunt:StagHunt")

    simulator = "marl_zoo.envs.smac.simulator:BattleSimulator"
    game = "marl_zoo.envs.smac.game:StarCraft"
    map_files = resources.files("marl_zoo.envs.smac").joinpath("maps").iterdir()
    for map_name in sorted(file.name.removesuffix(".yaml") for file in map_files):
        register_env(f"smac_sim_{map_name}", simulator, map_name=map_name)
        register_env(f"smac_{map_name}", game, standalone=False, map_name=map_name)
    register_env("smac_sim", simulator, standalone=False)

    register_baseline("random", "marl_zoo.envs.random_baseline:RandomBaseline", "*")
    for name, controller in {
        "shortest_path": "ShortestPath",
        "ecmp": "Ecmp",
        "wcmp": "Wcmp",
        "static_lp": "StaticLp",
        "previous_lp": "PreviousLp",
        "optimal_lp": "OptimalLp",
    }.items():
        register_baseline(name, f"marl_zoo.envs.routing.baselines:{controller}", "packet_routing*")
    register_baseline(
        "greedy_pursuit",
        "marl_zoo.envs.mpe.baselines:GreedyPursuit",
        "cooperative_navigation",
        "predator_prey",
    )
    register_baseline("attack_closest", "marl_zoo.envs.smac.baselines:AttackClosest", "smac_sim*")


_register_built_ins()
