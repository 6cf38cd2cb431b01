"""Every agent by name, with its presets. Each file in zoo_configs/ registers one."""

import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any, Literal, cast, get_args

from marl_zoo.agents.algorithm import AgentConfig, Trainable
from marl_zoo.envs.catalog import matches
from marl_zoo.envs.errors import unknown
from marl_zoo.envs.registry import Registry
from marl_zoo.envs.settings import Settings, parse_yaml

Preset = Literal["tuned", "paper"]
PRESETS: tuple[str, ...] = get_args(Preset)
_ALIASES = {"wqmix": "ow_qmix"}
_FILES = resources.files("marl_zoo.zoo_configs")


class AgentEntry(Settings):
    """An algorithm and its hyperparameters. A preset maps environment patterns to settings."""

    description: str = ""
    algorithm: type[Trainable] | str | None = None
    extends: str | None = None
    both: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    """Settings that define the agent, whatever the preset."""
    paper: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    tuned: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    tuned_on_cuda: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    """Changes to `tuned` on a GPU, which steps many environments as fast as few."""

    def lineage(self) -> list["AgentEntry"]:
        """This entry after those that it extends."""
        if self.extends is None:
            return [self]
        shared = self.extends.startswith("_")
        return [*(_read(self.extends) if shared else find_agent(self.extends)).lineage(), self]

    @property
    def trainable(self) -> type[Trainable]:
        found = [entry.algorithm for entry in self.lineage() if entry.algorithm][-1]
        return (
            cast(type[Trainable], pkgutil.resolve_name(found)) if isinstance(found, str) else found
        )

    def configure(
        self,
        env_name: str,
        preset: str = "tuned",
        hyperparams: Mapping[str, Any] | None = None,
        *,
        cuda: bool = False,
    ) -> AgentConfig:
        """Later layers win: "*", then other matching patterns, then `both`, then the user's."""
        if preset not in PRESETS:
            raise unknown("preset", preset, PRESETS)
        lineage = self.lineage()
        sections = [item for entry in lineage for item in getattr(entry, preset).items()]
        sections.sort(key=lambda item: item[0] != "*")
        if cuda and preset == "tuned":
            sections += [item for entry in lineage for item in entry.tuned_on_cuda.items()]
        layers = [values for pattern, values in sections if matches(env_name, pattern)]
        layers += [entry.both for entry in lineage]
        layers.append(dict(hyperparams or {}))
        merged = {key: value for layer in layers for key, value in layer.items()}
        return self.trainable.Config.parse(merged, "hyperparameter")


@cache
def _read(stem: str) -> AgentEntry:
    name = f"{stem}.yaml"
    return AgentEntry.parse(parse_yaml(_FILES.joinpath(name).read_bytes(), name))


# None stands for a built-in agent, whose file is read when it is first asked for.
AGENTS: Registry[AgentEntry | None] = Registry(
    "agent",
    dict.fromkeys(
        sorted(
            file.name.removesuffix(".yaml")
            for file in _FILES.iterdir()
            if file.name.endswith(".yaml") and not file.name.startswith("_")
        )
    ),
)


def canonical(name: str) -> str:
    return _ALIASES.get(name, name)


def find_agent(name: str) -> AgentEntry:
    name = canonical(name)
    return AGENTS[name] or _read(name)


def register_agent(
    name: str,
    algorithm: type[Trainable] | None = None,
    *,
    extends: str | None = None,
    description: str = "",
    **hyperparams: Any,
) -> None:
    """Add an agent: a new algorithm, or one that `extends` another's presets, or both."""
    if algorithm is None and extends is None:
        raise TypeError("register_agent needs an algorithm, or an agent to extend.")
    entry = AgentEntry(
        description=description, algorithm=algorithm, extends=extends, both=hyperparams
    )
    AGENTS.register(name, entry)
