"""Predator-prey, mpe2's `simple_tag`: the predators are the team, and the prey follows a rule."""

import math
from typing import Any

from pydantic import Field
from torch import Tensor

from marl_zoo.envs.base import TimeStep
from marl_zoo.envs.kernels import jitable
from marl_zoo.envs.mpe import physics
from marl_zoo.envs.mpe.world import MAX_PARTICLES, ParticleConfig, ParticleWorld
from marl_zoo.envs.spec import EntityGroup, EnvSpec

PREDATOR_RADIUS, PREDATOR_ACCELERATION, PREDATOR_SPEED = 0.075, 3.0, 1.0
PREY_RADIUS, PREY_ACCELERATION, PREY_SPEED = 0.05, 4.0, 1.3
OBSTACLE_RADIUS, OBSTACLE_EXTENT = 0.2, 0.9
CATCH_REWARD = 10.0
DISTANCE_PENALTY = 0.1

FEAR_OF_EDGES = 1.0
FEAR_OF_OBSTACLES = 50.0
FEAR_OF_LEAVING = 1e6
OBSTACLE_BERTH = 0.3
BOUND = 0.9
"""Where mpe2 starts to punish the prey for straying."""


@jitable
def _resting_place(world: int, arrays: Any, i: int) -> tuple[float, float]:
    return (
        arrays.position[world, i, 0] + physics.COASTING * arrays.velocity[world, i, 0],
        arrays.position[world, i, 1] + physics.COASTING * arrays.velocity[world, i, 1],
    )


@jitable
def _danger(world: int, arrays: Any, x: float, y: float) -> float:
    prey = arrays.obs.shape[1]
    danger = FEAR_OF_EDGES * (x * x + y * y)
    danger += FEAR_OF_LEAVING * (max(abs(x) - BOUND, 0.0) + max(abs(y) - BOUND, 0.0))
    for predator in range(prey):
        other_x, other_y = _resting_place(world, arrays, predator)
        danger += 1 / (math.sqrt((x - other_x) ** 2 + (y - other_y) ** 2) + PREY_RADIUS)
    way_x, way_y = x - arrays.position[world, prey, 0], y - arrays.position[world, prey, 1]
    for obstacle in range(prey + 1, arrays.position.shape[1]):
        other_x, other_y = physics.offset(arrays.position, world, prey, obstacle)
        # The closest approach on the second half of the way; the first is too late to change.
        along = (other_x * way_x + other_y * way_y) / (way_x**2 + way_y**2 + 1e-12)
        along = min(max(along, 0.5), 1.0)
        distance = math.sqrt((along * way_x - other_x) ** 2 + (along * way_y - other_y) ** 2)
        danger += FEAR_OF_OBSTACLES * max(OBSTACLE_BERTH - distance, 0.0)
    return danger


@jitable
def prey_move(world: int, arrays: Any) -> int:
    """The one of the five moves after which the prey would coast to the safest place."""
    x, y = _resting_place(world, arrays, arrays.obs.shape[1])
    stride = physics.COASTING * PREY_ACCELERATION * physics.TIME_STEP
    safest, least = 0, math.inf
    for move in range(physics.N_MOVES):
        towards_x, towards_y = physics.direction(move)
        danger = _danger(world, arrays, x + stride * towards_x, y + stride * towards_y)
        if danger < least:
            safest, least = move, danger
    return safest


@jitable
def observe(world: int, arrays: Any) -> None:
    physics.observe_particles(world, arrays)
    _, prey, obs_size = arrays.obs.shape
    column = 4 * (prey + 1)
    for predator in range(prey):
        arrays.obs[world, predator, obs_size - 2] = arrays.velocity[world, prey, 0]
        arrays.obs[world, predator, obs_size - 1] = arrays.velocity[world, prey, 1]
        x, y = physics.offset(arrays.position, world, predator, prey)
        arrays.state[world, column] = x
        arrays.state[world, column + 1] = y
        arrays.state[world, column + 2] = math.sqrt(x * x + y * y)
        column += 3
    for obstacle in range(prey + 1, arrays.position.shape[1]):
        arrays.state[world, column] = arrays.position[world, obstacle, 0]
        arrays.state[world, column + 1] = arrays.position[world, obstacle, 1]
        column += 2


@jitable
def start(world: int, arrays: Any) -> None:
    physics.scatter(world, arrays, OBSTACLE_EXTENT)
    observe(world, arrays)


@jitable
def advance(world: int, arrays: Any) -> None:
    prey = arrays.obs.shape[1]
    physics.apply_actions(world, arrays, PREDATOR_ACCELERATION)
    x, y = physics.direction(prey_move(world, arrays))
    arrays.force[world, prey, 0] = PREY_ACCELERATION * x
    arrays.force[world, prey, 1] = PREY_ACCELERATION * y
    physics.add_contact_forces(world, arrays)
    for i in range(prey + 1):
        physics.integrate(world, arrays, i, PREY_SPEED if i == prey else PREDATOR_SPEED)
    catches = 0
    for predator in range(prey):
        catches += int(physics.touching(world, arrays, predator, prey))
    for predator in range(prey):
        arrays.reward[world, predator] = CATCH_REWARD * catches
    arrays.contacts[world] += catches
    arrays.truncated[world] = arrays.steps[world] >= arrays.horizon[0]
    observe(world, arrays)


class PredatorPreyConfig(ParticleConfig):
    n_obstacles: int = Field(2, ge=0, le=MAX_PARTICLES)


class PredatorPrey(ParticleWorld):
    Config = PredatorPreyConfig

    def __init__(self, name: str, config: PredatorPreyConfig, **batch: Any) -> None:
        super().__init__(name, config, **batch)
        n, obstacles = config.n_agents, config.n_obstacles
        prey_column = 4 + 2 * obstacles + 2 * (n - 1)
        self.spec = EnvSpec(
            name=name,
            agents=tuple(f"adversary_{i}" for i in range(n)),
            obs_sizes=(prey_column + 4,) * n,
            state_size=4 * (n + 1) + 3 * n + 2 * obstacles,
            horizon=config.horizon,
            entities=(
                EntityGroup(name="obstacles", start=4, count=obstacles, width=2),
                EntityGroup(name="teammates", start=4 + 2 * obstacles, count=n - 1, width=2),
                EntityGroup(name="prey", start=prey_column, count=1, width=4),
            ),
            **config.action_spec(),
        )
        self.looks = [
            *[(PREDATOR_RADIUS, "#d55e00")] * n,
            (PREY_RADIUS, "#009e73"),
            *[(OBSTACLE_RADIUS, "#707070")] * obstacles,
        ]
        self.bind(self.particles(n + 1, len(self.looks)), start, advance)

    def time_step(self) -> TimeStep:
        now = super().time_step()
        return now._replace(shaped_reward=now.reward.clone())

    def step(self, action: Tensor) -> TimeStep:
        """Catches are rare at first, so the shaped reward adds mpe2's optional distance term."""
        running = self.fresh(~self.tensors.truncated).unsqueeze(-1)
        now = super().step(action)
        n = self.spec.n_agents
        distance = now.state[:, 4 * (n + 1) + 2 : 7 * n + 4 : 3].sum(-1, keepdim=True)
        return now._replace(shaped_reward=now.reward - DISTANCE_PENALTY * distance * running)

    def episode_metrics(self) -> dict[str, Tensor]:
        return {"catches": self.fresh(self.tensors.contacts)}
