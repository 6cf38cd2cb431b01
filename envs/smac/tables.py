"""Turns a battle's description into the constant tables that the kernel reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.battle import Battle, Group, UnitType
from marl_zoo.envs.smac.kernel import KILL_REWARD, WIN_REWARD
from marl_zoo.envs.smac.movement import LOOPS_PER_LISTING, WALL_CLEARANCE
from marl_zoo.envs.smac.terrain import read_terrain, roughest_nearby, waypoints

Table = NDArray[np.float64]

SQUEEZE = 1 / 16  # friends stand closer than their radii suggest: marines at 0.6875, not 0.75
MIN_SCAN_RANGE = 5.0
SCAN_MARGIN = 0.5
HEAL_SCAN_MARGIN = 2.0
FULL_RETURN = 20.0
CROSSES = {"walk": c.GROUND, "stride": c.CLIFF, "fly": c.WALL}


class Soldier(NamedTuple):
    name: str
    kind: UnitType
    ally: bool
    x: float
    y: float


def contact(one: UnitType, other: UnitType, friends: bool) -> float:
    if one.movement != other.movement or (one.movement == "fly" and not friends):
        return 0.0
    return one.radius + other.radius - SQUEEZE * friends


def _place(group: Group, kind: UnitType, ally: bool, cells: Table, placed: list[Soldier]) -> None:
    """Add a group on the free points of a square lattice, from its centre outwards."""
    pitch = contact(kind, kind, friends=True)
    span = np.arange(-int(c.PLAYABLE / pitch), int(c.PLAYABLE / pitch) + 1)
    east, north = (axis.ravel() for axis in np.meshgrid(span, span))
    order = np.lexsort((np.arctan2(east, -north) % (2 * np.pi), east**2 + north**2))
    x, y = group.at[0] + pitch * east[order], group.at[1] + pitch * north[order]
    if cells[int(x[0]), int(y[0])] > CROSSES[kind.movement]:
        raise UserError(f"The {group.unit} group at {list(group.at)} is in a wall. Move it.")
    free = np.ones(len(x), bool)
    for dx in (-WALL_CLEARANCE, WALL_CLEARANCE):
        for dy in (-WALL_CLEARANCE, WALL_CLEARANCE):
            corner = np.clip([x + dx, y + dy], 0, c.SIZE - 1).astype(int)
            free &= cells[corner[0], corner[1]] <= CROSSES[kind.movement]
    for other in placed:
        room = contact(kind, other.kind, other.ally == ally)
        free &= np.hypot(x - other.x, y - other.y) >= room - 1e-9
    if free.sum() < group.count:
        raise UserError(f"The terrain has no room for {group.count} of {group.unit}. Use fewer.")
    sites = np.flatnonzero(free)[: group.count]
    placed += [Soldier(group.unit, kind, ally, x[site], y[site]) for site in sites]


def line_up(battle: Battle) -> list[Soldier]:
    """Everyone at the start: agents in SMAC's order (type, x, y), then enemies by type."""
    cells = read_terrain(battle.terrain).astype(float)
    placed: list[Soldier] = []
    for ally, team in ((True, battle.allies), (False, battle.enemies)):
        for group in team:
            _place(group, battle.unit_type(group.unit), ally, cells, placed)
    return sorted(placed, key=lambda each: (not each.ally, each.name, each.x, each.y))


def _start(battle: Battle, soldiers: list[Soldier], stats: Table) -> Table:
    start = np.zeros((len(soldiers), c.UNIT_COLUMNS))
    start[:, [c.X, c.Y]] = start[:, [c.GOAL_X, c.GOAL_Y]] = [(s.x, s.y) for s in soldiers]
    start[:, c.HEALTH], start[:, c.SHIELD] = stats[:, c.MAX_HEALTH], stats[:, c.MAX_SHIELD]
    start[:, c.ENERGY] = [s.kind.healing.energy if s.kind.healing else 0 for s in soldiers]
    worth = start[:, c.HEALTH] + start[:, c.SHIELD] + KILL_REWARD
    start[:, c.WORTH] = start[:, c.LOWEST_WORTH] = worth
    start[:, [c.TARGET, c.VICTIM, c.LAST_ACTION]] = c.NOBODY
    start[:, [c.BUSY_UNTIL, c.BLOCKED_AT, c.FIRED_AT, c.HURT_AT]] = -c.NEVER
    start[:, c.IMPACT_AT] = c.NEVER
    enemies = np.flatnonzero([not s.ally for s in soldiers])
    start[enemies, c.HAS_GOAL] = 1
    if battle.attack_move:
        # The group marches in formation, and is one loop under way when first seen.
        place = start[enemies, c.X : c.Y + 1]
        march = battle.attack_move - place.mean(0)
        start[enemies, c.GOAL_X : c.GOAL_Y + 1] = place + march
        stride = np.minimum(stats[enemies, c.SPEED], stats[enemies, c.ACCELERATION])
        start[enemies, c.X : c.Y + 1] += np.outer(stride, march / max(np.hypot(*march), 1))
    return start


def _stats(battle: Battle, soldier: Soldier, soldiers: list[Soldier]) -> Table:
    kind, second = soldier.kind, c.LOOPS_PER_SECOND
    bits = battle.type_bits if soldier.ally else battle.enemy_types or battle.type_bits
    values = {
        c.SPEED: kind.speed / second,
        c.ACCELERATION: kind.acceleration / second**2,
        c.RADIUS: kind.radius,
        c.CROSSES: CROSSES[kind.movement],
        c.MAX_HEALTH: kind.health,
        c.MAX_SHIELD: kind.shield,
        c.ARMOUR: kind.armour,
        c.REGENERATION: kind.regeneration / second,
        c.COOLDOWN_SCALE: kind.cooldown_scale,
        c.TYPE_BIT: bits.index(soldier.name) if bits else c.NOBODY,
        c.GROUP_START: [(s.name, s.ally) for s in soldiers].index((soldier.name, soldier.ally)),
    }
    if weapon := kind.weapon:
        scan_range = max(weapon.range, MIN_SCAN_RANGE) + SCAN_MARGIN
        values |= {
            c.RANGE: weapon.range,
            c.SCAN_RANGE: c.NEVER if battle.hunt else scan_range,
            c.COOLDOWN: weapon.cooldown * second,
            c.WIND_UP: int(weapon.wind_up * second),
            c.BLOWS: weapon.blows,
            c.BLOW_GAP: int(weapon.blow_gap * second),
            c.DELAY: int(weapon.delay * second),
            c.FLIGHT_TIME: second / weapon.projectile_speed if weapon.projectile_speed else 0,
            c.SPLASH: weapon.splash,
            c.SWEEP: weapon.sweep,
            c.EXPLODES: weapon.explodes,
        }
    if healing := kind.healing:
        values |= {
            c.RANGE: healing.range,
            c.SCAN_RANGE: healing.range + HEAL_SCAN_MARGIN,
            c.HEAL_RATE: healing.rate / second,
            c.HEAL_COST: healing.energy_cost,
            c.MAX_ENERGY: healing.max_energy,
            c.RECHARGE: healing.recharge / second,
        }
    return np.array([values.get(column, 0) for column in range(c.STAT_COLUMNS)], float)


def _effect(one: UnitType, other: UnitType, friends: bool) -> float:
    if one.weapon is None:
        return friends and other.healing is None and "biological" in other.attributes
    if friends or (other.movement == "fly" and not one.weapon.hits_air):
        return 0
    return one.weapon.damage + sum(one.weapon.bonus.get(each, 0) for each in other.attributes)


def _pairs(soldiers: list[Soldier], stats: Table) -> Table:
    pairs = np.zeros((len(soldiers), len(soldiers), c.PAIR_COLUMNS))
    for column, rule in ((c.CONTACT, contact), (c.EFFECT, _effect)):
        pairs[..., column] = [
            [rule(one.kind, other.kind, one.ally == other.ally) for other in soldiers]
            for one in soldiers
        ]
    radius, speed, touch = stats[:, c.RADIUS], stats[:, c.SPEED], pairs[..., c.CONTACT]
    pairs[..., c.REACH] = np.add.outer(radius + stats[:, c.RANGE], radius)
    nearby = touch + LOOPS_PER_LISTING * np.add.outer(speed, speed)
    pairs[..., c.NEARBY_SQUARED] = np.where(touch > 0, nearby**2, 0)
    return pairs


def build_tables(
    battle: Battle, soldiers: list[Soldier], limit_truncates: bool
) -> dict[str, NDArray[np.generic]]:
    """The constant fields of `Arrays`."""
    stats = np.stack([_stats(battle, soldier, soldiers) for soldier in soldiers])
    start = _start(battle, soldiers, stats)
    ally = np.array([soldier.ally for soldier in soldiers])
    rules = np.zeros(c.RULE_COLUMNS)
    rules[c.LIMIT], rules[c.LIMIT_TRUNCATES] = battle.limit, limit_truncates
    rules[c.REWARD_SCALE] = FULL_RETURN / (start[~ally, c.WORTH].sum() + WIN_REWARD)
    rules[c.ALLY_SHIELDS] = stats[ally, c.MAX_SHIELD].any()
    rules[c.ENEMY_SHIELDS] = stats[~ally, c.MAX_SHIELD].any()
    rules[c.TYPE_BITS] = len(battle.type_bits)
    rules[[c.SPREAD_X, c.SPREAD_Y]] = battle.attack_move_spread
    cells = read_terrain(battle.terrain)
    return {
        "start": start,
        "stats": stats,
        "pairs": _pairs(soldiers, stats),
        "rules": rules,
        "cells": np.stack([cells, roughest_nearby(cells)]),
        "waypoints": waypoints(battle.terrain),
    }
