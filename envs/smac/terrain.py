"""The grid of cells that a battle is fought on, and the shortest ways across it."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from marl_zoo.envs.errors import UserError, unknown
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.battle import packaged

SYMBOLS = {".": c.GROUND, "^": c.CLIFF, "#": c.WALL}
LONGEST_HOP = 3


def read_terrain(terrain: str) -> NDArray[np.int8]:
    """Cells [x, y] from a built-in terrain's name or from a picture of the playable area."""
    rows = terrain.split()
    if len(rows) == 1:
        built_in = packaged("terrains.yaml")
        if terrain not in built_in:
            raise unknown("terrain", terrain, built_in)
        rows = built_in[terrain].split()
    if [len(row) for row in rows] != [c.PLAYABLE] * c.PLAYABLE or set("".join(rows)) - {*SYMBOLS}:
        raise UserError(
            f"A terrain picture is {c.PLAYABLE} rows of {c.PLAYABLE} cells, each of them "
            '"." (ground), "#" (wall) or "^" (cliff), under `terrain: |`.'
        )
    if not any("." in row for row in rows):
        raise UserError('The terrain has no ground. Mark some cells with ".".')
    playable = np.array([[SYMBOLS[cell] for cell in row] for row in reversed(rows)], np.int8).T
    return np.ascontiguousarray(np.pad(playable, c.BORDER, constant_values=c.BEYOND))


def roughest_nearby(cells: NDArray[np.int8]) -> NDArray[np.int8]:
    """The worst of each cell and its eight neighbours. Most moves need no closer look."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(cells, 1, mode="edge"), (3, 3))
    return np.asarray(windows.max((2, 3)))


@lru_cache(maxsize=8)
def waypoints(terrain: str) -> NDArray[np.int16]:
    """[goal cell, cell]: the cell to walk towards, or NOBODY to head straight for the goal.

    Where the ground is one rectangle every way is straight, and the table is empty.
    """
    cells = read_terrain(terrain)
    blocked = cells != c.GROUND
    x, y = np.nonzero(~blocked)
    if not blocked[x.min() : x.max() + 1, y.min() : y.max() + 1].any():
        return np.zeros((0, 0), np.int16)
    from scipy.sparse.csgraph import dijkstra

    # Two cells see each other if the rectangle that they span holds no obstacle.
    total = np.pad(blocked.cumsum(0).cumsum(1), (1, 0))
    west, east = np.minimum.outer(x, x), np.maximum.outer(x, x) + 1
    south, north = np.minimum.outer(y, y), np.maximum.outer(y, y) + 1
    clear = total[east, north] - total[west, north] - total[east, south] + total[west, south] == 0
    length = np.hypot(east - west - 1, north - south - 1)
    way, hop = dijkstra(length * (clear & (length < LONGEST_HOP)), return_predecessors=True)

    number = x * c.SIZE + y
    straight = clear | (hop < 0) | (hop == np.arange(len(x))[:, None])
    between_ground = np.where(straight, c.NOBODY, number[hop.clip(0)])
    # A goal off the ground stands for the nearest cell on it.
    all_x, all_y = np.divmod(np.arange(c.SIZE**2), c.SIZE)
    gap = np.hypot(np.subtract.outer(all_x, x), np.subtract.outer(all_y, y))
    nearest = gap.argmin(1)
    table = between_ground[nearest]
    for cliff in np.flatnonzero(cells == c.CLIFF):
        # A colossus that stands on a cliff is approached from whichever side is quicker.
        sides = np.flatnonzero(gap[cliff] == gap[cliff].min())
        table[cliff] = between_ground[sides[way[sides].argmin(0)], np.arange(len(x))]
    return np.ascontiguousarray(table[:, nearest], np.int16)
