"""Who decides what: demands, their candidate paths, and the splits that routers own."""

from collections.abc import Sequence
from itertools import pairwise

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing.config import Control
from marl_zoo.envs.routing.paths import Route, as_graph
from marl_zoo.envs.routing.topology import Pair, Topology, name_order, pair_order

Array = NDArray[np.float64]
Index = NDArray[np.int64]
Choice = tuple[Pair, int | str]
"""A split, named (router, destination), and one of its options: a path's rank or a next hop."""


class Network:
    """Index tables over L links, D demands, P paths and N agents.

    Failed links leave the agents, their splits and what they observe as they were.
    """

    def __init__(
        self,
        topology: Topology,
        demands: Sequence[Pair],
        candidates: Sequence[Sequence[Route]],
        control: Control,
        failed: frozenset[Pair] = frozenset(),
    ) -> None:
        self.topology = topology
        self.demands = demands
        self.control = control
        self.failed = failed
        self.capacity: Array = np.array([link.capacity for link in topology.links])
        self.link_number = {link[:2]: number for number, link in enumerate(topology.links)}

        self.paths = [route for routes in candidates for route in routes]
        choices = [
            self._choices_along(route, rank)
            for routes in candidates
            for rank, route in enumerate(routes)
        ]
        columns = self._assign_splits(choices)
        self.visible_links = self._visible_links()

        detours = self._detours(candidates)
        self.paths += detours
        choices += [[] for _ in detours]
        taken = [[columns[choice] for choice in along if choice in columns] for along in choices]
        depth = max(map(len, taken))
        # [P, H]: the entries of the flat joint action whose product is a path's share.
        # -1 stands for a factor of one.
        self.path_columns: Index = np.array([row + [-1] * (depth - len(row)) for row in taken])

        demand_number = {pair: number for number, pair in enumerate(demands)}
        self.path_demand: Index = np.array([demand_number[p[0], p[-1]] for p in self.paths])
        self.path_works = np.array([failed.isdisjoint(pairwise(path)) for path in self.paths])
        # One entry for each link of each path, path by path.
        self.hop_path: Index = np.repeat(range(len(self.paths)), [len(p) - 1 for p in self.paths])
        self.hop_link: Index = np.array(
            [self.link_number[hop] for path in self.paths for hop in pairwise(path)]
        )

    def _choices_along(self, route: Route, rank: int) -> list[Choice]:
        if self.control == "ingress":
            return [((route[0], route[-1]), rank)]
        return [((router, route[-1]), next_hop) for router, next_hop in pairwise(route)]

    def _assign_splits(self, choices: list[list[Choice]]) -> dict[Choice, int]:
        """Make an agent of each router that has a choice. Returns each option's action column."""
        options: dict[Pair, set[int | str]] = {}
        for along in choices:
            for split, option in along:
                options.setdefault(split, set()).add(option)
        owned: dict[str, list[list[Choice]]] = {}
        for split in sorted(options, key=pair_order):
            if len(options[split]) > 1:
                ordered = sorted(options[split], key=lambda option: name_order(str(option)))
                owned.setdefault(split[0], []).append([(split, option) for option in ordered])
        if not owned:
            raise UserError(
                "Every demand has a single path, so the routers have nothing to decide. "
                "Add links, or set bidirectional=true if each listed link runs both ways."
            )
        self.agents = tuple(owned)
        self.splits = tuple(tuple(map(len, splits)) for splits in owned.values())
        self.action_size = max(map(sum, self.splits))
        self.options = {
            agent * self.action_size + position: choice
            for agent, splits in enumerate(owned.values())
            for position, choice in enumerate(choice for split in splits for choice in split)
        }
        return {choice: column for column, choice in self.options.items()}

    def _visible_links(self) -> list[list[int]]:
        """For each agent, the links of every path on which it may have a say."""
        seen: dict[str, set[Pair]] = {agent: set() for agent in self.agents}
        for path in self.paths:
            for router in seen.keys() & (path[:1] if self.control == "ingress" else path[:-1]):
                seen[router].update(pairwise(path))
        return [sorted(self.link_number[hop] for hop in hops) for hops in seen.values()]

    def _detours(self, candidates: Sequence[Sequence[Route]]) -> list[Route]:
        """The shortest working path of each demand that has lost all its candidates."""
        graph, detours = as_graph(self.topology, without=self.failed), []
        for (source, target), routes in zip(self.demands, candidates, strict=True):
            if not any(self.failed.isdisjoint(pairwise(route)) for route in routes):
                if not nx.has_path(graph, source, target):
                    raise UserError(
                        f"With failed_links down, {target} is unreachable from {source}. "
                        "Leave at least one path between them."
                    )
                detours.append(tuple(nx.shortest_path(graph, source, target, weight="weight")))
        return detours

    def equal_action(self) -> Array:
        """[N, A]: every split is even."""
        action = np.zeros((len(self.agents), self.action_size))
        for row, lengths in zip(action, self.splits, strict=True):
            row[: sum(lengths)] = 1 / np.repeat(lengths, lengths)
        return action
