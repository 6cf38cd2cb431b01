"""Works out an external environment's `EnvSpec` from its spaces and from a trial episode."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_zoo.envs.conversion import Array, split_mask
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.spec import ActionKind, EntityGroup, EnvSpec, ObservationPart, RawAgent

MAX_ACTIONS = 4096
DEFAULT_HORIZON = 1000
_LIMIT_ATTRIBUTES = (
    "max_episode_steps",
    "_max_episode_steps",
    "max_cycles",
    "max_steps",
    "episode_limit",
    "horizon",
)


def _parts(space: Any, agent: str, path: tuple[str | int, ...] = ()) -> Iterator[ObservationPart]:
    if isinstance(space, spaces.Dict):
        for key, inner in space.items():
            if path or key != "action_mask":
                yield from _parts(inner, agent, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space):
            yield from _parts(inner, agent, (*path, index))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        categories, first = (tuple(np.ravel(each).tolist()) for each in (counts, space.start))
        yield ObservationPart(path=path, shape=np.shape(counts), categories=categories, first=first)
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        is_image = space.dtype == np.uint8 and np.all(getattr(space, "high", 1) == 255)
        if math.prod(space.shape):
            yield ObservationPart(path=path, shape=space.shape, scale=1 / 255 if is_image else 1)
    else:
        raise UserError(
            f"{agent} observes a {type(space).__name__} space, which no agent can read. Use Box, "
            "Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
        )


def _action_form(space: Any, agent: str) -> tuple[ActionKind, int, dict[str, Any]]:
    """The kind and number of actions, and the fields of `RawAgent` that describe them."""
    if isinstance(space, spaces.Discrete):
        return "discrete", int(space.n), {"first_action": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1 and not space.start.any():
        sizes = tuple(space.nvec.tolist())
        if math.prod(sizes) <= MAX_ACTIONS:
            return "discrete", math.prod(sizes), {"action_shape": sizes}
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        if not space.is_bounded():
            raise UserError(f"{agent}'s actions are unbounded. Give its Box finite bounds.")
        return "box", math.prod(space.shape), {"action_shape": space.shape}
    raise UserError(
        f"{agent} acts in {space!s:.80}, which no agent supports. Use Discrete or a flat "
        f"MultiDiscrete of up to {MAX_ACTIONS:,} combinations (for qmix, mappo, maddpg and their "
        "kin), or a Box of floats (for mappo, maddpg and their kin)."
    )


def _inner_bounds(space: spaces.Box) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Bounds in single precision that do not round to outside the box."""
    low, high = space.low.astype(np.float32), space.high.astype(np.float32)
    low = np.where(low < space.low, np.nextafter(low, high), low)
    high = np.where(high > space.high, np.nextafter(high, low), high)
    return tuple(low.ravel().tolist()), tuple(high.ravel().tolist())


def read_state(env: Any) -> Array:
    state = env.state()
    if isinstance(state, dict | tuple) and hasattr(env, "state_space"):
        state = spaces.flatten(env.state_space, state)
    return np.asarray(state, np.float32).ravel()


def state_size(env: Any) -> int | None:
    """The size of a freshly reset environment's `state()`, if it has one."""
    # Many environments use that name for an attribute.
    if not callable(getattr(getattr(env, "unwrapped", env), "state", None)):
        return None
    try:
        return len(read_state(env)) or None
    except NotImplementedError:
        return None
    except AttributeError as error:
        if error.name == "metadata":  # PettingZoo's default needs it, to word its refusal.
            return None
        raise


def describe(name: str, env: Any, entities: Sequence[EntityGroup]) -> EnvSpec:
    """The spec, but for the horizon. This resets `env`."""
    _, infos = env.reset(seed=0)
    agents = list(env.possible_agents)
    observed = [split_mask(env.observation_space(agent)) for agent in agents]
    action_spaces = [env.action_space(agent) for agent in agents]
    kinds, action_sizes, forms = zip(*map(_action_form, action_spaces, agents), strict=True)
    if len(set(kinds)) > 1:
        raise UserError(
            f"{agents[kinds.index('discrete')]} has discrete actions and "
            f"{agents[kinds.index('box')]} continuous ones; no agent supports a mixture. Make all "
            "discrete (for qmix, mappo, maddpg and their kin) or all Box (mappo, maddpg)."
        )
    raw_agents = tuple(
        RawAgent(parts=tuple(_parts(space, agent)), **form)
        for agent, (space, _), form in zip(agents, observed, forms, strict=True)
    )
    obs_sizes = tuple(sum(part.size for part in raw.parts) for raw in raw_agents)
    if not all(obs_sizes):
        raise UserError(f"{agents[obs_sizes.index(0)]} observes nothing. Give it a constant.")
    _check_entities(entities, max(obs_sizes))
    has_masks = any(mask is not None for _, mask in observed) or any(
        "action_mask" in (infos or {}).get(agent, ()) for agent in agents
    )
    bounds = [_inner_bounds(space) for space in action_spaces if kinds[0] == "box"]
    return EnvSpec(
        name=name,
        agents=tuple(map(str, agents)),
        obs_sizes=obs_sizes,
        state_size=state_size(env) or sum(obs_sizes),
        action_kind=kinds[0],
        action_sizes=action_sizes,
        action_low=tuple(low for low, _ in bounds),
        action_high=tuple(high for _, high in bounds),
        horizon=DEFAULT_HORIZON,
        has_masks=has_masks and kinds[0] == "discrete",
        shared_reward=False,
        entities=tuple(entities),
        raw_agents=raw_agents,
    )


def _check_entities(entities: Sequence[EntityGroup], obs_size: int) -> None:
    end = 0
    for group in sorted(entities, key=lambda group: (group.start, group.count)):
        if group.start < end:
            raise UserError(f"The entities {group.name!r} overlap the group before them.")
        end = group.start + group.count * group.width
        if end > obs_size:
            raise UserError(
                f"The entities {group.name!r} need {end} columns, "
                f"but an observation has {obs_size}."
            )


def infer_horizon(env: Any, trial_steps: int, trial_ended: bool) -> int:
    """The environment's own step limit, if it shows one that the trial episode bears out."""
    holders = (env, getattr(env, "unwrapped", env))
    values = (getattr(holder, name, None) for holder in holders for name in _LIMIT_ATTRIBUTES)
    limit = next((int(value) for value in values if isinstance(value, int | np.integer)), 0)
    if trial_ended and trial_steps == limit:
        return limit
    # Some environments stop at `steps > limit`, and their last step must not be lost.
    return limit + 1 if limit > 0 and trial_steps <= limit + 1 else DEFAULT_HORIZON
