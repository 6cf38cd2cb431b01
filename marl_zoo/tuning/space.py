"""The hyperparameters to search, and the values that each may take."""

import json
from collections.abc import Collection, Mapping
from importlib import resources
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from marl_zoo.agents.algorithm import AgentConfig
from marl_zoo.envs.errors import UserError, unknown
from marl_zoo.envs.settings import Settings, parse_yaml

Space = dict[str, BaseDistribution]
YARDSTICKS = ("n_timesteps", "eval_interval", "eval_episodes", "test_episodes")


class Range(Settings):
    low: int | float
    high: int | float
    log: bool = False


def default_space(config: AgentConfig, fixed: Collection[str]) -> dict[str, Any]:
    """The usual ranges for this agent's family, less the hyperparameters that are `fixed`."""
    file = resources.files(__package__).joinpath("spaces.yaml")
    families = parse_yaml(file.read_bytes(), file.name)
    return {
        name: values
        for family in type(config).__mro__
        for name, values in families.get(f"{family.__module__}.{family.__name__}", {}).items()
        if name not in fixed
    }


def parse_space(described: Mapping[str, Any], config: AgentConfig) -> Space:
    """Lists of choices and {low, high, log} ranges, each tried on the agent's `config`."""
    if not described:
        raise UserError("There is nothing to search. List some hyperparameters in --space FILE.")
    settings = config.model_dump(mode="json")
    space: Space = {}
    for name, values in described.items():
        if name not in settings:
            raise unknown("hyperparameter", name, settings)
        if name in YARDSTICKS:
            raise UserError(f"{name} cannot be searched, since trials are compared by it.")
        if isinstance(values, dict):
            bounds = Range.parse(values, f"key in the range of {name}:")
            space[name], values = _numbers(name, bounds, settings[name]), [bounds.low, bounds.high]
        elif isinstance(values, list) and values:
            # As JSON, because Optuna stores only scalars, and a choice may be a list of layers.
            space[name] = CategoricalDistribution([json.dumps(v, default=str) for v in values])
        else:
            raise UserError(f"Give {name} a list of choices, or a range as {{low: 1, high: 9}}.")
        for value in values:
            config.parse(settings | {name: value}, "value in the search space:")
    return space


def _numbers(name: str, bounds: Range, current: Any) -> BaseDistribution:
    whole = isinstance(bounds.low if current is None else current, int)
    try:
        if whole:
            return IntDistribution(int(bounds.low), int(bounds.high), log=bounds.log)
        return FloatDistribution(bounds.low, bounds.high, log=bounds.log)
    except ValueError as error:
        raise UserError(f"Bad range for {name}: {error}") from None


def chosen_values(params: Mapping[str, Any]) -> dict[str, Any]:
    """A trial's parameters as hyperparameters."""
    return {name: json.loads(v) if isinstance(v, str) else v for name, v in params.items()}
