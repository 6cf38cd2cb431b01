"""Attacks, damage, healing and regeneration."""

import math
from typing import Any

from marl_zoo.envs.kernels import jitable
from marl_zoo.envs.randomness import uniform
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.columns import Field

MIN_DAMAGE = 0.5
HELP_RADIUS = 4.0  # an enemy that is attacked alerts its friends this near
COS_80, COS_142 = 0.17, -0.79
SHIELD_DELAY = 10 * c.LOOPS_PER_SECOND
SHIELD_RATE = 2 / c.LOOPS_PER_SECOND


@jitable
def squared_distance(units: Any, i: int, j: int) -> Any:
    dx, dy = units[j, c.X] - units[i, c.X], units[j, c.Y] - units[i, c.Y]
    return dx * dx + dy * dy


@jitable
def take_aim(units: Any, i: int, target: int, now: int) -> None:
    """Turn to a new target, which takes one to three loops, as in recorded games."""
    unit = units[i]
    if target not in (c.NOBODY, int(unit[c.TARGET])):
        dx, dy = units[target, c.X] - unit[c.X], units[target, c.Y] - unit[c.Y]
        along = dx * unit[c.FACING_X] + dy * unit[c.FACING_Y]
        lengths = math.sqrt((dx * dx + dy * dy) * (unit[c.FACING_X] ** 2 + unit[c.FACING_Y] ** 2))
        unit[c.AIMED_AT] = now + 1 + (along < COS_80 * lengths) + (along < COS_142 * lengths)
        unit[c.FACING_X], unit[c.FACING_Y] = dx, dy
    unit[c.TARGET] = target


@jitable
def attack(field: Field, i: int, target: int, now: int) -> None:
    """Start an attack, if the weapon is ready. Its blows land later, or in this same loop."""
    unit, stats = field.units[i], field.stats[i]
    if now < max(unit[c.READY_AT], unit[c.AIMED_AT]) or unit[c.IMPACT_AT] < c.NEVER:
        return
    if target >= field.n_allies and field.units[target, c.TARGET] == c.NOBODY:
        for friend in range(field.n_allies, len(field.units)):
            if squared_distance(field.units, target, friend) <= HELP_RADIUS**2:
                field.units[friend, c.SCAN_AT] = now
    # Sustained fire keeps the fraction of a loop that the last cooldown left over.
    start = unit[c.READY_AT] if now - unit[c.READY_AT] < 1 else float(now)
    unit[c.READY_AT] = start + stats[c.COOLDOWN] + 3 * uniform(field.key, now, i) - 1
    flight = stats[c.FLIGHT_TIME] * math.sqrt(squared_distance(field.units, i, target))
    unit[c.IMPACT_AT] = now + stats[c.WIND_UP] + stats[c.DELAY] + flight
    unit[c.BUSY_UNTIL] = now + stats[c.WIND_UP] + (stats[c.BLOWS] - 1) * stats[c.BLOW_GAP]
    unit[c.VICTIM], unit[c.FIRED_AT], unit[c.BLOWS_LEFT] = target, now, stats[c.BLOWS]


@jitable
def interrupt(unit: Any, stats: Any, now: int) -> None:
    """Call off the blows not yet released. An attack that released none costs no cooldown."""
    if now <= unit[c.BUSY_UNTIL]:
        if now <= unit[c.FIRED_AT] + stats[c.WIND_UP]:
            unit[c.READY_AT] = now
        unit[c.BUSY_UNTIL], unit[c.IMPACT_AT] = -c.NEVER, c.NEVER


@jitable
def hurt(unit: Any, stats: Any, damage: float, now: int) -> None:
    """Shields absorb a blow first, and armour lessens what is left of it."""
    absorbed = min(unit[c.SHIELD], damage)
    unit[c.SHIELD] -= absorbed
    unit[c.HURT_AT] = now
    if damage > absorbed:
        unit[c.HEALTH] -= max(damage - absorbed - stats[c.ARMOUR], MIN_DAMAGE)
    if unit[c.HEALTH] <= 0:
        unit[c.HEALTH] = 0.0
        interrupt(unit, stats, now + 1)
        if stats[c.EXPLODES] > 0:
            unit[c.IMPACT_AT], unit[c.BLOWS_LEFT] = now, 1.0


@jitable
def in_splash(field: Field, i: int, centre: int, j: int) -> Any:
    """Whether j touches the splash round `centre`, which a sweep draws out across the shot."""
    units, stats = field.units, field.stats[i]
    dx, dy = units[j, c.X] - units[centre, c.X], units[j, c.Y] - units[centre, c.Y]
    if stats[c.SWEEP] > 0:
        length = math.sqrt(squared_distance(units, i, centre)) + 1e-9
        across_x = (units[i, c.Y] - units[centre, c.Y]) / length
        across_y = (units[centre, c.X] - units[i, c.X]) / length
        along = min(max(dx * across_x + dy * across_y, -stats[c.SWEEP]), stats[c.SWEEP])
        dx, dy = dx - along * across_x, dy - along * across_y
    radius = stats[c.SPLASH] + field.stats[j, c.RADIUS]
    return dx * dx + dy * dy <= radius * radius


@jitable
def land_blow(field: Field, i: int, now: int) -> None:
    unit, stats = field.units[i], field.stats[i]
    unit[c.BLOWS_LEFT] -= 1
    unit[c.IMPACT_AT] = now + stats[c.BLOW_GAP] if unit[c.BLOWS_LEFT] > 0 else c.NEVER
    centre = int(unit[c.VICTIM])
    first, last = centre, centre + 1
    if stats[c.EXPLODES] > 0:
        centre = i
        unit[c.HEALTH] = unit[c.SHIELD] = 0.0
    splashes = stats[c.SPLASH] + stats[c.SWEEP] + stats[c.EXPLODES] > 0
    if splashes:
        first, last = 0, len(field.units)
    for j in range(first, last):
        damage = field.pairs[i, j, c.EFFECT]
        exposed = damage > 0 and field.units[j, c.HEALTH] > 0
        if exposed and (not splashes or in_splash(field, i, centre, j)):
            hurt(field.units[j], field.stats[j], damage, now)


@jitable
def heal(field: Field, i: int, patient: int) -> None:
    unit, stats = field.units[i], field.stats[i]
    health = field.units[patient, c.HEALTH]
    affordable = min(stats[c.HEAL_RATE], unit[c.ENERGY] / stats[c.HEAL_COST])
    healed = min(health + affordable, field.stats[patient, c.MAX_HEALTH])
    field.units[patient, c.HEALTH] = healed
    unit[c.ENERGY] = max(0.0, unit[c.ENERGY] - (healed - health) * stats[c.HEAL_COST])


@jitable
def regenerate(unit: Any, stats: Any, now: int) -> None:
    """Add the health, shield and energy that grew back in the step that ends `now`."""
    loops = float(c.LOOPS_PER_STEP)
    calm = min(max(now - unit[c.HURT_AT] - SHIELD_DELAY, 0.0), loops)
    unit[c.SHIELD] = min(unit[c.SHIELD] + calm * SHIELD_RATE, stats[c.MAX_SHIELD])
    unit[c.HEALTH] = min(unit[c.HEALTH] + loops * stats[c.REGENERATION], stats[c.MAX_HEALTH])
    unit[c.ENERGY] = min(unit[c.ENERGY] + loops * stats[c.RECHARGE], stats[c.MAX_ENERGY])
