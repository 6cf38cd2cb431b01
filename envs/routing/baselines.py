"""Rule baselines. They set path shares directly."""

import math
from abc import abstractmethod
from collections import defaultdict
from itertools import pairwise

import numpy as np
import torch

from marl_zoo.envs.base import Controller, TimeStep
from marl_zoo.envs.routing.env import RoutingEnv
from marl_zoo.envs.routing.lp import optimiser_for, solve_episodes
from marl_zoo.envs.routing.network import Array, Network
from marl_zoo.envs.routing.paths import Route
from marl_zoo.envs.routing.static_split import best_fixed_split


class FixedSplit(Controller):
    """Routes every matrix in the same way."""

    centralised = False

    def __init__(self, env: RoutingEnv) -> None:
        super().__init__(env)
        self.weights = torch.tensor(self.path_weights(env), dtype=torch.float32, device=env.device)

    @abstractmethod
    def path_weights(self, env: RoutingEnv) -> Array:
        """[P]: each demand is split in proportion to these."""

    def step(self, now: TimeStep) -> TimeStep:
        after: TimeStep = self.env.route(self.weights)
        return after


class ShortestPath(FixedSplit):
    """One path by weight, as OSPF."""

    def path_weights(self, env: RoutingEnv) -> Array:
        chosen = {routes[0] for routes in _working_paths(env.network)}
        return np.array([float(path in chosen) for path in env.network.paths])


class Ecmp(FixedSplit):
    """Equal over the equal-cost next hops; on the layered graphs, over all next hops."""

    def path_weights(self, env: RoutingEnv) -> Array:
        network = env.network
        shares: dict[Route, float] = {}
        for routes in _working_paths(network):
            if env.scenario.weighted:
                least = _length(network, routes[0])
                routes = [route for route in routes if math.isclose(_length(network, route), least)]
            shares |= _split_at_each_hop(network, routes, np.ones_like(network.capacity))
        return np.array([shares.get(path, 0.0) for path in network.paths])


class Wcmp(FixedSplit):
    """In proportion to the next link's capacity (hop) or the path's bottleneck (ingress)."""

    def path_weights(self, env: RoutingEnv) -> Array:
        network = env.network
        shares: dict[Route, float] = {}
        if network.control == "ingress":
            starts = np.searchsorted(network.hop_path, range(len(network.paths)))
            return np.minimum.reduceat(network.capacity[network.hop_link], starts)
        for routes in _working_paths(network):
            shares |= _split_at_each_hop(network, routes, network.capacity)
        return np.array([shares.get(path, 0.0) for path in network.paths])


class StaticLp(FixedSplit):
    """The fixed split with the least mean MLU ÷ optimum over the training matrices."""

    centralised = True

    def path_weights(self, env: RoutingEnv) -> Array:
        return best_fixed_split(optimiser_for(env.scenario), env.traffic.training_matrices())


class OptimalLp(Controller):
    """The optimum for the very matrix being routed: a bound, which no real router can reach."""

    lag = 0

    def __init__(self, env: RoutingEnv) -> None:
        super().__init__(env)
        self.shares = solve_episodes(optimiser_for(env.scenario).best_shares, env.episodes)
        self.row = 1 - self.lag

    def step(self, now: TimeStep) -> TimeStep:
        after: TimeStep = self.env.route(self.shares[:, self.row].to(self.env.device))
        self.row = min(self.row + 1, self.env.spec.horizon)
        return after


class PreviousLp(OptimalLp):
    """The optimum for the last matrix."""

    lag = 1


def _working_paths(network: Network) -> list[list[Route]]:
    """Each demand's paths that avoid the failed links, shortest first."""
    routes: list[list[Route]] = [[] for _ in network.demands]
    for number in np.flatnonzero(network.path_works):
        routes[network.path_demand[number]].append(network.paths[number])
    return routes


def _length(network: Network, route: Route) -> float:
    return sum(network.topology.links[network.link_number[hop]].weight for hop in pairwise(route))


def _split_at_each_hop(network: Network, routes: list[Route], weight: Array) -> dict[Route, float]:
    """Shares of one demand's routes when each router splits over next hops by link `weight`."""
    onward: dict[Route, dict[str, float]] = defaultdict(dict)
    for route in routes:
        for hops, hop in enumerate(pairwise(route), start=1):
            onward[route[:hops]][hop[1]] = weight[network.link_number[hop]]
    return {
        route: math.prod(
            onward[route[:hops]][route[hops]] / sum(onward[route[:hops]].values())
            for hops in range(1, len(route))
        )
        for route in routes
    }
