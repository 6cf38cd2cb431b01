"""A PettingZoo environment with every trait that tends to break an adapter."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Awkward(ParallelEnv):
    """Agent 7 dies at step 2 and "late" joins at step 1. Rewards depend on the actions."""

    def __init__(self, length=5, masks="observation", actions="discrete", ending="truncated"):
        self.possible_agents = ["scout", 7, "late"]
        self.length, self.masks, self.ending = length, masks, ending
        self.action_spaces = {
            "discrete": [spaces.Discrete(3), spaces.Discrete(2, start=-1), spaces.Discrete(4)],
            "box": [
                spaces.Box(2, 5, (2, 2)),
                spaces.Box(-0.1, 0.1, (), np.float64),
                spaces.Box(np.float32([0, -9]), np.float32([1, 0])),
            ],
            "multi": [spaces.MultiDiscrete([2, 3]), spaces.Discrete(2), spaces.Discrete(2)],
            "mixed": [spaces.Discrete(3), spaces.Box(0, 1), spaces.Discrete(2)],
            "unbounded": [spaces.Box(0, np.inf)] * 3,
            "text": [spaces.Text(3)] * 3,
        }[actions]
        self.sensors = [
            spaces.Dict(
                view=spaces.Box(0, 255, (2, 2), np.uint8), mood=spaces.Discrete(3, start=1)
            ),
            spaces.Discrete(4),
            spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
        ]

    def observation_space(self, agent):
        sensor = self.sensors[self.possible_agents.index(agent)]
        if self.masks != "observation":
            return sensor
        mask = spaces.MultiBinary(int(self.action_space(agent).n))
        return spaces.Dict(observation=sensor, action_mask=mask)

    def action_space(self, agent):
        return self.action_spaces[self.possible_agents.index(agent)]

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(seed)
        for sensor in self.sensors:
            sensor.seed(seed)
        self.agents, self.steps = ["scout", 7], 0
        return self._observe()

    def _observe(self):
        observations, infos, self.forbidden = {}, {}, {}
        for agent in self.agents:
            observations[agent] = self.sensors[self.possible_agents.index(agent)].sample()
            infos[agent] = {}
            if self.masks:
                space = self.action_space(agent)
                mask = (np.arange(space.n) != self.random.integers(space.n)).astype(np.int8)
                self.forbidden[agent] = mask.argmin() + space.start
                if self.masks == "info":
                    infos[agent]["action_mask"] = mask
                else:
                    observations[agent] = {"observation": observations[agent], "action_mask": mask}
        return observations, infos

    def step(self, actions):
        assert set(actions) == set(self.agents)
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action), (agent, action)
            assert not self.masks or action != self.forbidden[agent]
        self.steps += 1
        self.agents = self.agents + ["late"] * (self.steps == 1)
        rewards = {a: self.steps + float(np.sum(actions.get(a, 0))) for a in self.agents}
        last = self.steps >= self.length
        terminated = {
            a: (a == 7 and self.steps == 2) or (last and self.ending == "terminated")
            for a in self.agents
        }
        truncated = dict.fromkeys(self.agents, last and self.ending == "truncated")
        observations, infos = self._observe()
        self.agents = [a for a in self.agents if not (terminated[a] or truncated[a])]
        return observations, rewards, terminated, truncated, infos
