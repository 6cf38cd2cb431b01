"""Several copies of an external environment, stepped in turn within one process."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from marl_zoo.envs.conversion import Array, Arrays, split_mask, team_layout
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.external.description import read_state, state_size
from marl_zoo.envs.external.protocols import as_parallel
from marl_zoo.envs.spec import EnvSpec


class EnvGroup:
    """Its methods return arrays that the next call overwrites."""

    def __init__(self, make_raw: Callable[[], Any], spec: EnvSpec, count: int) -> None:
        self.spec = spec
        self.envs = [as_parallel(make_raw()) for _ in range(count)]
        self._layout = team_layout(spec)
        self._steps = [0] * count
        self._has_state: bool | None = None
        team = (count, spec.n_agents)
        self._report = Arrays(
            obs=np.zeros((*team, spec.obs_size), np.float32),
            state=np.zeros((count, spec.state_size), np.float32),
            action_mask=np.zeros((*team, spec.action_size), bool) | self._layout.idle_mask,
            alive=np.zeros(team, bool),
            reward=np.zeros(team, np.float32),
            terminated=np.ones(count, bool),
            truncated=np.zeros(count, bool),
        )
        self._cut_short = False

    def reset(self, starting: Array, seeds: Array) -> Arrays:
        report = self._report
        for flags in (report.reward, report.terminated, report.truncated):
            flags[starting] = 0
        for index in np.flatnonzero(starting).tolist():
            env = self.envs[index]
            observations, infos = env.reset(seed=int(seeds[index]))
            self._steps[index] = 0
            if self._has_state is None:
                self._has_state = state_size(env) is not None
            self._observe(index, observations, infos, set(env.agents))
        return report

    def step(self, joint_actions: Array) -> tuple[Arrays, bool]:
        """Also says whether our horizon, and not the environment, has ever ended an episode."""
        report = self._report
        report.reward[:] = 0
        for index in np.flatnonzero(~(report.terminated | report.truncated)).tolist():
            self._step(index, joint_actions[index])
        return report, self._cut_short

    def _step(self, index: int, joint_action: Array) -> None:
        env, report = self.envs[index], self._report
        names = env.possible_agents
        actions = {
            name: self._layout.agent_action(agent, joint_action)
            for agent, name in enumerate(names)
            if report.alive[index, agent]
        }
        observations, rewards, terminations, truncations, infos = env.step(actions)
        self._steps[index] += 1
        report.reward[index] = [np.asarray(rewards.get(name, 0)).item() for name in names]
        # Some environments flag their agents as finished, yet leave them in `agents`.
        present = {
            name for name in env.agents if not (terminations.get(name) or truncations.get(name))
        }
        if not present:
            # Those who were only interrupted have a future, which a learner bootstraps from.
            present = {
                name for name in actions if truncations.get(name) and not terminations.get(name)
            }
            report.truncated[index], report.terminated[index] = bool(present), not present
            present = present or set(actions)
        elif self._steps[index] >= self.spec.horizon:
            report.truncated[index] = self._cut_short = True
        self._observe(index, observations, infos, present)

    def _observe(
        self, index: int, observations: Mapping[Any, Any], infos: Any, present: set[Any]
    ) -> None:
        env, layout, report = self.envs[index], self._layout, self._report
        obs, masks = report.obs[index], report.action_mask[index]
        for agent, name in enumerate(env.possible_agents):
            report.alive[index, agent] = name in present
            if name not in present:
                obs[agent], masks[agent] = 0, layout.idle_mask
            elif name in observations:
                value, mask = split_mask(observations[name])
                obs[agent, : self.spec.obs_sizes[agent]] = layout.agent_observation(agent, value)
                masks[agent] = layout.real_actions[agent]
                if mask is None:
                    mask = (infos or {}).get(name, {}).get("action_mask")
                if mask is not None and self.spec.action_kind == "discrete":
                    available = layout.agent_mask(agent, mask)
                    masks[agent, : len(available)] = available
                    masks[agent, 0] |= not available.any()
        state = read_state(env) if self._has_state else layout.join(obs, layout.real_obs)
        if len(state) != self.spec.state_size:
            raise UserError(
                f"The size of state() changed from {self.spec.state_size} to {len(state)}. "
                "Keep it fixed, with zeros for agents that are absent."
            )
        report.state[index] = state

    def render(self, index: int) -> Array:
        env = self.envs[index]
        drawn = getattr(getattr(env, "unwrapped", env), "render_mode", None) == "rgb_array"
        if not drawn:
            raise UserError(f"To draw {self.spec.name}, give it the setting render_mode=rgb_array.")
        return np.array(env.render(), np.uint8)

    def close(self) -> None:
        while self.envs:
            self.envs.pop().close()
