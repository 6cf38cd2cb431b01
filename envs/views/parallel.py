"""One environment, as PettingZoo's `ParallelEnv`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_zoo.envs.base import BatchedEnv, Frame
from marl_zoo.envs.catalog import EnvSource
from marl_zoo.envs.conversion import Array
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.spec import EnvSpec
from marl_zoo.envs.views.player import METADATA, Player, unbounded

ByAgent = dict[str, Any]


def _observation_space(spec: EnvSpec, agent: int) -> spaces.Space[Any]:
    vector = unbounded(spec.obs_sizes[agent])
    if not spec.has_masks:
        return vector
    mask = spaces.Box(0, 1, (spec.action_sizes[agent],), np.int8)
    return spaces.Dict({"observation": vector, "action_mask": mask})


def _action_space(spec: EnvSpec, agent: int) -> spaces.Space[Any]:
    size, raw = spec.action_sizes[agent], spec.raw_agents[agent] if spec.raw_agents else None
    if spec.action_kind == "splits":
        return spaces.Box(0, 1, (size,), np.float32)
    if spec.action_kind == "box":
        bounds = np.array([spec.action_low[agent], spec.action_high[agent]], np.float32)
        low, high = (bound.reshape(raw.action_shape if raw else size) for bound in bounds)
        return spaces.Box(low, high)
    if raw and raw.action_shape:
        return spaces.MultiDiscrete(list(raw.action_shape))
    return spaces.Discrete(size, start=raw.first_action if raw else 0)


class ParallelView(ParallelEnv):  # type: ignore[misc]
    """Dead agents stay in `agents` until the episode ends, because they share the team's reward.

    Their `info["alive"]` is false, and they need not be given an action.
    """

    def __init__(
        self, env: EnvSource | BatchedEnv, render_mode: str | None = None, **env_kwargs: Any
    ) -> None:
        self._player = Player(env, 1, render_mode, env_kwargs)
        self.batched = self._player.batched
        spec = self.batched.spec
        self.metadata = {**METADATA, "name": spec.name, "is_parallelizable": True}
        self.render_mode = render_mode
        self.possible_agents = list(spec.agents)
        self.agents: list[str] = []
        self.observation_spaces = {
            name: _observation_space(spec, i) for i, name in enumerate(spec.agents)
        }
        self.action_spaces = {name: _action_space(spec, i) for i, name in enumerate(spec.agents)}
        self.state_space = unbounded(spec.state_size)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        self._player.reset(seed)
        self.agents = list(self.possible_agents)
        return self._observations(), self._infos()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise UserError("No episode is in progress. Call reset().")
        joint = np.concatenate([self._action(i, actions) for i in range(len(self.agents))])
        now = self._player.step(joint[None])
        terminated, truncated = bool(now.terminated[0]), bool(now.truncated[0])
        agents = self.agents
        if terminated or truncated:
            self.agents = []
        return (
            self._observations(),
            dict(zip(agents, now.reward[0].tolist(), strict=True)),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            self._infos(),
        )

    def _action(self, agent: int, actions: ByAgent) -> Array:
        spec = self.batched.spec
        if (name := spec.agents[agent]) in actions:
            return self._player.layout.read_agent_action(agent, actions[name])
        if self._player.now.alive[0, agent]:
            raise UserError(f"No action was given for {name}.")
        return np.zeros(1 if spec.action_kind == "discrete" else spec.action_sizes[agent], int)

    def _observations(self) -> ByAgent:
        spec, now = self.batched.spec, self._player.now
        masks = now.action_mask[0].astype(np.int8)
        observations: ByAgent = {}
        for i, name in enumerate(spec.agents):
            observations[name] = now.obs[0, i, : spec.obs_sizes[i]]
            if spec.has_masks:
                mask = masks[i, : spec.action_sizes[i]]
                observations[name] = {"observation": observations[name], "action_mask": mask}
        return observations

    def _infos(self) -> ByAgent:
        alive = self._player.now.alive[0].tolist()
        return {name: {"alive": alive[i]} for i, name in enumerate(self.possible_agents)}

    def state(self) -> Array:
        state: Array = self._player.now.state[0].copy()
        return state

    def render(self) -> Frame:
        return self._player.render(self.render_mode)

    def close(self) -> None:
        self.batched.close()


def make(name: EnvSource, **env_kwargs: Any) -> ParallelView:
    """An environment as a PettingZoo `ParallelEnv`. It also takes `render_mode` and `split`."""
    return ParallelView(name, **env_kwargs)
