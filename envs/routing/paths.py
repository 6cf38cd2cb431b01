"""Candidate paths. A path is the tuple of the routers on it."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

import networkx as nx
import numpy as np

from marl_zoo.envs.errors import UserError, unknown
from marl_zoo.envs.routing.files.names import clean
from marl_zoo.envs.routing.limits import MAX_PATHS
from marl_zoo.envs.routing.topology import Link, Pair, Topology

Route = tuple[str, ...]


def as_graph(topology: Topology, without: Iterable[Pair] = ()) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from(topology.routers)
    graph.add_weighted_edges_from((a, b, weight) for a, b, _, weight in topology.links)
    graph.remove_edges_from(without)
    return graph


def all_paths(topology: Topology, demands: Sequence[Pair]) -> list[list[Route]]:
    """Every path of each demand, on a graph without cycles."""
    graph = as_graph(topology)
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [source for source, _ in nx.find_cycle(graph)]
        raise UserError(
            f"control=hop needs a network without cycles, but {'>'.join([*cycle, cycle[0]])} is "
            "one. Use control=ingress."
        )
    # Without dead ends in the graph, the search takes time in proportion to what it finds.
    towards = {
        target: graph.subgraph(nx.ancestors(graph, target) | {target}).copy()
        for target in {target for _, target in demands}
    }
    found, room = [], MAX_PATHS
    for source, target in demands:
        routes = list(islice(nx.all_simple_paths(towards[target], source, target), room + 1))
        room -= len(routes)
        if room < 0:
            raise UserError(f"control=hop gives over {MAX_PATHS:,} paths. Use control=ingress.")
        found.append(_shortest_first(graph, routes))
    return found


def shortest_paths(topology: Topology, demands: Sequence[Pair], k: int) -> list[list[Route]]:
    """Each demand's `k` shortest simple paths by weight (Yen's algorithm)."""
    from scipy.sparse import csgraph

    if len(demands) * k > MAX_PATHS:
        raise UserError(
            f"{len(demands):,} demands with k_paths={k} exceed the limit of {MAX_PATHS:,} paths. "
            "Lower k_paths."
        )
    graph, names = as_graph(topology), topology.routers
    number = {name: index for index, name in enumerate(names)}
    weights = nx.to_scipy_sparse_array(graph, dtype=float)
    weights.indices, weights.indptr = map(np.int32, (weights.indices, weights.indptr))
    found = []
    for source, target in demands:
        start, end = number[source], number[target]
        _, trees = csgraph.yen(weights, start, end, k, return_predecessors=True)
        routes = []
        for predecessor in trees.tolist():
            backwards = [end]
            while backwards[-1] != start:
                backwards.append(predecessor[backwards[-1]])
            routes.append([names[router] for router in reversed(backwards)])
        found.append(_shortest_first(graph, routes))
    return found


def _shortest_first(graph: nx.DiGraph, routes: list[list[str]]) -> list[Route]:
    def length(route: Route) -> float:
        return math.fsum(graph[a][b]["weight"] for a, b in pairwise(route))

    return sorted(map(tuple, routes), key=lambda route: (length(route), len(route), route))


def find_links(links: Sequence[Link], names: Iterable[str]) -> frozenset[Pair]:
    """The links that `failed_links` names."""
    known: dict[str, list[Pair]] = {}
    for a, b, *_ in links:
        known[f"{a}>{b}"] = [(a, b)]
        for both_ways in (f"{a}<>{b}", f"{b}<>{a}"):
            known.setdefault(both_ways, []).append((a, b))
    found = set()
    for name in names:
        spelling = re.sub(r" ?(<?)-?> ?", r"\1>", clean(name))
        if spelling not in known:
            raise unknown(
                "link", name, (each for each in known if ("<>" in spelling) == ("<>" in each))
            )
        found.update(known[spelling])
    return frozenset(found)
