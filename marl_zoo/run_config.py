"""Everything that decides a run's result, as `config.yaml` records it."""

import platform
import shlex
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from pydantic import Field, NonNegativeInt

from marl_zoo.agents.algorithm import AgentConfig
from marl_zoo.agents.catalog import AGENTS, canonical, find_agent
from marl_zoo.envs.catalog import BASELINES, EnvSource, find_env
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.settings import Settings
from marl_zoo.envs.spec import EnvSpec
from marl_zoo.storage import FORMAT, check_format

RECORDED_PACKAGES = ("marl_zoo", "numpy", "numba", "scipy", "gymnasium", "pettingzoo")
SCALARS = (str, int, float, bool, type(None))


class RunConfig(Settings):
    format: int = FORMAT
    agent: str
    env: str
    seed: NonNegativeInt = 0
    preset: str = "tuned"
    device: str = "auto"
    threads: int = Field(default=1, ge=1, le=1024)
    hyperparams: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    env_kwargs: dict[str, Any] = {}  # noqa: RUF012
    unsaved_env_kwargs: tuple[str, ...] = ()
    """Settings that were Python objects, which must be passed again to open the environment."""
    init_from: str | None = None
    extra_steps: NonNegativeInt = 0
    """Steps added after `n_timesteps`, over which the schedules ran."""
    versions: dict[str, str] = {}  # noqa: RUF012
    command: str = ""

    @classmethod
    def resolve(
        cls,
        agent: str,
        env: EnvSource,
        *,
        preset: str = "tuned",
        hyperparams: Mapping[str, Any] | None = None,
        env_kwargs: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> "RunConfig":
        """Check a request, and fill in every hyperparameter and environment setting."""
        if agent in BASELINES:
            raise UserError(
                f"{agent} is a rule baseline, with nothing to train. "
                f"Score it with: python -m marl_zoo.evaluate --agent {agent} --env ENV"
            )
        entry = find_agent(agent)
        env_name, env_entry = find_env(env)
        given = env_entry.suited(entry.trainable.action_kinds, env_kwargs or {})
        defaults = env_entry.configure(given).model_dump(mode="json", exclude=set(given))
        cuda = str(settings.get("device")).startswith("cuda")
        agent_config = entry.configure(env_name, preset, hyperparams, cuda=cuda)
        values = {
            "agent": canonical(agent),
            "env": env_name,
            "preset": preset,
            "hyperparams": agent_config.model_dump(mode="json"),
            # What the name itself implies is left out, such as the map of smac_sim_3m.
            "env_kwargs": {k: v for k, v in defaults.items() if k not in env_entry.defaults}
            | given,
            "versions": {name: metadata.version(name) for name in RECORDED_PACKAGES}
            | {"torch": str(torch.__version__), "python": platform.python_version()},
            "command": this_command(),
        }
        return cls.parse(values | settings)

    @classmethod
    def from_saved(cls, values: Mapping[str, Any], source: Path) -> "RunConfig":
        """A config that a run wrote, which unlike a user's has every entry."""
        check_format(values.get("format"), source)
        if missing := [name for name in cls.model_fields if name not in values]:
            raise UserError(f"{source} is truncated or damaged: it has no {missing[0]}.")
        return cls.parse(values, f"entry in {source}:")

    def agent_config(self) -> AgentConfig:
        return find_agent(self.agent).trainable.Config.parse(self.hyperparams, "hyperparameter")

    @property
    def total_steps(self) -> int:
        return self.agent_config().n_timesteps + self.extra_steps

    def check_agent_fits(self, spec: EnvSpec) -> None:
        reason = find_agent(self.agent).trainable.objection(spec, self.agent_config())
        if reason is None:
            return
        entries = {name: find_agent(name) for name in AGENTS}
        able = [
            name
            for name, entry in entries.items()
            if entry.trainable.objection(spec, entry.configure(self.env)) is None
        ]
        raise UserError(
            f"{self.agent} cannot learn on {self.env}: {reason.rstrip('.')}.\n"
            f"These agents can: {', '.join(able)}."
        )


def this_command() -> str:
    return shlex.join(["python", *sys.orig_argv[1:]])


def as_data(value: Any) -> Any:
    """`value` as plain lists, dicts and scalars. Raises TypeError if it is more than that."""
    if isinstance(value, Settings):
        return as_data(value.model_dump())
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    if isinstance(value, dict) and all(type(key) in SCALARS for key in value):
        return {key: as_data(item) for key, item in value.items()}
    if type(value) in SCALARS:
        return value
    raise TypeError(type(value))
