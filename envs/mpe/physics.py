"""The physics of the multi-agent particle environments (Lowe et al. 2017), as in mpe2.

A world's particles are numbered with the moving ones first. All have unit mass.
"""

import math
from typing import Any, NamedTuple

from torch import Tensor

from marl_zoo.envs.kernels import jitable
from marl_zoo.envs.randomness import uniform

TIME_STEP = 0.1
DAMPING = 0.25
CONTACT_FORCE = 100.0
CONTACT_MARGIN = 1e-3
CONTACT_RANGE = 30 * CONTACT_MARGIN
"""Across a wider gap the soft contact force is below 1e-14, and is skipped."""
COASTING = TIME_STEP / DAMPING
"""A particle that is left alone comes to rest at position + COASTING * velocity."""

STAY, LEFT, RIGHT, DOWN, UP = range(5)
N_MOVES = 5


class Particles(NamedTuple):
    key: Tensor
    starting: Tensor
    steps: Tensor
    action: Tensor
    obs: Tensor
    state: Tensor
    action_mask: Tensor
    alive: Tensor
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    # Contacts are stiff, so single precision would drift away from mpe2 within an episode.
    position: Tensor  # [B, particles, 2] float64
    velocity: Tensor  # [B, moving, 2] float64
    force: Tensor  # [B, moving, 2] float64
    contacts: Tensor  # [B]: the rewarded or punished contacts of this episode
    radius: Tensor  # [solid]: the particles after these are passed through
    horizon: Tensor  # [1]
    local_ratio: Tensor  # [1]


@jitable
def scatter(world: int, arrays: Any, fixed_extent: float) -> None:
    """Place moving particles at rest within ±1, and fixed ones within ±`fixed_extent`."""
    moving = arrays.velocity.shape[1]
    arrays.contacts[world] = 0
    for i in range(arrays.position.shape[1]):
        for axis in range(2):
            place = 2 * uniform(arrays.key[world], 0, 2 * i + axis) - 1
            arrays.position[world, i, axis] = place if i < moving else place * fixed_extent
            if i < moving:
                arrays.velocity[world, i, axis] = 0


@jitable
def direction(move: int) -> tuple[float, float]:
    return 1.0 * (move == RIGHT) - 1.0 * (move == LEFT), 1.0 * (move == UP) - 1.0 * (move == DOWN)


@jitable
def _clipped(strength: float) -> float:
    return min(max(strength, 0.0), 1.0)


@jitable
def _steering(action: Any, world: int, agent: int) -> tuple[float, float]:
    if action.ndim == 2:
        return direction(action[world, agent])
    return (
        _clipped(action[world, agent, RIGHT]) - _clipped(action[world, agent, LEFT]),
        _clipped(action[world, agent, UP]) - _clipped(action[world, agent, DOWN]),
    )


@jitable
def apply_actions(world: int, arrays: Any, acceleration: float) -> None:
    for agent in range(arrays.action.shape[1]):
        x, y = _steering(arrays.action, world, agent)
        arrays.force[world, agent, 0] = acceleration * x
        arrays.force[world, agent, 1] = acceleration * y


@jitable
def offset(position: Any, world: int, origin: int, target: int) -> tuple[float, float]:
    return (
        position[world, target, 0] - position[world, origin, 0],
        position[world, target, 1] - position[world, origin, 1],
    )


@jitable
def add_contact_forces(world: int, arrays: Any) -> None:
    moving = arrays.velocity.shape[1]
    for i in range(moving):
        for j in range(i + 1, len(arrays.radius)):
            x, y = offset(arrays.position, world, i, j)
            reach = arrays.radius[i] + arrays.radius[j]
            if 0 < x * x + y * y < (reach + CONTACT_RANGE) ** 2:
                distance = math.sqrt(x * x + y * y)
                depth = (reach - distance) / CONTACT_MARGIN
                softplus = depth if depth > 30 else math.log1p(math.exp(depth))
                push = CONTACT_FORCE * CONTACT_MARGIN * softplus / distance
                arrays.force[world, i, 0] -= push * x
                arrays.force[world, i, 1] -= push * y
                if j < moving:
                    arrays.force[world, j, 0] += push * x
                    arrays.force[world, j, 1] += push * y


@jitable
def integrate(world: int, arrays: Any, i: int, max_speed: float) -> None:
    """Position advances before velocity, so an action first shows in the next step's reward."""
    x, y = arrays.velocity[world, i, 0], arrays.velocity[world, i, 1]
    arrays.position[world, i, 0] += x * TIME_STEP
    arrays.position[world, i, 1] += y * TIME_STEP
    x = x * (1 - DAMPING) + arrays.force[world, i, 0] * TIME_STEP
    y = y * (1 - DAMPING) + arrays.force[world, i, 1] * TIME_STEP
    scale = max_speed / math.sqrt(x * x + y * y) if x * x + y * y > max_speed**2 else 1.0
    arrays.velocity[world, i, 0] = x * scale
    arrays.velocity[world, i, 1] = y * scale


@jitable
def touching(world: int, arrays: Any, i: int, j: int) -> bool:
    x, y = offset(arrays.position, world, i, j)
    return bool(x * x + y * y < (arrays.radius[i] + arrays.radius[j]) ** 2)


@jitable
def observe_particles(world: int, arrays: Any) -> None:
    """Observations: own velocity and position, then offsets to the fixed and the moving.

    The state starts with each moving particle's velocity and position.
    """
    obs, position = arrays.obs, arrays.position
    moving, count = arrays.velocity.shape[1], position.shape[1]
    for i in range(moving):
        for axis in range(2):
            arrays.state[world, 4 * i + axis] = arrays.velocity[world, i, axis]
            arrays.state[world, 4 * i + 2 + axis] = position[world, i, axis]
    for i in range(obs.shape[1]):
        x, y = position[world, i, 0], position[world, i, 1]
        obs[world, i, 0] = arrays.velocity[world, i, 0]
        obs[world, i, 1] = arrays.velocity[world, i, 1]
        obs[world, i, 2] = x
        obs[world, i, 3] = y
        fixed = count - moving
        for k in range(count - 1):
            j = moving + k if k < fixed else k - fixed + int(k - fixed >= i)
            obs[world, i, 4 + 2 * k] = position[world, j, 0] - x
            obs[world, i, 5 + 2 * k] = position[world, j, 1] - y
