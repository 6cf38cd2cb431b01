"""Brings the supported kinds of environment to one protocol, PettingZoo's parallel one."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from marl_zoo.envs.errors import UserError

ByAgent = dict[str, Any]


class TupleEnv:
    """A Gymnasium environment with one entry per agent in its spaces, such as lbforaging's."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        observations, actions = env.observation_space, env.action_space
        if not (
            isinstance(observations, spaces.Tuple)
            and isinstance(actions, spaces.Tuple)
            and len(observations) == len(actions)
        ):
            raise UserError(
                "A Gymnasium environment needs Tuple observation and action spaces, with one entry "
                f"per agent. This one has {type(observations).__name__} and "
                f"{type(actions).__name__}."
            )
        self.env = env
        self.unwrapped: Any = env.unwrapped
        self.max_episode_steps = env.spec.max_episode_steps if env.spec else None
        self.possible_agents = [f"agent_{i}" for i in range(len(actions))]
        self.agents: list[str] = []
        self.observation_space = self._by_agent(observations).__getitem__
        self.action_space = self._by_agent(actions).__getitem__
        self.render, self.close = env.render, env.close
        self._idle = {name: self._lowest(self.action_space(name)) for name in self.possible_agents}

    @staticmethod
    def _lowest(space: spaces.Space[Any]) -> Any:
        return space.low if isinstance(space, spaces.Box) else getattr(space, "start", None)

    def _by_agent(self, values: Any) -> ByAgent:
        return dict(zip(self.possible_agents, values, strict=True))

    def _for_each(self, values: Any) -> ByAgent:
        """From one value for each agent, or one for all."""
        each = np.asarray(values).ravel().tolist()
        return self._by_agent(each * len(self.possible_agents) if len(each) == 1 else each)

    def _infos(self, info: dict[str, Any]) -> ByAgent:
        if "action_mask" not in info:
            return {}
        return self._by_agent({"action_mask": mask} for mask in info["action_mask"])

    def state(self) -> Any:
        return self.unwrapped.state()

    def reset(self, seed: int) -> tuple[ByAgent, ByAgent]:
        observations, info = self.env.reset(seed=seed)
        self.agents = self.possible_agents
        return self._by_agent(observations), self._infos(info)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        observations, *outcome, info = self.env.step(tuple((self._idle | actions).values()))
        rewards, terminated, truncated = map(self._for_each, outcome)
        self.agents = [name for name in self.agents if not (terminated[name] or truncated[name])]
        return self._by_agent(observations), rewards, terminated, truncated, self._infos(info)


def as_parallel(env: Any) -> Any:
    if isinstance(env, gymnasium.Env):
        return TupleEnv(env)
    from pettingzoo import AECEnv
    from pettingzoo.utils.conversions import aec_to_parallel

    if isinstance(env, AECEnv):
        if not getattr(env, "metadata", {}).get("is_parallelizable"):
            raise UserError(
                "This environment is turn-based, and every agent here needs the team to act at "
                'once. If it only changes after a full round, set metadata["is_parallelizable"].'
            )
        return aec_to_parallel(env)
    if not hasattr(env, "possible_agents"):
        raise UserError(
            f"The factory returned a {type(env).__name__}. It should return a PettingZoo "
            "environment with `possible_agents`, or a Gymnasium one with Tuple spaces."
        )
    return env
