"""What all commands share: argument syntax, plug-ins, and errors without tracebacks."""

import argparse
import logging
import re
import signal
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from marl_zoo.envs.errors import UserError, unknown
from marl_zoo.envs.external.imports import import_code
from marl_zoo.envs.settings import parse_yaml
from marl_zoo.interrupts import Interrupted


def count(text: str) -> int:
    """A whole number, which may be written 2000000, 2_000_000 or 2e6."""
    try:
        if (number := float(text)).is_integer() and number >= 1:
            return int(number)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a whole number above 0, such as 2e6, not {text!r}")


def key_value(text: str) -> tuple[str, Any]:
    """`key=value` or `key:value`. Numbers, true, false, null, [lists] and {maps} are YAML."""
    match = re.fullmatch(r"([^=:]+)[=:](.*)", text, re.DOTALL)
    if match is None:
        raise argparse.ArgumentTypeError(f"expected key=value, not {text!r}")
    key, value = match.groups()
    scalar = r"[-+]?[\d_.]*\d\.?([eE][-+]?\d+)?|true|false|null"
    if value == "None":
        return key, None
    if value.startswith(("[", "{")) or re.fullmatch(scalar, value, re.IGNORECASE):
        try:
            return key, parse_yaml(value, key)
        except UserError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
    return key, value


def require(settings: Mapping[str, Any], *names: str) -> None:
    for name in names:
        if settings.get(name) in (None, ""):
            raise UserError(f"--{name} is required. See the choices with: python -m marl_zoo.list")


def flags(names: Iterable[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)


class Parser(argparse.ArgumentParser):
    def __init__(self, verb: str, description: str | None) -> None:
        super().__init__(f"python -m marl_zoo.{verb}", description=description, allow_abbrev=False)
        self.add_argument(
            "--plugin",
            action="append",
            default=[],
            metavar="MODULE",
            help="a module or .py file of yours that registers agents or environments",
        )

    def add_settings(self, flag: str, help: str) -> None:
        """An option that takes `key=value` pairs; pass its result to `dict`."""
        self.add_argument(
            flag, nargs="+", action="extend", type=key_value, default=[], metavar="K=V", help=help
        )

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help")

    def run(
        self, command: Callable[[argparse.Namespace], int | None], argv: Sequence[str] | None
    ) -> int:
        """Parse the arguments, run the command, and return the exit status."""
        logging.basicConfig(format="%(message)s")
        try:
            arguments, strays = self.parse_known_args(argv)
            if strays and strays[0].startswith("-"):
                raise unknown("option", strays[0].partition("=")[0], self._option_string_actions)
            if strays:
                self.error(f"unexpected argument {strays[0]!r}")
            for plugin in arguments.plugin:
                import_code(plugin)
            return command(arguments) or 0
        except UserError as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt as stop:
            return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
