"""Generated inputs, at sizes that nothing was tuned for."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import torch

from marl_zoo import register_env
from marl_zoo.envs.base import BatchedEnv, EnvConfig, TimeStep
from marl_zoo.envs.spec import EnvSpec


def write_network(folder: Path, routers: int, rows: int) -> dict[str, Path]:
    """A small-world network and noisy gravity traffic, as `packet_routing`'s settings."""
    files = {name: folder / f"{name}-{routers}-{rows}.csv" for name in ("topology", "traffic")}
    graph = nx.connected_watts_strogatz_graph(routers, 4, 0.3, seed=0).to_directed()
    links = [(f"r{source}", f"r{target}", 1000) for source, target in graph.edges]
    pd.DataFrame(links, columns=["source", "target", "capacity"]).to_csv(
        files["topology"], index=False
    )
    chance = np.random.default_rng(0)
    mass = chance.lognormal(size=routers)
    pairs = [(a, b) for a in range(routers) for b in range(routers) if a != b]
    demands = [mass[a] * mass[b] for a, b in pairs] * chance.lognormal(0, 0.3, (rows, len(pairs)))
    pd.DataFrame(demands, columns=[f"r{a}>r{b}" for a, b in pairs]).to_csv(
        files["traffic"], index=False, float_format="%.4f"
    )
    return files


class Shape(EnvConfig):
    steps: int
    agents: int
    obs: int
    state: int
    actions: int


class Noise(BatchedEnv):
    """Random observations of any shape, in episodes of equal length, to match a peer's batch."""

    Config = Shape

    def __init__(self, name, config, **options):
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

    def _reset(self, mask):
        self.time = -1
        return self.step(None)

    def step(self, action):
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

    def current_action_mask(self):
        return torch.ones(self.num_envs, self.config.agents, self.config.actions, dtype=torch.bool)


register_env("noise", Noise, standalone=False)
