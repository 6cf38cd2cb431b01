"""The whole team as a single Gymnasium agent, in one environment or in a vector of them."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from marl_zoo.envs.base import BatchedEnv
from marl_zoo.envs.catalog import EnvSource
from marl_zoo.envs.conversion import Array, team_layout
from marl_zoo.envs.randomness import stream_id
from marl_zoo.envs.spec import EnvSpec
from marl_zoo.envs.views.player import METADATA, Player, unbounded

Observation = dict[str, Array]
Info = dict[str, Any]


def team_observation_space(spec: EnvSpec) -> spaces.Space[Any]:
    return spaces.Dict(
        {
            "action_mask": spaces.MultiBinary(sum(spec.action_sizes)),
            "obs": unbounded(sum(spec.obs_sizes)),
            "state": unbounded(spec.state_size),
        }
    )


def team_action_space(spec: EnvSpec) -> spaces.Space[Any]:
    if spec.action_kind == "discrete":
        return spaces.MultiDiscrete(list(spec.action_sizes))
    layout = team_layout(spec)
    return spaces.Box(layout.low, layout.high)


def _observation(player: Player, index: int | slice = slice(None)) -> Observation:
    now = player.now
    return player.layout.joint_observation(now.obs[index], now.state[index], now.action_mask[index])


class TeamEnv(gymnasium.Env[Observation, Array]):
    """The reward is the mean over agents; `info["agent_rewards"]` has each one's."""

    metadata = METADATA

    def __init__(
        self, env: EnvSource | BatchedEnv, render_mode: str | None = None, **env_kwargs: Any
    ) -> None:
        self._player = Player(env, 1, render_mode, env_kwargs)
        self.batched = self._player.batched
        self.render_mode = render_mode
        self.observation_space = team_observation_space(self.batched.spec)
        self.action_space = team_action_space(self.batched.spec)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self._player.reset(seed)
        return _observation(self._player, 0), {}

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, Info]:
        now = self._player.step(np.asarray(action)[None])
        return (
            _observation(self._player, 0),
            float(now.reward[0].mean()),
            bool(now.terminated[0]),
            bool(now.truncated[0]),
            {"agent_rewards": now.reward[0]},
        )

    def action_masks(self) -> Array:
        """What sb3-contrib's MaskablePPO asks for."""
        return _observation(self._player, 0)["action_mask"].astype(bool)

    def render(self) -> Any:
        return self._player.render(self.render_mode)

    def close(self) -> None:
        self.batched.close()


class TeamVectorEnv(VectorEnv[Observation, Array, Array]):
    """`TeamEnv` for a whole batch, stepped by one call to the simulator."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        env: EnvSource | BatchedEnv,
        num_envs: int | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **env_kwargs: Any,
    ) -> None:
        if num_envs is None:
            num_envs = env.num_envs if isinstance(env, BatchedEnv) else 1
        self.num_envs = num_envs
        self._player = Player(env, num_envs, render_mode, env_kwargs)
        self.batched = self._player.batched
        self.render_mode = render_mode
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = team_observation_space(self.batched.spec)
        self.single_action_space = team_action_space(self.batched.spec)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | list[int] | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        if isinstance(seed, list):
            seed = stream_id(*seed)
        super().reset(seed=seed)
        self._player.reset(seed, (options or {}).get("reset_mask"))
        return _observation(self._player), {}

    def step(self, actions: Array) -> tuple[Observation, Array, Array, Array, Info]:
        player = self._player
        was_done = player.now.terminated | player.now.truncated
        now = player.step(actions)
        terminated, truncated = now.terminated.copy(), now.truncated.copy()
        info: Info = {"agent_rewards": now.reward, "_agent_rewards": ~was_done}
        done = terminated | truncated
        if self.autoreset_mode == AutoresetMode.NEXT_STEP and was_done.any():
            player.reset(mask=was_done)
            terminated[was_done] = truncated[was_done] = False
        elif self.autoreset_mode == AutoresetMode.SAME_STEP and done.any():
            final = np.full(self.num_envs, None)
            for index in np.flatnonzero(done).tolist():
                final[index] = _observation(player, index)
            final_info = {"agent_rewards": now.reward, "_agent_rewards": done}
            info |= {"final_obs": final, "_final_obs": done}
            info |= {"final_info": final_info, "_final_info": done}
            player.reset(mask=done)
        return _observation(player), now.reward.mean(-1, float), terminated, truncated, info

    def render(self) -> tuple[Any, ...]:
        return tuple(self._player.render(self.render_mode, i) for i in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        self.batched.close()
