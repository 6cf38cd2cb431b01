"""Cooperative navigation, mpe2's `simple_spread`: cover every landmark without colliding."""

import math
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from marl_zoo.envs.kernels import jitable
from marl_zoo.envs.mpe import physics
from marl_zoo.envs.mpe.world import ParticleConfig, ParticleWorld
from marl_zoo.envs.spec import EntityGroup, EnvSpec

ACCELERATION = 5.0
AGENT_RADIUS = 0.15
LANDMARK_RADIUS = 0.05
COVERED_WITHIN = 0.1


@jitable
def observe(world: int, arrays: Any) -> float:
    """Write the observations and the state; return the landmarks' total distance from agents."""
    physics.observe_particles(world, arrays)
    n_agents = arrays.obs.shape[1]
    total = 0.0
    for k in range(n_agents):
        landmark, nearest, least = n_agents + k, 0, math.inf
        for agent in range(n_agents):
            x, y = physics.offset(arrays.position, world, landmark, agent)
            if x * x + y * y < least:
                nearest, least = agent, x * x + y * y
        x, y = physics.offset(arrays.position, world, landmark, nearest)
        column = 4 * n_agents + 5 * k
        arrays.state[world, column] = arrays.position[world, landmark, 0]
        arrays.state[world, column + 1] = arrays.position[world, landmark, 1]
        arrays.state[world, column + 2] = x
        arrays.state[world, column + 3] = y
        arrays.state[world, column + 4] = math.sqrt(least)
        total += math.sqrt(least)
    return total


@jitable
def start(world: int, arrays: Any) -> None:
    physics.scatter(world, arrays, 1.0)
    observe(world, arrays)


@jitable
def advance(world: int, arrays: Any) -> None:
    n_agents, local_ratio = arrays.obs.shape[1], arrays.local_ratio[0]
    physics.apply_actions(world, arrays, ACCELERATION)
    physics.add_contact_forces(world, arrays)
    for agent in range(n_agents):
        physics.integrate(world, arrays, agent, math.inf)
    distance = observe(world, arrays)
    for agent in range(n_agents):
        arrays.reward[world, agent] = -(1 - local_ratio) * distance
        for other in range(agent):
            if physics.touching(world, arrays, agent, other):
                arrays.reward[world, agent] -= local_ratio
                arrays.reward[world, other] -= local_ratio
                arrays.contacts[world] += 1
    arrays.truncated[world] = arrays.steps[world] >= arrays.horizon[0]


class NavigationConfig(ParticleConfig):
    local_ratio: float = Field(0.5, ge=0, le=1)
    """The weight of an agent's own collisions; the rest goes to covering the landmarks."""


class CooperativeNavigation(ParticleWorld):
    Config = NavigationConfig

    def __init__(self, name: str, config: NavigationConfig, **batch: Any) -> None:
        super().__init__(name, config, **batch)
        n = config.n_agents
        self.spec = EnvSpec(
            name=name,
            agents=tuple(f"agent_{i}" for i in range(n)),
            # The last 2(n - 1) columns are mpe2's message channel, which is silent in this task.
            obs_sizes=(6 * n,) * n,
            state_size=9 * n,
            horizon=config.horizon,
            shared_reward=False,
            entities=(
                EntityGroup(name="landmarks", start=4, count=n, width=2),
                EntityGroup(name="teammates", start=4 + 2 * n, count=n - 1, width=2),
            ),
            **config.action_spec(),
        )
        self.looks = [(AGENT_RADIUS, "#0072b2b0")] * n + [(LANDMARK_RADIUS, "#404040")] * n
        self.bind(self.particles(n, n, config.local_ratio), start, advance)

    def episode_metrics(self) -> dict[str, Tensor]:
        distances = self.tensors.state[:, 4 * self.spec.n_agents + 4 :: 5]
        return {
            "collisions": self.fresh(self.tensors.contacts),
            "coverage": self.fresh((distances < COVERED_WITHIN).mean(-1, dtype=torch.float32)),
        }
