"""A stand-in for oxwhirl/smac's documented interface, pitfalls included.

Its game is a sleeping process, noted in $SC2PATH/launches. An attack takes 10 of an enemy's 20
health, and a step of nothing but "stop" gives the first enemy 5 back. The next step or reset
crashes if $SC2PATH holds a file named crash_step or crash_reset.
"""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from .starcraft2.maps.smac_maps import SMACMap, map_param_registry


class StarCraft2Env:
    reward_death_value, reward_scale_rate = 10, 20
    reward_scale = reward_only_positive = True
    reward_sparse = obs_instead_of_state = False

    def __init__(
        self,
        map_name="8m",
        difficulty="7",
        seed=None,
        continuing_episode=False,
        obs_timestep_number=False,
        heuristic_ai=False,
    ):
        vars(self).update(map_param_registry[map_name])
        self.map_name, self.difficulty, self._seed = map_name, difficulty, seed
        self.continuing_episode, self.heuristic_ai = continuing_episode, heuristic_ai
        self.obs_timestep_number = obs_timestep_number
        self.max_reward = 10 * self.n_enemies + 200
        self.force_restarts = self._episodes = 0
        self._process = None

    def get_obs_move_feats_size(self):
        return 4

    def get_obs_enemy_feats_size(self):
        return self.n_enemies, 5

    def get_obs_ally_feats_size(self):
        return self.n_agents - 1, 5

    def get_obs_own_feats_size(self):
        return 1 + self.obs_timestep_number

    def get_env_info(self):
        return {
            "obs_shape": 5 * (self.n_agents + self.n_enemies) + self.obs_timestep_number,
            "state_shape": self.n_enemies,
            "n_actions": 6 + self.n_enemies,
            "n_agents": self.n_agents,
            "episode_limit": self.limit,
        }

    def _launch(self):
        assert isinstance(self.difficulty, str)
        if self.map_name == "5s10z":
            assert [each.filename for each in SMACMap.__subclasses__()] == ["5s10z"]
        with Path(os.environ["SC2PATH"], "launches").open("a") as log:
            self._process = subprocess.Popen(["sleep", "120"])
            print(self._process.pid, self._seed, file=log)

    def _crashes(self, during):
        folder = Path(os.environ["SC2PATH"])
        if not (folder / "keep_crashing").exists():
            try:
                (folder / f"crash_{during}").unlink()
            except FileNotFoundError:
                return False
        self.close()
        self._launch()
        self.force_restarts += 1
        return True

    def reset(self):
        if self._episodes == 0:
            self._launch()
            self.max_reward += 20 * self.n_enemies
        if not self._crashes("reset"):
            self._steps = 0
            self.enemies = {k: SimpleNamespace(health=20, shield=0) for k in range(self.n_enemies)}

    def step(self, actions):
        masks = self.get_avail_actions()
        assert all(mask[action] for mask, action in zip(masks, actions, strict=True))
        if self.heuristic_ai:
            actions[:] = [6 + masks[0][6:].index(1)] * self.n_agents
        if self._crashes("step"):
            self.enemies = None
            return 0, True, {}
        self._steps += 1
        before = self.get_state()
        for action in actions:
            if action >= 6:
                self.enemies[action - 6].health = max(0, self.enemies[action - 6].health - 10)
        if set(actions) == {1} and 0 < self.enemies[0].health < 20:
            self.enemies[0].health += 5
        after = self.get_state()
        dead, won = int((after == 0).sum()), not after.any()
        reward = abs((before - after).sum() + 10 * (dead - (before == 0).sum())) + 200 * won
        info = {"battle_won": won, "dead_allies": 0, "dead_enemies": dead}
        over = won or self._steps >= self.limit
        if over and not won and self.continuing_episode:
            info["episode_limit"] = True
        self._episodes += over
        return reward * 20 / self.max_reward, over, info

    def get_obs(self):
        size = self.get_env_info()["obs_shape"] + self.obs_timestep_number
        return [np.full(size, self._steps) for _ in range(self.n_agents)]

    def get_state(self):
        return np.array([enemy.health for enemy in self.enemies.values()], float)

    def get_avail_actions(self):
        targets = [int(health > 0) for health in self.get_state()]
        return [[0, 1, 1, 1, 1, 0, *targets] for _ in range(self.n_agents)]

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()
