"""Reads traffic in any of its formats."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing import limits
from marl_zoo.envs.routing.files.content import (
    check_size,
    kind_of,
)
from marl_zoo.envs.routing.files.matrices import (
    TrafficTable,
    bad_demand,
    check_shape,
    matrix_columns,
)
from marl_zoo.envs.routing.files.names import RouterNames
from marl_zoo.envs.routing.files.sndlib_traffic import matrix_files, read_sndlib
from marl_zoo.envs.routing.files.text_traffic import read_table
from marl_zoo.envs.routing.topology import Topology


def read_traffic(path: Path, topology: Topology, router_order: Sequence[str] = ()) -> TrafficTable:
    """A file is parsed once for as long as its content stays the same."""
    names = RouterNames(topology.routers)
    order = tuple(names.find(name, "router_order") for name in router_order)
    if len(set(order)) < len(order):
        raise UserError("router_order names a router twice. List each once.")
    if not path.exists():
        raise UserError(f"Cannot read {path}: there is no such file or folder.")
    try:
        return _read(path, _fingerprint(path), topology.routers, order or topology.matrix_order)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _fingerprint(path: Path) -> tuple[bytes, ...]:
    files = [file for file in matrix_files(path) if file.is_file()]
    check_size(path, sum(file.stat().st_size for file in files), limits.MAX_TRAFFIC_BYTES)
    return tuple(map(_digest, files))


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@lru_cache(maxsize=2)
def _read(
    path: Path, fingerprint: object, routers: tuple[str, ...], order: tuple[str, ...]
) -> TrafficTable:
    names = RouterNames(routers)
    if path.is_dir() or kind_of(path) == ".xml":
        table = read_sndlib(path, names)
    elif kind_of(path) == ".npy":
        table = _array(path, names, order)
    else:
        table = read_table(path, names, order)
    if not table.values.any():
        raise UserError(f"{path}: there is no traffic between routers; every value is zero.")
    return table._replace(values=table.values.astype(np.float32))


def _array(path: Path, names: RouterNames, order: Sequence[str]) -> TrafficTable:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise UserError(f"{path}: not a whole .npy array of numbers ({error}).") from None
    if array.ndim != 3 or array.shape[1] != array.shape[2] or array.dtype.kind not in "iuf":
        raise UserError(
            f"{path}: expected numbers of shape (T, N, N), not {array.dtype} of {array.shape}."
        )
    size = array.shape[1] ** 2
    columns = matrix_columns(str(path), size, names, order)
    check_shape(path, len(array), len(columns))
    values = np.asarray(array).reshape(-1, size)[:, list(columns.values())].astype(float)
    if not (valid := (values >= 0) & (values <= limits.LARGEST_NUMBER)).all():
        row, column = np.argwhere(~valid)[0]
        raise bad_demand(f"{path}, matrix {row}", list(columns)[column], values[row, column])
    return TrafficTable(path, list(columns), values)
