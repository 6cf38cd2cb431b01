"""Imports the code that a user names: an environment's module, or a plug-in."""

import hashlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from marl_zoo.envs.errors import UserError


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UserError(f"Cannot find the file {path}.")
    path = path.resolve()
    # A name of its own, since users' files are often called env.py or envs.py.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}".replace(".", "_")
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        spec: Any = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def import_code(location: str) -> ModuleType:
    """A module by its name, or a .py file by its path. Either runs only once."""
    if location.endswith(".py"):
        return _import_file(Path(location).expanduser())
    if not all(part.isidentifier() for part in location.split(".")):
        raise UserError(f"{location!r} is neither a module's name nor the path of a .py file.")
    if str(Path.cwd()) not in sys.path:  # `python -m` looks there, but an installed command not.
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(location)
    except ModuleNotFoundError as error:
        raise UserError(
            f"Cannot import {location}: there is no module {error.name!r}. "
            "Install it, or give the path of a .py file."
        ) from None
