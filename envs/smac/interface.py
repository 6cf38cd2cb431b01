"""What the simulator and the real game have in common, so that one policy runs on either."""

from typing import NamedTuple

from torch import Tensor

from marl_zoo.envs.base import EnvConfig
from marl_zoo.envs.spec import EntityGroup, EnvSpec

NO_OP, STOP, NORTH, SOUTH, EAST, WEST, FIRST_TARGET = range(7)
MOVES = 4


class SmacConfig(EnvConfig):
    continuing_episode: bool = False
    """Whether the time limit truncates an episode. By default it terminates it, as in SMAC."""


class Sizes(NamedTuple):
    n_agents: int
    n_enemies: int
    move_width: int
    enemy_width: int
    ally_width: int
    own_width: int
    state_size: int
    n_actions: int
    limit: int


def battle_spec(name: str, sizes: Sizes, *, has_healers: bool, note: str = "") -> EnvSpec:
    enemies = EntityGroup(
        name="enemies",
        start=sizes.move_width,
        count=sizes.n_enemies,
        width=sizes.enemy_width,
        # A healer's targeted actions are aimed at its allies.
        first_action=None if has_healers else FIRST_TARGET,
    )
    allies = EntityGroup(
        name="allies",
        start=enemies.start + enemies.count * enemies.width,
        count=sizes.n_agents - 1,
        width=sizes.ally_width,
    )
    return EnvSpec(
        name=name,
        agents=tuple(f"agent_{index}" for index in range(sizes.n_agents)),
        obs_sizes=(allies.start + allies.count * allies.width + sizes.own_width,) * sizes.n_agents,
        state_size=sizes.state_size,
        action_kind="discrete",
        action_sizes=(sizes.n_actions,) * sizes.n_agents,
        horizon=sizes.limit,
        has_masks=True,
        entities=(enemies, allies),
        note=note,
    )


def battle_metrics(won: Tensor, dead_allies: Tensor, dead_enemies: Tensor) -> dict[str, Tensor]:
    return {
        "win_rate": won.float(),
        "dead_allies": dead_allies.float(),
        "dead_enemies": dead_enemies.float(),
    }
