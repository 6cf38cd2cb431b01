"""What to compare, as the command line or a YAML file asks for it."""

import re
from argparse import ArgumentTypeError
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from marl_zoo.command_line import key_value
from marl_zoo.envs.errors import unknown
from marl_zoo.envs.settings import Settings
from marl_zoo.evaluation import DEFAULT_EPISODES

PRETRAINED_PREFIX = "pretrained:"


def describe(name: str, settings: Mapping[str, Any]) -> str:
    """A label such as `qmix (lr=0.001)`."""
    details = ", ".join(f"{key}={value}" for key, value in settings.items())
    return f"{name} ({details})" if details else name


class Variant(Settings):
    """What agents and environments have in common: a label, and settings for learning."""

    model_config = Settings.model_config | {"coerce_numbers_to_str": True}

    label: str | None = Field(default=None, min_length=1)
    n_timesteps: PositiveInt | None = None
    hyperparams: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    env_kwargs: dict[str, Any] = {}  # noqa: RUF012

    @property
    def learning(self) -> dict[str, Any]:
        return self.hyperparams | ({"n_timesteps": self.n_timesteps} if self.n_timesteps else {})


class AgentChoice(Variant):
    """A learned agent, a rule baseline or a pretrained model."""

    agent: str
    preset: str | None = None
    pretrained: bool = False

    @model_validator(mode="before")
    @classmethod
    def _read_shorthand(cls, value: Any) -> Any:
        """`name`, `pretrained:name` or `name:key=value,key=value`."""
        if not isinstance(value, str):
            return value
        name, _, settings = value.removeprefix(PRETRAINED_PREFIX).partition(":")
        # A comma inside a list, as in [64,64], is not followed by `key=`.
        pairs = re.split(r",\s*(?=\w+=)", settings) if settings else []
        try:
            hyperparams = dict(map(key_value, pairs))
        except ArgumentTypeError as error:
            raise ValueError(str(error)) from None
        return {
            "agent": name,
            "pretrained": value.startswith(PRETRAINED_PREFIX),
            "preset": hyperparams.pop("preset", None),
            "label": hyperparams.pop("label", None),
            "hyperparams": hyperparams,
        }

    @property
    def name(self) -> str:
        if self.pretrained:
            return self.label or f"{self.agent} (pretrained)"
        preset = {"preset": self.preset} if self.preset else {}
        return self.label or describe(self.agent, preset | self.learning | self.env_kwargs)


class EnvChoice(Variant):
    env: str
    only: tuple[str, ...] | None = None
    """The agents, by name or label, that play here; by default all."""

    @model_validator(mode="before")
    @classmethod
    def _read_shorthand(cls, value: Any) -> Any:
        return {"env": value} if isinstance(value, str) else value

    @property
    def name(self) -> str:
        return self.label or describe(self.env, self.env_kwargs)

    def admits(self, agent: AgentChoice) -> bool:
        return self.only is None or bool({agent.agent, agent.name} & set(self.only))


class Plan(Variant):
    """Every agent on every environment. An agent's settings win, then an environment's.

    `label` is the report's title.
    """

    agents: tuple[AgentChoice, ...] = Field(min_length=1)
    envs: tuple[EnvChoice, ...] = Field(min_length=1)
    seeds: tuple[NonNegativeInt, ...] = Field(default=(0, 1, 2, 3, 4), min_length=1)
    preset: str = "tuned"
    episodes: PositiveInt | None = None
    """Test episodes, the same for all."""
    inputs_from: Path = Path()
    """The folder in which the environments' input files are looked for."""

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_seeds(cls, value: Any) -> Any:
        return list(range(value)) if isinstance(value, int) else value

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        listed: dict[str, list[Any]] = {
            "agent": [choice.name for choice in self.agents],
            "environment": [choice.name for choice in self.envs],
            "seed": list(self.seeds),
        }
        for kind, names in listed.items():
            name, times = Counter(names).most_common(1)[0]
            if times > 1:
                raise ValueError(f"The {kind} {name!r} is listed twice. Remove or relabel one")
        known = {*listed["agent"], *(choice.agent for choice in self.agents)}
        for name in {name for env in self.envs for name in env.only or ()} - known:
            raise unknown("agent under `only`:", name, known)
        if any("test_episodes" in choice.hyperparams for choice in (*self.agents, *self.envs)):
            raise ValueError("All agents play the same test episodes: set `episodes` once instead")
        return self

    @property
    def test_episodes(self) -> Any:
        return self.episodes or self.hyperparams.get("test_episodes", DEFAULT_EPISODES)
