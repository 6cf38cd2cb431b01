"""Parts looked up by name."""

import pkgutil
from collections.abc import Iterator
from typing import cast

from marl_zoo.envs.errors import UserError, unknown


class Registry[T]:
    """Named parts. One given as "module:attribute" is imported when it is first asked for."""

    def __init__(self, kind: str, parts: dict[str, T | str] | None = None) -> None:
        self.kind = kind
        self._parts = parts or {}

    def register(self, name: str, part: T | str) -> None:
        if name in self._parts:
            raise UserError(f"The {self.kind} {name!r} is already registered. Pick another name.")
        self._parts[name] = part

    def __getitem__(self, name: str) -> T:
        if name not in self._parts:
            raise unknown(self.kind, name, self._parts)
        part = self._parts[name]
        return cast(T, pkgutil.resolve_name(part)) if isinstance(part, str) else part

    def __contains__(self, name: object) -> bool:
        return name in self._parts

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)
