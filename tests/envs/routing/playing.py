"""Small networks and ways to play them, shared by the routing tests."""

import networkx as nx
import numpy as np
import pandas as pd
import torch

from marl_zoo.envs.catalog import BASELINES

PAIRS = ["A>B", "A>C", "B>A", "B>C", "C>A", "C>B"]


def triangle(capacity=100.0):
    graph = nx.cycle_graph("ABC")
    nx.set_edge_attributes(graph, capacity, "capacity")
    return graph


def write_traffic(path, rows):
    """Wide traffic for the triangle, at times 1000, 1001, ..."""
    times = pd.RangeIndex(1000, 1000 + len(rows), name="time")
    pd.DataFrame(rows, index=times, columns=PAIRS).to_csv(path)
    return path


def random_rows(count, seed=0):
    return np.random.default_rng(seed).integers(1, 60, (count, len(PAIRS))).astype(float)


def fixed_action(env, seed=0):
    """One uneven action, the same in every environment."""
    shape = (env.spec.n_agents, env.spec.action_size)
    scores = torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    return env.action_space.shares(scores).expand(env.num_envs, *shape)


def play(env, action):
    """The time steps of one batch of episodes, from its reset."""
    steps = [env.reset()]
    while not steps[-1].done.all():
        steps.append(env.step(action))
    return steps


def play_baseline(env, name):
    now = env.reset()
    controller = BASELINES[name](env)
    while not now.done.all():
        now = controller.step(now)
    return env.episode_metrics()


def first_shares(env):
    """{path: share} in the first step of the first episode."""
    table = env.chosen_splits().query("episode == 0 and step == 0")
    return dict(zip(table["path"], table["share"], strict=True))
