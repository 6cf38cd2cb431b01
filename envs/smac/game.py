"""StarCraft II itself, through oxwhirl/smac (Samvelyan et al. 2019)."""

from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import ConfigDict, Field
from torch import Tensor

from marl_zoo.envs.base import BatchedEnv, TimeStep
from marl_zoo.envs.randomness import episode_seeds
from marl_zoo.envs.smac.game_process import GameProcess, Report
from marl_zoo.envs.smac.interface import NO_OP, SmacConfig, battle_metrics, battle_spec
from marl_zoo.envs.smac.package import make_game, read_sizes
from marl_zoo.envs.workers import Workers


class GameConfig(SmacConfig):
    """Every other setting goes to `StarCraft2Env`."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    map_name: str
    difficulty: str = Field("7", pattern="^[1-9A]$")


class StarCraft(BatchedEnv):
    """One game for each environment, in a worker process that starts at the first reset.

    As in the simulator, an unavailable action counts as "stop".
    """

    Config = GameConfig
    resumable = False
    max_parallel = 4

    def __init__(self, name: str, config: GameConfig, **batch: Any) -> None:
        super().__init__(name, config, **batch)
        options = {"difficulty": config.difficulty, **(config.model_extra or {})}
        game = make_game(config.map_name, options)
        self.spec = spec = battle_spec(name, read_sizes(game), has_healers=game.map_type == "MMM")
        self._make_process = partial(GameProcess, config.map_name, options)
        self._workers: Workers | None = None
        unstarted = Report(
            np.zeros((spec.n_agents, spec.obs_size), np.float32),
            np.zeros(spec.state_size, np.float32),
            np.tile(np.arange(spec.action_size) == NO_OP, (spec.n_agents, 1)),
            over=True,
        )
        self._reports = [unstarted] * self.num_envs

    def _reset(self, mask: Tensor) -> TimeStep:
        seeds = episode_seeds(self.episode_key).tolist()
        return self._call("reset", {i: (seeds[i],) for i in mask.nonzero().flatten().tolist()})

    def step(self, action: Tensor) -> TimeStep:
        self.spec.check_action(action, self.num_envs)
        self._reports = [each._replace(reward=0.0, shaped_reward=0.0) for each in self._reports]
        running = [i for i, each in enumerate(self._reports) if not (each.over or each.crashed)]
        return self._call("step", {i: (action[i].long().tolist(),) for i in running})

    def _call(self, method: str, arguments: dict[int, tuple[Any]]) -> TimeStep:
        if self._workers is None:
            self._workers = Workers([self._make_process] * self.num_envs)
        for index, report in self._workers.call(method, arguments).items():
            self._reports[index] = report
        mask, crashed = self.current_action_mask(), self._gather("crashed")
        cut_short = self._gather("timed_out") & self.config.continuing_episode
        reward, shaped_reward = (
            self._gather(name).float()[:, None].repeat(1, self.spec.n_agents)
            for name in ("reward", "shaped_reward")
        )
        return TimeStep(
            obs=self._gather("obs"),
            state=self._gather("state"),
            action_mask=mask,
            alive=~mask[..., NO_OP],
            reward=reward,
            terminated=self._gather("over") & ~cut_short,
            truncated=cut_short | crashed,
            shaped_reward=shaped_reward,
            discarded=crashed,
        )

    def _gather(self, field: str) -> Tensor:
        values = np.array([getattr(report, field) for report in self._reports])
        return torch.from_numpy(values).to(self.device)

    def current_action_mask(self) -> Tensor:
        return self._gather("action_mask")

    def episode_metrics(self) -> dict[str, Tensor]:
        return battle_metrics(*map(self._gather, ("won", "dead_allies", "dead_enemies")))

    def close(self) -> None:
        if self._workers is not None:
            self._workers.close()
