"""Files that are safely named and locked, whole or absent, and that hold data but never code."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from filelock import BaseFileLock, Timeout
from torch import Tensor

from marl_zoo.envs.errors import UserError

FORMAT = 1
"""The version of run folders and policy files."""

_HEADER_KEY = "marl_zoo"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` only once all of `content` is on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
            _sync_folder(path.parent)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, before the files that it supersedes are deleted."""
    # Windows and some network file systems cannot, and the file itself is already safe.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_format(version: object, source: Path) -> None:
    if not isinstance(version, int):
        raise UserError(f"{source} was not written by marl_zoo: it has no format version.")
    if version > FORMAT:
        raise UserError(
            f"{source} has format {version}, newer than this marl_zoo reads ({FORMAT}). "
            "Upgrade marl_zoo."
        )


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    # safetensors refuses tensors that share memory, as views and tied weights do.
    copies = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    if len({value.untyped_storage().data_ptr() for value in copies.values()}) < len(copies):
        copies = {name: value.clone() for name, value in copies.items()}
    metadata = {_HEADER_KEY: json.dumps({"format": FORMAT, **header})}
    write_atomically(path, safetensors.torch.save(copies, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors, on the CPU, and the header."""
    if not path.is_file():
        raise UserError(f"{path} does not exist.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = dict(json.loads((file.metadata() or {}).get(_HEADER_KEY, "{}")))
            check_format(header.pop("format", None), path)
            # Copied out of the file's memory map, since the file may be replaced.
            return {name: file.get_tensor(name).clone() for name in file.offset_keys()}, header
    except (safetensors.SafetensorError, json.JSONDecodeError, TypeError) as error:
        raise UserError(f"{path} is truncated or damaged ({error}).") from None


def slug(name: str) -> str:
    """A name that is safe in any file system, and in a LaTeX \\includegraphics."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[-60:] or "unnamed"


def acquire(lock: BaseFileLock, folder: Path, if_busy: str) -> None:
    """Take a lock that does not block. It ends with this process, if it is not released."""
    try:
        lock.acquire()
    except Timeout:
        raise UserError(if_busy) from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None
