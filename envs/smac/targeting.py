"""The game's automatic targeting, which is all the intelligence that enemies have."""

import math

from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.columns import Field, inlined
from marl_zoo.envs.smac.combat import squared_distance

LOOPS_PER_SCAN = 4
THREAT_MEMORY = 16  # loops for which a shot marks an agent as its victim's attacker
HELP_RADIUS = 4.0
CHASE_RANGE = 10.0
CLOSING_SPEED = 0.375  # per loop: two of the fastest units, head on


@inlined
def choose_victim(field: Field, i: int, now: int) -> None:
    """Prefer agents in range, then its own attackers, then its current target, then the closest.

    It notices the agents within scan range, and any that attack it or a friend beside it.
    """
    unit, stats = field.units[i], field.stats[i]
    best, best_rank, nearest = c.NOBODY, c.NEVER, c.NEVER
    for j in range(field.n_allies):
        agent = field.units[j]
        if agent[c.HEALTH] <= 0 or field.pairs[i, j, c.EFFECT] == 0:
            continue
        beyond_reach = math.sqrt(squared_distance(field.units, i, j)) - field.pairs[i, j, c.REACH]
        gap = beyond_reach + stats[c.RANGE]
        nearest = min(nearest, gap)
        current, in_range = unit[c.TARGET] == j, beyond_reach <= 0
        firing = now - agent[c.FIRED_AT] <= THREAT_MEMORY
        noticed = (gap <= stats[c.SCAN_RANGE]) | (current & (gap <= CHASE_RANGE))
        if firing and not noticed:
            noticed = squared_distance(field.units, i, int(agent[c.VICTIM])) <= HELP_RADIUS**2
        attacker = firing & (agent[c.VICTIM] == i)
        rank = gap - 400.0 * in_range - 200.0 * attacker - 100.0 * (current & in_range)
        if noticed & (rank < best_rank):
            best, best_rank = j, rank
    unit[c.TARGET] = best
    wait = float(LOOPS_PER_SCAN)
    if best == c.NOBODY:
        wait = min(wait, (nearest - stats[c.SCAN_RANGE]) / CLOSING_SPEED)
    unit[c.SCAN_AT] = now + wait


@inlined
def choose_patient(field: Field, i: int, now: int) -> None:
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
    unit[c.TARGET], unit[c.SCAN_AT] = best, now + LOOPS_PER_SCAN
