"""What the battle kernel's arrays hold. Times are game loops, and rates are per loop."""

from typing import Any, NamedTuple

LOOPS_PER_SECOND = 16
LOOPS_PER_STEP = 8
NEVER = 1e9
NOBODY = -1

SIZE, BORDER, PLAYABLE = 32, 2, 28
GROUND, CLIFF, WALL, BEYOND = range(4)

# units[battle, unit]: allies first, then enemies.
UNIT_COLUMNS = 29
(
    X,
    Y,
    HEALTH,
    FIRM,  # 1 while it stands and fights, when friends cannot push it
    TARGET,
    HAS_GOAL,
    GOAL_X,
    GOAL_Y,
    READY_AT,  # when the weapon has cooled down
    BUSY_UNTIL,  # when the attack in progress releases its last blow
    IMPACT_AT,  # when the next blow lands
    SCAN_AT,  # when an enemy next looks for a better target
    STRIDE_X,
    STRIDE_Y,
    FACING_X,  # with FACING_Y, a vector of any length
    FACING_Y,
    AIMED_AT,  # when it has turned to face its target
    PACE,
    SIDE,  # 1 or -1: the way round the bodies in its path
    BLOCKED_AT,
    VICTIM,  # whom it last attacked
    FIRED_AT,
    BLOWS_LEFT,
    SHIELD,
    ENERGY,
    HURT_AT,
    WORTH,  # the reward still to be had from an enemy, as of the last step
    LOWEST_WORTH,
    LAST_ACTION,
) = range(UNIT_COLUMNS)

# stats[unit]
STAT_COLUMNS = 26
(
    SPEED,
    ACCELERATION,
    RADIUS,
    CROSSES,  # the roughest kind of cell that it can enter
    MAX_HEALTH,
    MAX_SHIELD,
    ARMOUR,
    REGENERATION,
    COOLDOWN,
    WIND_UP,
    BLOWS,
    BLOW_GAP,
    DELAY,
    FLIGHT_TIME,  # per unit of distance
    SPLASH,
    SWEEP,
    EXPLODES,
    SCAN_RANGE,
    HEAL_RATE,
    HEAL_COST,
    MAX_ENERGY,
    RECHARGE,
    COOLDOWN_SCALE,
    TYPE_BIT,
    GROUP_START,  # the first of the enemies that swap numbers with it between episodes
    RANGE,
) = range(STAT_COLUMNS)

# pairs[unit, other]; distances are between centres.
PAIR_COLUMNS = 4
(
    CONTACT,  # how close the two can stand; 0 if they pass through each other
    NEARBY_SQUARED,  # within this, they may touch before neighbours are next listed
    REACH,
    EFFECT,  # damage per blow, or 1 for a possible patient; 0 for an impossible target
) = range(PAIR_COLUMNS)

# rules
RULE_COLUMNS = 8
(
    LIMIT,
    LIMIT_TRUNCATES,
    REWARD_SCALE,
    ALLY_SHIELDS,
    ENEMY_SHIELDS,
    TYPE_BITS,
    SPREAD_X,
    SPREAD_Y,
) = range(RULE_COLUMNS)


class Arrays(NamedTuple):
    """All that a launch reads and writes, for B battles of U units, N of them agents."""

    start: Any  # [U, UNIT_COLUMNS]
    stats: Any  # [U, STAT_COLUMNS]
    pairs: Any  # [U, U, PAIR_COLUMNS]
    rules: Any  # [RULE_COLUMNS]
    cells: Any  # [2, SIZE, SIZE]: each cell's kind, and the roughest kind around it
    waypoints: Any  # [SIZE², SIZE²]
    unmasked: Any  # [1]: whether orders that the mask forbids are carried out
    units: Any  # [B, U, UNIT_COLUMNS]
    neighbours: Any  # [B, U, U] scratch: a count, then that many units
    touching: Any  # [B, U] scratch
    shaped_reward: Any  # [B, N]
    won: Any  # [B]
    # The fields of every KernelEnv.
    key: Any
    starting: Any
    steps: Any
    action: Any
    obs: Any
    state: Any
    action_mask: Any
    alive: Any
    reward: Any
    terminated: Any
    truncated: Any


class Field(NamedTuple):
    """One battle's part of the arrays."""

    units: Any
    neighbours: Any
    touching: Any
    stats: Any
    pairs: Any
    cells: Any
    waypoints: Any
    n_allies: int
    key: int
