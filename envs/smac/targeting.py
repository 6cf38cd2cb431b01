"""The game's automatic targeting, which is all the intelligence that enemies have."""

import math

from marl_zoo.envs.kernels import jitable
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.columns import Field
from marl_zoo.envs.smac.combat import HELP_RADIUS, squared_distance, take_aim

LOOPS_PER_SCAN = 8
ALARM_LOOPS = 16  # how long a shot draws the attention of its victim's friends


@jitable
def choose_victim(field: Field, i: int, now: int) -> None:
    """Prefer agents in range, then its own attackers, then its current target, then the closest.

    It notices the agents within scan range, and any that attack it or a friend beside it.
    SMAC turns the fog of war off, so it never loses sight of its target.
    """
    unit, stats = field.units[i], field.stats[i]
    best, best_rank = c.NOBODY, c.NEVER
    for j in range(field.n_allies):
        agent = field.units[j]
        if agent[c.HEALTH] <= 0 or field.pairs[i, j, c.EFFECT] == 0:
            continue
        beyond_reach = math.sqrt(squared_distance(field.units, i, j)) - field.pairs[i, j, c.REACH]
        gap = beyond_reach + stats[c.RANGE]
        current, in_range = unit[c.TARGET] == j, beyond_reach <= 0
        noticed = current | (gap <= stats[c.SCAN_RANGE])
        if not noticed and now - agent[c.FIRED_AT] <= ALARM_LOOPS:
            noticed = squared_distance(field.units, i, int(agent[c.VICTIM])) <= HELP_RADIUS**2
        attacker = agent[c.TARGET] == i
        rank = gap - 400.0 * in_range - 200.0 * attacker - 100.0 * current
        if noticed & (rank < best_rank):
            best, best_rank = j, rank
    take_aim(field.units, i, best, now)


@jitable
def choose_patient(field: Field, i: int) -> None:
    """Finish healing one friend, then take the worst wounded within scan range."""
    unit = field.units[i]
    best, best_rank = c.NOBODY, c.NEVER
    for j in range(field.n_allies, len(field.units)):
        health = field.units[j, c.HEALTH] / field.stats[j, c.MAX_HEALTH]
        if 0 < health < 1 and field.pairs[i, j, c.EFFECT] > 0:
            distance = math.sqrt(squared_distance(field.units, i, j))
            gap = distance - field.stats[i, c.RADIUS] - field.stats[j, c.RADIUS]
            rank = -1.0 if unit[c.TARGET] == j else health + 1e-6 * distance
            if gap <= field.stats[i, c.SCAN_RANGE] and rank < best_rank:
                best, best_rank = j, rank
    unit[c.TARGET] = best
