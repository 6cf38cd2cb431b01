"""The stag hunt of Böhmer et al. 2020, as in the Weighted QMIX paper (Rashid et al. 2020).

Two predators that catch a prey together earn a reward. One that tries alone is punished.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor

from marl_zoo.envs.base import EnvConfig, Frame
from marl_zoo.envs.kernel_env import KernelEnv
from marl_zoo.envs.kernels import jitable
from marl_zoo.envs.randomness import uniform
from marl_zoo.envs.spec import EnvSpec

STAY, RIGHT, DOWN, LEFT, UP, CATCH = range(6)
N_ACTIONS = 6
ROW_STEP, COLUMN_STEP = (0, 1, 0, -1), (1, 0, -1, 0)
CHANNELS = 3
"""Predators, prey, and a second kind of prey that the benchmark leaves empty."""
SIGHT = 2
WINDOW = 2 * SIGHT + 1
FREE, WALL, GONE = -1, -2, -1
CAPTURE_REWARD = 10.0
PICTURE_SIZE = 480


class Hunt(NamedTuple):
    """Animals are numbered with the predators first."""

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
    grid: Tensor  # [B, rows, columns], framed by SIGHT cells of wall: an animal, FREE or WALL
    place: Tensor  # [B, animals, 2]: row and column in `grid`, or GONE
    order: Tensor  # [B, animals]: who moves when
    captures: Tensor  # [B]
    horizon: Tensor  # [1]
    punishment: Tensor  # [1]


@jitable
def _neighbour(world: int, arrays: Any, animal: int, side: int) -> Any:
    row, column = arrays.place[world, animal, 0], arrays.place[world, animal, 1]
    return arrays.grid[world, row + ROW_STEP[side], column + COLUMN_STEP[side]]


@jitable
def _put(world: int, arrays: Any, animal: int, row: int, column: int) -> None:
    arrays.grid[world, row, column] = animal
    arrays.place[world, animal, 0] = row
    arrays.place[world, animal, 1] = column


@jitable
def _remove(world: int, arrays: Any, animal: int) -> None:
    arrays.grid[world, arrays.place[world, animal, 0], arrays.place[world, animal, 1]] = FREE
    arrays.place[world, animal, 0] = GONE


@jitable
def _move(world: int, arrays: Any, animal: int, side: int) -> None:
    row, column = arrays.place[world, animal, 0], arrays.place[world, animal, 1]
    arrays.grid[world, row, column] = FREE
    _put(world, arrays, animal, row + ROW_STEP[side], column + COLUMN_STEP[side])


@jitable
def _observe(world: int, arrays: Any) -> None:
    _, predators, obs_size = arrays.obs.shape
    place, size = arrays.place, arrays.grid.shape[1] - 2 * SIGHT
    for column in range(arrays.state.shape[1]):
        arrays.state[world, column] = 0
    for animal in range(place.shape[1]):
        if place[world, animal, 0] != GONE:
            cell = (place[world, animal, 0] - SIGHT) * size + place[world, animal, 1] - SIGHT
            arrays.state[world, CHANNELS * cell + int(animal >= predators)] = 1
    for agent in range(predators):
        alive = place[world, agent, 0] != GONE
        arrays.alive[world, agent] = alive
        for column in range(obs_size):
            arrays.obs[world, agent, column] = 0
        for action in range(N_ACTIONS):
            arrays.action_mask[world, agent, action] = action == STAY
        if not alive:
            continue
        top, left = place[world, agent, 0] - SIGHT, place[world, agent, 1] - SIGHT
        for row in range(WINDOW):
            for column in range(WINDOW):
                seen = arrays.grid[world, top + row, left + column]
                first = CHANNELS * (row * WINDOW + column)
                arrays.obs[world, agent, first] = (seen >= 0) & (seen < predators)
                arrays.obs[world, agent, first + 1] = seen >= predators
        for side in range(4):
            beside = _neighbour(world, arrays, agent, side)
            arrays.action_mask[world, agent, RIGHT + side] = beside != WALL
            arrays.action_mask[world, agent, CATCH] |= beside >= predators


@jitable
def start(world: int, arrays: Any) -> None:
    size = arrays.grid.shape[1] - 2 * SIGHT
    for row in range(SIGHT, SIGHT + size):
        for column in range(SIGHT, SIGHT + size):
            arrays.grid[world, row, column] = FREE
    animal = draw = 0
    while animal < arrays.place.shape[1]:
        cell = int(uniform(arrays.key[world], 0, draw) * size * size)
        row, column = SIGHT + cell // size, SIGHT + cell % size
        draw += 1
        if arrays.grid[world, row, column] == FREE:
            _put(world, arrays, animal, row, column)
            animal += 1
    arrays.captures[world] = 0
    _observe(world, arrays)


@jitable
def _shuffle(world: int, arrays: Any) -> None:
    """Predators in a random order, then prey in a random order (Fisher-Yates, inside out)."""
    predators = arrays.obs.shape[1]
    for animal in range(arrays.order.shape[1]):
        first = 0 if animal < predators else predators
        chance = uniform(arrays.key[world], arrays.steps[world], 2 * animal)
        slot = first + int(chance * (animal - first + 1))
        arrays.order[world, animal] = arrays.order[world, slot]
        arrays.order[world, slot] = animal


@jitable
def _is_catching(world: int, arrays: Any, animal: int) -> bool:
    return bool(
        0 <= animal < arrays.obs.shape[1]
        and arrays.action[world, animal] == CATCH
        and arrays.action_mask[world, animal, CATCH]
    )


@jitable
def _prey_turn(world: int, arrays: Any, prey: int) -> float:
    """The prey is captured, or moves to a random free cell beside it. Returns the reward."""
    catchers = exits = 0
    for side in range(4):
        beside = _neighbour(world, arrays, prey, side)
        catchers += int(_is_catching(world, arrays, beside))
        exits += int(beside == FREE)
    if catchers >= 2:
        for side in range(4):
            beside = _neighbour(world, arrays, prey, side)
            if _is_catching(world, arrays, beside):
                _remove(world, arrays, beside)
        _remove(world, arrays, prey)
        arrays.captures[world] += 1
        return CAPTURE_REWARD
    rank = int(uniform(arrays.key[world], arrays.steps[world], 2 * prey + 1) * exits)
    for side in range(4):
        rank -= int(_neighbour(world, arrays, prey, side) == FREE)
        if rank < 0:
            _move(world, arrays, prey, side)
            break
    return float(arrays.punishment[0] * catchers)


@jitable
def advance(world: int, arrays: Any) -> None:
    predators, animals = arrays.obs.shape[1], arrays.order.shape[1]
    _shuffle(world, arrays)
    reward = 0.0
    for turn in range(animals):
        animal = arrays.order[world, turn]
        if arrays.place[world, animal, 0] == GONE:
            continue
        if animal >= predators:
            reward += _prey_turn(world, arrays, animal)
        else:
            side = arrays.action[world, animal] - RIGHT
            if 0 <= side < 4 and _neighbour(world, arrays, animal, side) == FREE:
                _move(world, arrays, animal, side)
    _observe(world, arrays)
    hunting = False
    for agent in range(predators):
        arrays.reward[world, agent] = reward
        hunting |= arrays.alive[world, agent]
    over = not hunting or arrays.captures[world] == animals - predators
    arrays.terminated[world] = over
    arrays.truncated[world] = not over and arrays.steps[world] >= arrays.horizon[0]


class StagHuntConfig(EnvConfig):
    n_agents: PositiveInt = 8
    n_prey: PositiveInt = 8
    size: int = Field(10, ge=2, le=256)
    punishment: float = Field(-2.0, le=0)
    horizon: PositiveInt = 200

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.n_agents + self.n_prey > self.size**2:
            raise ValueError(
                f"{self.n_agents} predators and {self.n_prey} prey do not fit on a grid of "
                f"{self.size} by {self.size}. Raise `size`"
            )
        return self


class StagHunt(KernelEnv):
    Config = StagHuntConfig

    def __init__(self, name: str, config: StagHuntConfig, **batch: Any) -> None:
        super().__init__(name, config, **batch)
        n, animals = config.n_agents, config.n_agents + config.n_prey
        self.spec = EnvSpec(
            name=name,
            agents=tuple(f"predator_{i}" for i in range(n)),
            obs_sizes=(CHANNELS * WINDOW**2,) * n,
            state_size=CHANNELS * config.size**2,
            action_kind="discrete",
            action_sizes=(N_ACTIONS,) * n,
            horizon=config.horizon,
            has_masks=True,
        )
        framed = config.size + 2 * SIGHT
        hunt = Hunt(
            **self.common_tensors(),
            grid=self.zeros(framed, framed, dtype=torch.int32).fill_(WALL),
            place=self.zeros(animals, 2, dtype=torch.long).fill_(GONE),
            order=self.zeros(animals, dtype=torch.long),
            captures=self.zeros(),
            horizon=self.table([config.horizon], torch.long),
            punishment=self.table([config.punishment]),
        )
        self.bind(hunt, start, advance)

    def episode_metrics(self) -> dict[str, Tensor]:
        return {"captures": self.fresh(self.tensors.captures)}

    def render(self, index: int = 0) -> Frame:
        """Predators are orange squares, and prey green discs."""
        from PIL import Image, ImageDraw

        picture = Image.new("RGB", (PICTURE_SIZE, PICTURE_SIZE), "white")
        pen = ImageDraw.Draw(picture)
        grid = self.tensors.grid[index, SIGHT:-SIGHT, SIGHT:-SIGHT].cpu().numpy()
        for cell, animal in np.ndenumerate(grid):
            centre = (np.array(cell[::-1]) + 0.5) * PICTURE_SIZE / len(grid)
            half = PICTURE_SIZE / len(grid) / 2
            pen.rectangle([*centre - half, *centre + half], outline="#d0d0d0")
            body = [*centre - 0.7 * half, *centre + 0.7 * half]
            if animal >= self.spec.n_agents:
                pen.ellipse(body, "#009e73")
            elif animal != FREE:
                pen.rectangle(body, "#d55e00")
        return np.array(picture)
