"""Digests of settings, input files and users' code, by which work is recognised."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from marl_zoo.envs.errors import UserError


def digest(data: Any) -> str:
    """Twelve hexadecimal digits for JSON data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]


def read_input(path: Path) -> dict[str, bytes]:
    """A file as {"": content}, or a folder's files by their paths within it."""
    try:
        if not path.is_dir():
            return {"": path.read_bytes()}
        files = [file for file in path.rglob("*") if file.is_file()]
        return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def content_digest(files: Mapping[str, bytes]) -> str:
    return digest({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})


def is_built_in(part: type) -> bool:
    return part.__module__.startswith("marl_zoo.")


def source_file(source: str) -> Path | None:
    """Where a plug-in, or the first half of `module:factory`, is written."""
    if source.endswith(".py"):
        return Path(source).expanduser()
    # A plug-in file's classes claim to be from a module that was never imported.
    file = getattr(sys.modules.get(source), "__file__", None)
    return Path(file) if file and file.endswith(".py") else None


def code_digest(sources: Iterable[str]) -> str:
    """Changes with what these modules and files do, but not with their comments or layout."""
    files = filter(None, map(source_file, sources))
    texts = sorted({ast.unparse(ast.parse(file.read_bytes())) for file in files})
    return digest(texts) if texts else ""
