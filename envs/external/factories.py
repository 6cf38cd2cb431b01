"""Finds the function that makes a user's environment, and calls it."""

import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import gymnasium

from marl_zoo.envs.catalog import EnvEntry, EnvSource
from marl_zoo.envs.errors import UserError, unknown
from marl_zoo.envs.external.adapter import OWN_SETTINGS, ExternalEnv
from marl_zoo.envs.external.imports import import_code

Factory = Callable[..., Any]


def _resolve(source: str) -> Factory:
    location, _, name = source.rpartition(":")
    module = import_code(location)
    if name in gymnasium.registry:
        # Gymnasium's checker is for single agents, and complains about lists of rewards.
        return partial(gymnasium.make, gymnasium.registry[name], disable_env_checker=True)
    pettingzoo: Any = sys.modules.get("pettingzoo")
    if name in (registered := getattr(pettingzoo, "parallel_registry", {})):
        return partial(pettingzoo.make, "parallel", registered[name])
    try:
        found: Any = attrgetter(name)(module)
    except AttributeError:
        if re.search(r"-v\d+$", name):
            raise unknown("environment id", name, [*gymnasium.registry, *registered]) from None
        if not (name.isidentifier() and hasattr(module, "__path__")) or not (
            importlib.util.find_spec(f"{location}.{name}")
        ):
            names = [key for key in vars(module) if not key.startswith("_")]
            raise unknown(f"factory in {location}:", name, names) from None
        found = import_code(f"{location}.{name}")
    if inspect.ismodule(found):  # PettingZoo's convention, as in mpe2:simple_spread_v4.
        found = getattr(found, "parallel_env", getattr(found, "env", None))
    if not callable(found):
        raise UserError(f"{source} is not a function or class that makes an environment.")
    factory: Factory = found
    return factory


def _call(factory: Factory | str, settings: Mapping[str, Any]) -> Any:
    if isinstance(factory, str):
        factory = _resolve(factory)
    signature = inspect.signature(factory)
    parameters = signature.parameters
    kwargs = {
        key: value
        for key, value in settings.items()
        if key in parameters or key not in OWN_SETTINGS
    }
    if not any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
        for key in kwargs.keys() - parameters.keys():
            raise unknown("environment setting", key, [*parameters, *OWN_SETTINGS])
    try:
        signature.bind(**kwargs)
    except TypeError as error:
        raise UserError(f"The environment's factory is {error}. Use --env-kwargs.") from None
    try:
        return factory(**kwargs)
    except TypeError as error:
        # Factories that take **kwargs pass a misspelt key on to a constructor.
        refused = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if refused and refused[1] in kwargs:
            raise UserError(f"Unknown environment setting {refused[1]!r}.") from None
        raise


def _name(factory: Any) -> str:
    while isinstance(factory, partial):
        factory = factory.func
    named = factory if hasattr(factory, "__qualname__") else type(factory)
    return f"{named.__module__}:{named.__qualname__}"


def external_entry(env: EnvSource) -> tuple[str, EnvEntry]:
    """The name and entry for "module:factory", "file.py:factory", "module:Id-v0" or a callable."""
    name = env if isinstance(env, str) else _name(env)
    factory: Factory | str = _resolve(env) if isinstance(env, str) else env
    location, _, attribute = name.rpartition(":")
    if isinstance(env, str) and location.endswith(".py"):
        # Workers cannot import a file's module by its name, so they load the file again.
        factory = f"{Path(location).expanduser().resolve()}:{attribute}"

    class Adapter(ExternalEnv):
        make_raw = staticmethod(partial(_call, factory))

    return name, EnvEntry(Adapter, standalone=False)
