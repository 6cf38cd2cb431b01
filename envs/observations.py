"""An observation in any form that `Policy.predict` takes, as a batch of tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from marl_zoo.envs.conversion import Array, TeamLayout, checked_array, split_mask, team_layout
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.spec import EnvSpec


class Observed(NamedTuple):
    obs: Tensor  # [B, N, O]
    state: Tensor | None  # [B, S]
    action_mask: Tensor  # [B, N, A]
    write_action: Callable[[Tensor], Any]
    """Puts the team's action in the form that the observation came in."""


def _missing_mask(spec: EnvSpec) -> UserError:
    return UserError(
        f"{spec.name} has action masks. Give each agent's observation as "
        '{"observation": ..., "action_mask": ...}.'
    )


def _read_agents(layout: TeamLayout, by_index: Mapping[int, Any]) -> tuple[Array, Array]:
    spec = layout.spec
    obs = mask = None
    for agent, observation in by_index.items():
        value, available = split_mask(observation)
        vector = layout.agent_observation(agent, value)
        if obs is None or mask is None:
            obs = np.zeros(vector.shape[:-1] + layout.real_obs.shape, np.float32)
            mask = np.zeros(vector.shape[:-1] + layout.real_actions.shape, bool) | layout.idle_mask
        if vector.shape[:-1] != obs.shape[:-2]:
            raise UserError("The agents' observations have different batch sizes.")
        if available is None and spec.has_masks:
            raise _missing_mask(spec)
        obs[..., agent, : spec.obs_sizes[agent]] = vector
        mask[..., agent, : spec.action_sizes[agent]] = (
            True if available is None else layout.agent_mask(agent, available)
        )
    if obs is None or mask is None:
        raise UserError(f"The observation has none of the agents {', '.join(spec.agents)}.")
    return obs, mask


def _read_team(layout: TeamLayout, team: Mapping[str, Any]) -> tuple[Array, Array | None, Array]:
    spec = layout.spec

    def padded(key: str, real: Array) -> Array:
        return layout.pad(checked_array(team[key], (int(real.sum()),), repr(key)), real)

    obs = padded("obs", layout.real_obs)
    state = checked_array(team["state"], (spec.state_size,), "'state'") if "state" in team else None
    if "action_mask" in team:
        return obs, state, padded("action_mask", layout.real_actions) != 0
    if spec.has_masks:
        raise UserError(f"{spec.name} has action masks, so the observation needs 'action_mask'.")
    return obs, state, np.tile(layout.real_actions, (*obs.shape[:-2], 1, 1))


def read_observation(spec: EnvSpec, observation: Any, device: torch.device) -> Observed:
    """Read one observation, or a batch of them, in any of these forms:

    - the Gymnasium view's dict, for which the action is the joint array;
    - a dict by agent, where missing agents are dead and those of other teams are ignored;
    - a tuple or list with an entry for each agent;
    - the simulator's own array [..., N, O], for which the action is the simulator's too.
    """
    layout, state = team_layout(spec), None
    write: Callable[[Array], Any]
    if isinstance(observation, Mapping) and "obs" in observation and "obs" not in spec.agents:
        obs, state, mask = _read_team(layout, observation)
        write = layout.joint_action
    elif isinstance(observation, Mapping | tuple | list):
        by_index, write = _by_agent(layout, observation)
        obs, mask = _read_agents(layout, by_index)
    else:
        obs = checked_array(observation, layout.real_obs.shape, "the team's observation")
        if spec.has_masks:
            raise _missing_mask(spec)
        mask, write = np.tile(layout.real_actions, (*obs.shape[:-2], 1, 1)), np.asarray
    single = obs.ndim == 2

    def batch(array: Array) -> Tensor:
        return torch.from_numpy(np.array(array[None] if single else array)).to(device)

    def write_action(action: Tensor) -> Any:
        array = action.cpu().numpy()
        return write(array[0] if single else array)

    return Observed(batch(obs), None if state is None else batch(state), batch(mask), write_action)


def _by_agent(
    layout: TeamLayout, observation: Mapping[Any, Any] | Sequence[Any]
) -> tuple[dict[int, Any], Callable[[Array], Any]]:
    """Each present agent's entry by its index, and what writes actions in the same form."""
    agents = layout.spec.agents
    if isinstance(observation, Mapping):
        # PettingZoo's agents may be named by integers.
        given = {str(key): key for key in observation}
        keys = {index: given[name] for index, name in enumerate(agents) if name in given}
    elif len(observation) == len(agents):
        keys = {index: index for index in range(len(agents))}
    else:
        raise UserError(f"Expected {len(agents)} agents' observations, not {len(observation)}.")

    def write(action: Array) -> Any:
        joint = layout.joint_action(action)
        actions = {key: layout.agent_action(index, joint) for index, key in keys.items()}
        return actions if isinstance(observation, Mapping) else tuple(actions.values())

    return {index: observation[key] for index, key in keys.items()}, write
