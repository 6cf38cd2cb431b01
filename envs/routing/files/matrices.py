"""What the readers of traffic have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing import limits
from marl_zoo.envs.routing.files.names import RouterNames
from marl_zoo.envs.routing.topology import Pair


class TrafficTable(NamedTuple):
    """Matrices in time order, without their diagonals. A pair that is not listed is zero."""

    path: Path
    pairs: Sequence[Pair]
    values: NDArray[np.floating]  # [rows, pairs]
    times: tuple[str, ...] | None = None


def check_shape(path: Path, rows: int, pairs: int) -> None:
    if rows > limits.MAX_ROWS or rows * pairs > limits.MAX_TRAFFIC_VALUES:
        raise UserError(
            f"{path}: {rows:,} matrices of {pairs:,} pairs; the limits are {limits.MAX_ROWS:,} "
            f"matrices and {limits.MAX_TRAFFIC_VALUES:,} values. Use a shorter period."
        )


def matrix_columns(
    where: str, size: int, names: RouterNames, order: Sequence[str]
) -> dict[Pair, int]:
    """Where each pair lies in a flat, source-major matrix of `size` values."""
    count = len(order or names.routers)
    if size != count**2:
        raise UserError(
            f"{where}: a matrix has {size:,} values, but {count} routers need "
            f"{count}×{count} = {count**2:,}. Check that it belongs to this topology."
        )
    if not order:
        raise UserError(
            f"{where}: the matrices name no routers, and the edge list does not show their order. "
            f"Set router_order={','.join(names.routers[:3])},... to the order of their rows."
        )
    return {
        (a, b): i * count + j for i, a in enumerate(order) for j, b in enumerate(order) if a != b
    }


def bad_demand(where: str, pair: Pair, value: object) -> UserError:
    return UserError(
        f"{where}: the demand {'>'.join(pair)} is {str(value) or 'missing':.40}. "
        f"Give a number from 0 to {limits.LARGEST_NUMBER:g}."
    )
