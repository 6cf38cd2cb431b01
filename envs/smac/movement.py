"""Walking: round terrain, round bodies that stand firm, and through friends that give way."""

import math
from typing import Any

from marl_zoo.envs.kernels import jitable
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.columns import Field

LOOPS_PER_PLAN = 2
LOOPS_PER_LISTING = 4
WALL_CLEARANCE = 0.3125
SIDE_MEMORY = 8  # loops for which a unit keeps to the side that it chose
MAX_TURNS = 4


@jitable
def list_neighbours(field: Field) -> None:
    """Note who could touch whom in the next few loops, so that a stride checks only those."""
    units, neighbours = field.units, field.neighbours
    for i in range(len(units)):
        neighbours[i, 0] = 0
        if units[i, c.HEALTH] <= 0:
            continue
        x, y, count = units[i, c.X], units[i, c.Y], 0
        for j in range(i):
            dx, dy = units[j, c.X] - x, units[j, c.Y] - y
            near = dx * dx + dy * dy < field.pairs[i, j, c.NEARBY_SQUARED]
            # Written always and kept sometimes, which is faster than an unpredictable branch.
            neighbours[i, count + 1] = j
            count += int(near & (units[j, c.HEALTH] > 0))
        neighbours[i, 0] = count
        for slot in range(1, count + 1):
            j = neighbours[i, slot]
            neighbours[j, 0] += 1
            neighbours[j, neighbours[j, 0]] = i


@jitable
def heading(field: Field, i: int, goal_x: float, goal_y: float) -> tuple[float, float]:
    """The offset to the next point on the shortest way to the goal."""
    x, y = field.units[i, c.X], field.units[i, c.Y]
    if len(field.waypoints) > 0 and field.stats[i, c.CROSSES] == c.GROUND:
        cell = field.waypoints[int(goal_x) * c.SIZE + int(goal_y), int(x) * c.SIZE + int(y)]
        if cell != c.NOBODY:
            goal_x, goal_y = cell // c.SIZE + 0.5, cell % c.SIZE + 0.5
    return goal_x - x, goal_y - y


@jitable
def stands_firm(field: Field, i: int, j: int) -> Any:
    """Whether i must go round j: a foe, a friend who is fighting, or one coming the other way."""
    unit, other = field.units[i], field.units[j]
    facing = unit[c.FACING_X] * other[c.FACING_X] + unit[c.FACING_Y] * other[c.FACING_Y]
    foe = (i < field.n_allies) != (j < field.n_allies)
    return foe | (other[c.FIRM] > 0) | (facing * (other[c.PACE] + other[c.HAS_GOAL]) < 0)


@jitable
def list_touching(field: Field, i: int) -> int:
    """Note the living neighbours that the next move could touch, and count them."""
    units, count = field.units, 0
    x, y, move = units[i, c.X], units[i, c.Y], LOOPS_PER_PLAN * field.stats[i, c.SPEED]
    for slot in range(1, field.neighbours[i, 0] + 1):
        j = field.neighbours[i, slot]
        dx, dy, limit = units[j, c.X] - x, units[j, c.Y] - y, field.pairs[i, j, c.CONTACT] + move
        field.touching[count] = j
        count += int((dx * dx + dy * dy < limit * limit) & (units[j, c.HEALTH] > 0))
    return count


@jitable
def jostle(
    field: Field, i: int, touching: int, step_x: float, step_y: float
) -> tuple[float, float]:
    """A move with the pushes of overlapping bodies added. Nobody is pushed from behind."""
    unit = field.units[i]
    push_x = push_y = 0.0
    for slot in range(touching):
        j = field.touching[slot]
        dx, dy = field.units[j, c.X] - unit[c.X], field.units[j, c.Y] - unit[c.Y]
        squared, contact = dx * dx + dy * dy, field.pairs[i, j, c.CONTACT]
        if squared == 0:  # two units on one spot must part in some direction
            dx, squared = 1e-3, 1e-6
        ahead, idle = dx * step_x + dy * step_y > 0, (step_x == 0) & (step_y == 0)
        if (squared < contact * contact * 0.999) & (ahead | idle):
            push = 0.5 * (contact / math.sqrt(squared) - 1)
            # A walker also steps aside, so that it can overtake.
            aside = ahead * (push if dx * step_y - dy * step_x > 0 else -push)
            push_x -= push * dx + aside * dy
            push_y -= push * dy - aside * dx
    return step_x + push_x, step_y + push_y


@jitable
def skirt(
    field: Field, i: int, touching: int, step_x: float, step_y: float, now: int
) -> tuple[float, float]:
    """Turn a move along the tangents of firm bodies, always to one side, until it clears all."""
    unit = field.units[i]
    giving_way = False  # to a friend coming the other way, and then it shoves nobody
    for _ in range(MAX_TURNS):
        turned = False
        for slot in range(touching):
            j = field.touching[slot]
            dx, dy = field.units[j, c.X] - unit[c.X], field.units[j, c.Y] - unit[c.Y]
            after_x, after_y, contact = dx - step_x, dy - step_y, field.pairs[i, j, c.CONTACT]
            if (
                (after_x * after_x + after_y * after_y < contact * contact * 0.999)
                & (dx * step_x + dy * step_y > 1e-9)
                & (giving_way | stands_firm(field, i, j))
                & (unit[c.TARGET] != j)
            ):
                if now - unit[c.BLOCKED_AT] > SIDE_MEMORY:
                    unit[c.SIDE] = 1.0 if dx * step_y - dy * step_x > 0 else -1.0
                unit[c.BLOCKED_AT] = now
                squared = dx * dx + dy * dy
                ahead = math.sqrt(max(squared - contact * contact, 0.0))
                aside = min(contact, math.sqrt(squared)) * unit[c.SIDE]
                scale = math.sqrt(step_x * step_x + step_y * step_y) / squared
                step_x = (dx * ahead - dy * aside) * scale
                step_y = (dy * ahead + dx * aside) * scale
                turned = True
                friend = (i < field.n_allies) == (j < field.n_allies)
                giving_way |= friend & (field.units[j, c.FIRM] == 0)
        if not turned:
            return step_x, step_y
    return 0.0, 0.0


@jitable
def keep_distance(field: Field, i: int, touching: int, step_x: float, step_y: float) -> float:
    """The share of a move that can be made without treading on whoever walks in front.

    Nobody waits for a unit that has stopped, so two can never wait for each other.
    """
    unit, share = field.units[i], 1.0
    for slot in range(touching):
        j = field.touching[slot]
        other = field.units[j]
        dx, dy = other[c.X] - unit[c.X], other[c.Y] - unit[c.Y]
        closing = dx * step_x + dy * step_y
        receding = LOOPS_PER_PLAN * (dx * other[c.STRIDE_X] + dy * other[c.STRIDE_Y])
        if (closing > 1e-9) & (receding > 0):
            squared = dx * dx + dy * dy
            room = squared - field.pairs[i, j, c.CONTACT] * math.sqrt(squared)
            share = min(share, (room + receding) / closing)
    return max(share, 0.0)


@jitable
def off_walls(cells: Any, crosses: float, x: float, y: float) -> tuple[float, float]:
    """The point pushed clear of the cells that cannot be crossed, so that units slide along."""
    column, row = int(x), int(y)
    for around in range(9):
        # Sides come before corners, which would otherwise snag a unit on a straight wall.
        index = (2 * around + 1) % 9
        cell_x, cell_y = column + index // 3 - 1, row + index % 3 - 1
        if cells[0, cell_x, cell_y] > crosses:
            dx = x - min(max(x, cell_x), cell_x + 1.0)
            dy = y - min(max(y, cell_y), cell_y + 1.0)
            squared = dx * dx + dy * dy
            if 0 < squared < WALL_CLEARANCE * WALL_CLEARANCE:
                push = WALL_CLEARANCE / math.sqrt(squared) - 1
                x, y = x + push * dx, y + push * dy
    return x, y


@jitable
def plan_stride(field: Field, i: int, dx: float, dy: float, now: int) -> None:
    """Choose the next loops' stride along (dx, dy). With no offset, only give way to friends."""
    unit, stats = field.units[i], field.stats[i]
    squared, scale, pace = dx * dx + dy * dy, 0.0, 0.0
    if squared > 1e-12:
        pace = min(stats[c.SPEED], unit[c.PACE] + LOOPS_PER_PLAN * stats[c.ACCELERATION])
        scale = min(1.0, LOOPS_PER_PLAN * pace / math.sqrt(squared))
        unit[c.FACING_X], unit[c.FACING_Y] = dx, dy
    unit[c.PACE] = pace
    step_x, step_y, touching = dx * scale, dy * scale, list_touching(field, i)
    if touching > 0:
        step_x, step_y = jostle(field, i, touching, step_x, step_y)
        squared, longest = step_x * step_x + step_y * step_y, LOOPS_PER_PLAN * stats[c.SPEED]
        if squared > longest * longest * 1.000001:  # being pushed is no way to go faster
            scale = longest / math.sqrt(squared)
            step_x, step_y = step_x * scale, step_y * scale
        step_x, step_y = skirt(field, i, touching, step_x, step_y, now)
        scale = keep_distance(field, i, touching, step_x, step_y)
        step_x, step_y = step_x * scale, step_y * scale
    unit[c.STRIDE_X], unit[c.STRIDE_Y] = step_x / LOOPS_PER_PLAN, step_y / LOOPS_PER_PLAN


@jitable
def take_stride(unit: Any, crosses: float, cells: Any, now: int) -> None:
    step_x, step_y = unit[c.STRIDE_X], unit[c.STRIDE_Y]
    x, y = unit[c.X] + step_x, unit[c.Y] + step_y
    if cells[1, int(x), int(y)] > crosses:
        x, y = off_walls(cells, crosses, x, y)
        if cells[0, int(x), int(y)] > crosses:
            return
        headway = (x - unit[c.X]) * step_x + (y - unit[c.Y]) * step_y
        skirting = now - unit[c.BLOCKED_AT] < LOOPS_PER_PLAN
        if skirting and headway < 0.99 * (step_x * step_x + step_y * step_y):
            # No gap between this body and the wall: try the other way round.
            unit[c.SIDE] = -unit[c.SIDE]
            unit[c.STRIDE_X] = unit[c.STRIDE_Y] = 0.0
            return
    unit[c.X], unit[c.Y] = x, y
