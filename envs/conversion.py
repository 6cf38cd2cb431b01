"""Between the team's tensors and the observations and actions of PettingZoo and Gymnasium."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.spec import EnvSpec, ObservationPart

Array = NDArray[Any]


class Arrays(NamedTuple):
    """The first fields of a `TimeStep`, in NumPy."""

    obs: Array
    state: Array
    action_mask: Array
    alive: Array
    reward: Array
    terminated: Array
    truncated: Array


def split_mask(observation: Any) -> tuple[Any, Any]:
    """An agent's observation (or its space), and the action mask in it, if any."""
    # `in` would ask a Dict space whether the text is one of its samples.
    if not hasattr(observation, "keys") or "action_mask" not in set(observation):
        return observation, None
    if set(observation) == {"observation", "action_mask"}:
        return observation["observation"], observation["action_mask"]
    return observation, observation["action_mask"]


def checked_array(value: Any, shape: tuple[int, ...], what: str) -> Array:
    """`value` as numbers of this shape, with or without a batch axis in front."""
    try:
        array = np.asarray(value.cpu() if isinstance(value, Tensor) else value, np.float32)
    except (TypeError, ValueError):
        raise UserError(f"Expected {what} to be an array of shape {shape}: {value!r:.80}") from None
    if shape not in (array.shape, array.shape[1:]):
        raise UserError(f"Expected {what} to have shape {shape}, not {array.shape}.")
    return array


def _flatten_part(part: ObservationPart, value: Any, what: str) -> Array:
    try:
        for key in part.path:
            value = value[key]
    except (LookupError, TypeError):
        raise UserError(f"Expected {what} to have an entry {list(part.path)}.") from None
    array = checked_array(value, part.shape, what)
    array = array.reshape(*array.shape[: array.ndim - len(part.shape)], -1)
    if not part.categories:
        return array if part.scale == 1 else array * np.float32(part.scale)
    values = [
        np.arange(count) + low for count, low in zip(part.categories, part.first, strict=True)
    ]
    return np.asarray(np.repeat(array, part.categories, -1) == np.concatenate(values))


class TeamLayout:
    """Converts arrays that are padded to [..., N, size] to and from users' forms.

    The "joint" form, which the Gymnasium view uses, puts all agents' values end to end.
    """

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec
        self.real_obs = np.arange(spec.obs_size) < np.array(spec.obs_sizes)[:, None]
        self.real_actions = spec.real_actions().numpy()
        self.idle_mask = np.arange(spec.action_size) == 0
        """What is available to an agent that is not there."""
        self.low = np.zeros(sum(spec.action_sizes), np.float32)
        self.high = self.low + 1
        if spec.action_kind == "box":
            self.low[:] = np.concatenate(spec.action_low)
            self.high[:] = np.concatenate(spec.action_high)
        self._split_lengths = np.array([size for agent in spec.splits for size in agent], int)
        self._ends = np.cumsum(spec.action_sizes).tolist()

    @staticmethod
    def join(padded: Array, real: Array) -> Array:
        flat = padded.reshape(*padded.shape[:-2], -1)
        return flat if np.count_nonzero(real) == real.size else flat[..., real.ravel()]

    @staticmethod
    def pad(joint: Array, real: Array) -> Array:
        if joint.shape[-1] == real.size:
            return joint.reshape(*joint.shape[:-1], *real.shape)
        padded = np.zeros(joint.shape[:-1] + real.shape, joint.dtype)
        padded[..., real] = joint
        return padded

    def joint_observation(self, obs: Array, state: Array, action_mask: Array) -> dict[str, Array]:
        return {
            "action_mask": self.join(action_mask, self.real_actions).astype(np.int8),
            "obs": self.join(obs, self.real_obs),
            "state": state,
        }

    def joint_action(self, action: Array) -> Array:
        if self.spec.action_kind == "discrete":
            return action
        return self.join(action, self.real_actions).clip(self.low, self.high)

    def read_joint_action(self, joint: Any, action_mask: Array) -> Array:
        """The nearest thing to `joint` that the simulator accepts, given masks [..., N, A].

        An unavailable action becomes the first available one. Numbers are clipped to their box.
        A split's positive weights are scaled to sum to 1; without any, it is shared equally.
        """
        discrete = self.spec.action_kind == "discrete"
        shape = (*action_mask.shape[:-2], self.spec.n_agents if discrete else len(self.low))
        action = np.asarray(joint)
        if action.shape != shape:
            raise UserError(f"Expected an action of shape {shape}, not {action.shape}.")
        if not np.isfinite(action).all():
            raise UserError("The action holds NaN or infinity.")
        if discrete:
            chosen = action[..., None] == np.arange(self.spec.action_size)
            if not (exists := (chosen & self.real_actions).any(-1)).all():
                agent = np.nonzero(~exists)[-1][0]
                raise UserError(
                    f"{self.spec.agents[agent]} has the actions 0 to "
                    f"{self.spec.action_sizes[agent] - 1}, not {action[~exists][0]}."
                )
            available = (chosen & action_mask).any(-1)
            return np.where(available, action, action_mask.argmax(-1)).astype(np.int64)
        if self.spec.action_kind == "box":
            action = action.clip(self.low, self.high)
        else:
            lengths = self._split_lengths
            weights = action.clip(0, None).astype(float)
            totals = np.add.reduceat(weights, lengths.cumsum() - lengths, -1).repeat(lengths, -1)
            equal = np.ones(shape) / lengths.repeat(lengths)
            action = np.divide(weights, totals, out=equal, where=totals > 0)
        return self.pad(action.astype(np.float32), self.real_actions)

    def agent_observation(self, agent: int, value: Any) -> Array:
        """One agent's observation, without its mask, as a vector or a batch of them."""
        shape = (self.spec.obs_sizes[agent],)
        if isinstance(value, np.ndarray) and value.shape == shape and value.dtype == np.float32:
            return value
        what = f"{self.spec.agents[agent]}'s observation"
        if not self.spec.raw_agents:
            return checked_array(value, shape, what)
        parts = [_flatten_part(part, value, what) for part in self.spec.raw_agents[agent].parts]
        return np.concatenate(parts, -1, dtype=np.float32)

    def agent_mask(self, agent: int, mask: Any) -> Array:
        name, size = self.spec.agents[agent], self.spec.action_sizes[agent]
        return checked_array(mask, (size,), f"{name}'s action mask").astype(bool)

    def agent_action(self, agent: int, joint: Array) -> Any:
        """One agent's part of a joint action, as a member of that agent's action space."""
        raw = self.spec.raw_agents[agent] if self.spec.raw_agents else None
        if self.spec.action_kind != "discrete":
            end = self._ends[agent]
            action = joint[..., end - self.spec.action_sizes[agent] : end].copy()
            return action.reshape(action.shape[:-1] + raw.action_shape) if raw else action
        action = joint[..., agent]
        if raw and raw.action_shape:
            return np.stack(np.unravel_index(action, raw.action_shape), -1)
        return (action if action.ndim else int(action)) + (raw.first_action if raw else 0)

    def read_agent_action(self, agent: int, action: Any) -> Array:
        """The inverse of `agent_action`: this agent's stretch of a single joint action."""
        raw = self.spec.raw_agents[agent] if self.spec.raw_agents else None
        flat = np.asarray(action).ravel()
        size = self.spec.action_sizes[agent]
        if self.spec.action_kind == "discrete":
            if raw and raw.action_shape:
                return np.array([np.ravel_multi_index(tuple(flat), raw.action_shape)])
            flat, size = flat - raw.first_action if raw else flat, 1
        if len(flat) != size:
            name = self.spec.agents[agent]
            raise UserError(f"Expected {name}'s action to have size {size}, not {len(flat)}.")
        return flat


team_layout = lru_cache(maxsize=32)(TeamLayout)
