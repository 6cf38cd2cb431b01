"""One battle's reset or step, as a scalar function that a CPU loop or a CUDA grid launches."""

from typing import Any

from marl_zoo.envs.kernels import jitable
from marl_zoo.envs.randomness import uniform
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.columns import Arrays, Field
from marl_zoo.envs.smac.combat import (
    attack,
    heal,
    interrupt,
    land_blow,
    regenerate,
    squared_distance,
    take_aim,
)
from marl_zoo.envs.smac.interface import FIRST_TARGET, NO_OP, STOP
from marl_zoo.envs.smac.movement import (
    LOOPS_PER_LISTING,
    LOOPS_PER_PLAN,
    heading,
    list_neighbours,
    plan_stride,
    take_stride,
)
from marl_zoo.envs.smac.observation import compass, write_mask, write_obs, write_state
from marl_zoo.envs.smac.targeting import LOOPS_PER_SCAN, choose_patient, choose_victim

MOVE_DISTANCE = 2.0
KILL_REWARD = 10.0
WIN_REWARD = 200.0


@jitable
def deploy(field: Field, start: Any, rules: Any) -> None:
    """Put everyone at the start. As in the game, like enemies are numbered in a random order."""
    units, count = field.units, len(field.units)
    for i in range(count):
        swap = i
        if i >= field.n_allies:
            first = int(field.stats[i, c.GROUP_START])
            swap = first + int(uniform(field.key, 0, count + i) * (i + 1 - first))
        for column in range(c.UNIT_COLUMNS):
            units[i, column] = units[swap, column]
            units[swap, column] = start[i, column]
    shift = 2 * uniform(field.key, 0, 2 * count) - 1
    for i in range(field.n_allies, count):
        units[i, c.SCAN_AT] = int(LOOPS_PER_SCAN * uniform(field.key, 0, 3 * count + i))
        set_goal(
            units[i],
            units[i, c.GOAL_X] + shift * rules[c.SPREAD_X],
            units[i, c.GOAL_Y] + shift * rules[c.SPREAD_Y],
        )


@jitable
def set_goal(unit: Any, x: float, y: float) -> None:
    unit[c.GOAL_X] = min(max(x, 0.0), c.SIZE - 1.0)
    unit[c.GOAL_Y] = min(max(y, 0.0), c.SIZE - 1.0)


@jitable
def give_order(field: Field, i: int, action: int, now: int) -> None:
    """Replace an agent's order. Like the game, ignore one that the unit cannot carry out."""
    unit, stats = field.units[i], field.stats[i]
    unit[c.LAST_ACTION] = action
    if action == NO_OP:
        return
    target = c.NOBODY
    if action >= FIRST_TARGET:
        target = action - FIRST_TARGET + (0 if stats[c.HEAL_RATE] > 0 else field.n_allies)
        if target >= len(field.units) or field.pairs[i, target, c.EFFECT] == 0:
            return
    if target != unit[c.VICTIM]:
        interrupt(unit, stats, now)
    dx, dy = compass(action)
    take_aim(field.units, i, target, now)
    unit[c.HAS_GOAL] = abs(dx + dy)
    if unit[c.HAS_GOAL] > 0:
        unit[c.FACING_X], unit[c.FACING_Y] = dx, dy
    set_goal(unit, unit[c.X] + MOVE_DISTANCE * dx, unit[c.Y] + MOVE_DISTANCE * dy)


@jitable
def act(field: Field, i: int, now: int) -> None:
    """One loop of a living unit: fight its target if that is in reach, or else walk."""
    units, unit = field.units, field.units[i]
    healer = field.stats[i, c.HEAL_RATE] > 0
    target = int(unit[c.TARGET])
    if target != c.NOBODY and units[target, c.HEALTH] <= 0:
        unit[c.TARGET], unit[c.SCAN_AT] = c.NOBODY, now
        interrupt(unit, field.stats[i], now)
    if now <= unit[c.BUSY_UNTIL]:
        return
    if now >= unit[c.SCAN_AT] and i >= field.n_allies:
        unit[c.SCAN_AT] = now + LOOPS_PER_SCAN
        if healer:
            choose_patient(field, i)
        else:
            choose_victim(field, i, now)
    target = int(unit[c.TARGET])
    goal_x, goal_y = unit[c.GOAL_X], unit[c.GOAL_Y]
    if target != c.NOBODY:
        reach = field.pairs[i, target, c.REACH]
        if squared_distance(units, i, target) <= reach * reach:
            unit[c.FIRM] = 1.0
            unit[c.PACE] = unit[c.STRIDE_X] = unit[c.STRIDE_Y] = 0.0
            if healer:
                heal(field, i, target)
            else:
                attack(field, i, target, now)
            return
        goal_x, goal_y = units[target, c.X], units[target, c.Y]
    if now % LOOPS_PER_PLAN == 0:
        unit[c.FIRM] = field.stats[i, c.SPEED] == 0
        dx = dy = 0.0
        if target != c.NOBODY or unit[c.HAS_GOAL] > 0:
            dx, dy = heading(field, i, goal_x, goal_y)
        plan_stride(field, i, dx, dy, now)
    take_stride(unit, field.stats[i, c.CROSSES], field.cells, now)


@jitable
def play_step(field: Field, start: int) -> None:
    units, count = field.units, len(field.units)
    # Whoever acts first wins a tied exchange, so a coin decides which side that is.
    allies_first = uniform(field.key, start, 2 * count + 1) < 0.5
    for now in range(start, start + c.LOOPS_PER_STEP):
        if now % LOOPS_PER_LISTING == 0:
            list_neighbours(field)
        for turn in range(count):
            i = turn if allies_first else count - 1 - turn
            if units[i, c.HEALTH] > 0:
                act(field, i, now)
            if units[i, c.IMPACT_AT] <= now:
                land_blow(field, i, now)
    for i in range(count):
        if units[i, c.HEALTH] > 0:
            regenerate(units[i], field.stats[i], start + c.LOOPS_PER_STEP)


@jitable
def judge(field: Field) -> tuple[float, float, bool, bool]:
    """SMAC's unscaled reward, the shaped one, whether the battle is over, and whether it is won.

    The shaped reward pays only for taking an enemy lower than it has ever been, so neither
    regrowth nor the damage that undoes it earns anything.
    """
    fall = progress = 0.0
    allies_armed = enemies_armed = False
    for i in range(len(field.units)):
        unit = field.units[i]
        armed = (unit[c.HEALTH] > 0) & (field.stats[i, c.HEAL_RATE] == 0)
        if i < field.n_allies:
            allies_armed |= armed
            continue
        enemies_armed |= armed
        worth = unit[c.HEALTH] + unit[c.SHIELD] + KILL_REWARD if unit[c.HEALTH] > 0 else 0.0
        fall += unit[c.WORTH] - worth
        progress += max(unit[c.LOWEST_WORTH] - worth, 0.0)
        unit[c.WORTH], unit[c.LOWEST_WORTH] = worth, min(worth, unit[c.LOWEST_WORTH])
    won = allies_armed and not enemies_armed
    bonus = WIN_REWARD if won else 0.0
    return abs(fall) + bonus, progress + bonus, not (allies_armed and enemies_armed), won


@jitable
def field_of(battle: int, arrays: Arrays) -> Field:
    return Field(
        arrays.units[battle],
        arrays.neighbours[battle],
        arrays.touching[battle],
        arrays.stats,
        arrays.pairs,
        arrays.cells,
        arrays.waypoints,
        arrays.action.shape[1],
        arrays.key[battle],
    )


@jitable
def report(battle: int, arrays: Arrays) -> None:
    """Write the time step for the units as they now stand."""
    field, rules, masks = field_of(battle, arrays), arrays.rules, arrays.action_mask[battle]
    reward, shaped_reward, over, won = judge(field)
    timed_out = not over and arrays.steps[battle] >= rules[c.LIMIT]
    truncated = timed_out and rules[c.LIMIT_TRUNCATES] > 0
    arrays.terminated[battle] = over or (timed_out and not truncated)
    arrays.truncated[battle], arrays.won[battle] = truncated, won
    for i in range(field.n_allies):
        arrays.reward[battle, i] = reward * rules[c.REWARD_SCALE]
        arrays.shaped_reward[battle, i] = shaped_reward * rules[c.REWARD_SCALE]
        arrays.alive[battle, i] = field.units[i, c.HEALTH] > 0
        write_mask(field, i, masks[i])
        write_obs(field, i, rules, masks[i], arrays.obs[battle, i])
    now = arrays.steps[battle] * c.LOOPS_PER_STEP
    write_state(field, rules, masks.shape[1], now, arrays.state[battle])


@jitable
def start_battle(battle: int, arrays: Arrays) -> None:
    deploy(field_of(battle, arrays), arrays.start, arrays.rules)
    report(battle, arrays)


@jitable
def advance_battle(battle: int, arrays: Arrays) -> None:
    field, masks = field_of(battle, arrays), arrays.action_mask[battle]
    now = (arrays.steps[battle] - 1) * c.LOOPS_PER_STEP
    for i in range(field.n_allies):
        action = arrays.action[battle, i]
        if masks[i, NO_OP]:
            action = NO_OP
        elif not (0 <= action < masks.shape[1] and (masks[i, action] or arrays.unmasked[0])):
            action = STOP
        give_order(field, i, action, now)
    play_step(field, now)
    report(battle, arrays)
