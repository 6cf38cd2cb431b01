"""SMAC's action masks, observations and state, feature for feature."""

import math
from typing import Any

from marl_zoo.envs.kernels import jitable
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.columns import Field
from marl_zoo.envs.smac.combat import squared_distance
from marl_zoo.envs.smac.interface import EAST, FIRST_TARGET, MOVES, NO_OP, NORTH, SOUTH, STOP, WEST

SIGHT_RANGE = 9.0
ORDER_RANGE = 6.0


@jitable
def compass(action: int) -> tuple[int, int]:
    east, north = int(action == EAST), int(action == NORTH)
    return east - int(action == WEST), north - int(action == SOUTH)


@jitable
def clear(row: Any) -> None:
    for column in range(len(row)):
        row[column] = 0


@jitable
def write_mask(field: Field, i: int, mask: Any) -> None:
    units = field.units
    clear(mask)
    if units[i, c.HEALTH] <= 0:
        mask[NO_OP] = True
        return
    mask[STOP] = True
    for action in range(NORTH, FIRST_TARGET):
        dx, dy = compass(action)
        mask[action] = field.cells[0, int(units[i, c.X]) + dx, int(units[i, c.Y]) + dy] == c.GROUND
    healer = field.stats[i, c.HEAL_RATE] > 0
    first, last = (0, field.n_allies) if healer else (field.n_allies, len(units))
    for j in range(first, last):
        mask[FIRST_TARGET + j - first] = (
            (units[j, c.HEALTH] > 0)
            & (squared_distance(units, i, j) <= ORDER_RANGE**2)
            & (not (healer and field.stats[j, c.HEAL_RATE] > 0))
        )


@jitable
def write_traits(field: Field, j: int, shields: int, row: Any, column: int) -> None:
    """The shield and the type bits, which end every description of a unit."""
    stats = field.stats[j]
    if stats[c.MAX_SHIELD] > 0:
        row[column] = field.units[j, c.SHIELD] / stats[c.MAX_SHIELD]
    if stats[c.TYPE_BIT] != c.NOBODY:
        row[column + shields + int(stats[c.TYPE_BIT])] = 1


@jitable
def write_obs(field: Field, i: int, rules: Any, mask: Any, obs: Any) -> None:
    units, n_allies = field.units, field.n_allies
    clear(obs)
    if units[i, c.HEALTH] <= 0:
        return
    for move in range(MOVES):
        obs[move] = mask[NORTH + move]
    column, n_enemies = MOVES, len(units) - n_allies
    for seen in range(len(units)):
        enemy = seen < n_enemies
        j = seen + n_allies if enemy else seen - n_enemies
        if j == i:
            continue
        shields = int(rules[c.ENEMY_SHIELDS if enemy else c.ALLY_SHIELDS])
        dx, dy = units[j, c.X] - units[i, c.X], units[j, c.Y] - units[i, c.Y]
        squared = dx * dx + dy * dy
        if (squared < SIGHT_RANGE**2) & (units[j, c.HEALTH] > 0):
            obs[column] = mask[FIRST_TARGET + seen] if enemy else True
            obs[column + 1] = math.sqrt(squared) * (1 / SIGHT_RANGE)
            obs[column + 2] = dx * (1 / SIGHT_RANGE)
            obs[column + 3] = dy * (1 / SIGHT_RANGE)
            obs[column + 4] = units[j, c.HEALTH] / field.stats[j, c.MAX_HEALTH]
            write_traits(field, j, shields, obs, column + 5)
        column += 5 + shields + int(rules[c.TYPE_BITS])
    obs[column] = units[i, c.HEALTH] / field.stats[i, c.MAX_HEALTH]
    write_traits(field, i, int(rules[c.ALLY_SHIELDS]), obs, column + 1)


@jitable
def write_state(field: Field, rules: Any, n_actions: int, now: int, state: Any) -> None:
    clear(state)
    column = 0
    for j in range(len(field.units)):
        unit, stats, ally = field.units[j], field.stats[j], int(j < field.n_allies)
        shields = int(rules[c.ALLY_SHIELDS if ally else c.ENEMY_SHIELDS])
        if unit[c.HEALTH] > 0:
            state[column] = unit[c.HEALTH] / stats[c.MAX_HEALTH]
            if ally and stats[c.HEAL_RATE] > 0:
                state[column + 1] = unit[c.ENERGY] / stats[c.MAX_ENERGY]
            elif ally:
                state[column + 1] = max(unit[c.READY_AT] - now, 0.0) / stats[c.COOLDOWN_SCALE]
            state[column + ally + 1] = (unit[c.X] - c.SIZE / 2) * (1 / c.PLAYABLE)
            state[column + ally + 2] = (unit[c.Y] - c.SIZE / 2) * (1 / c.PLAYABLE)
            write_traits(field, j, shields, state, column + ally + 3)
        column += 3 + ally + shields + int(rules[c.TYPE_BITS])
    for i in range(field.n_allies):
        if field.units[i, c.LAST_ACTION] != c.NOBODY:
            state[column + i * n_actions + int(field.units[i, c.LAST_ACTION])] = 1
