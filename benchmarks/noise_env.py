"""An environment of any shape, so that a batch can match a peer's."""

from typing import Any

import torch
from torch import Tensor

from marl_zoo import register_env
from marl_zoo.envs.base import BatchedEnv, EnvConfig, TimeStep
from marl_zoo.envs.spec import EnvSpec


class Shape(EnvConfig):
    steps: int
    agents: int
    obs: int
    state: int
    actions: int


class Noise(BatchedEnv):
    """Random observations in episodes of equal length."""

    Config = Shape

    def __init__(self, name: str, config: Shape, **options: Any) -> None:
        super().__init__(name, config, **options)
        self.spec = EnvSpec(
            name=name,
            agents=tuple(map(str, range(config.agents))),
            obs_sizes=(config.obs,) * config.agents,
            state_size=config.state,
            action_kind="discrete",
            action_sizes=(config.actions,) * config.agents,
            horizon=config.steps,
        )

    def _reset(self, mask: Tensor) -> TimeStep:
        self.time = -1
        return self.step(None)

    def step(self, action: Tensor | None) -> TimeStep:
        self.time += 1
        team = (self.num_envs, self.config.agents)
        return TimeStep(
            obs=torch.rand(*team, self.config.obs),
            state=torch.rand(self.num_envs, self.config.state),
            action_mask=self.current_action_mask(),
            alive=torch.ones(team, dtype=torch.bool),
            reward=torch.rand(team),
            terminated=torch.zeros(self.num_envs, dtype=torch.bool),
            truncated=torch.full((self.num_envs,), self.time == self.config.steps),
        )

    def current_action_mask(self) -> Tensor:
        return torch.ones(self.num_envs, self.config.agents, self.config.actions, dtype=torch.bool)


register_env("noise", Noise, standalone=False)
