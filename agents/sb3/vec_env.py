"""A batched environment behind stable-baselines3's `VecEnv`, which is not Gymnasium's."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from marl_zoo.agents.sb3.view import FlatView
from marl_zoo.envs.base import BatchedEnv
from marl_zoo.envs.conversion import Array


class TeamVecEnv(VecEnv):
    """Pays the team's mean reward, and resets a finished environment within the same step."""

    def __init__(self, env: BatchedEnv, *, shaped_reward: bool) -> None:
        self.env = env
        self.shaped_reward = shaped_reward
        self.view = FlatView(env.spec)
        self.render_mode = None
        super().__init__(env.num_envs, self.view.observation_space, self.view.action_space)

    def reset(self) -> Array:
        now = self.env.reset()
        return self.view.observation(now.obs, now.state, now.action_mask)

    def step_async(self, actions: Array) -> None:
        self._action = self.view.action(actions, self.env.current_action_mask())

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        after = self.env.step(self._action)
        shaped = after.shaped_reward if self.shaped_reward else None
        reward = (after.reward if shaped is None else shaped).mean(-1).numpy(force=True)
        observation = self.view.observation(after.obs, after.state, after.action_mask)
        done, terminated = after.done.numpy(force=True), after.terminated.numpy(force=True)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if done.any():
            for index in np.flatnonzero(done):
                infos[index]["terminal_observation"] = observation[index]
                infos[index]["TimeLimit.truncated"] = not terminated[index]
            now = self.env.reset(after.done)
            observation = self.view.observation(now.obs, now.state, now.action_mask)
        return observation, reward, done, infos

    def close(self) -> None:
        """The trainer owns the environment."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError("A batch has no separate environments.")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise NotImplementedError("A batch has no separate environments.")
