"""From settings to a network and its traffic. The costly parts are shared within a process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from marl_zoo.envs.base import Split
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing.config import Control, RoutingConfig
from marl_zoo.envs.routing.features import LogScale
from marl_zoo.envs.routing.flows import Flows
from marl_zoo.envs.routing.network import Array, Network
from marl_zoo.envs.routing.paths import Route, all_paths, as_graph, find_links, shortest_paths
from marl_zoo.envs.routing.topology import PRESETS, Pair, Preset, Topology, pair_order
from marl_zoo.envs.routing.traffic import (
    GeneratedTraffic,
    RecordedTraffic,
    Recording,
    Traffic,
    stationary_samples,
)

if TYPE_CHECKING:
    from marl_zoo.envs.routing.files.matrices import TrafficTable

MIN_ROWS = 3
GRAVITY_MLU = 0.8
SCALING_SAMPLES = 2048


@dataclass(frozen=True)
class Scenario:
    network: Network
    traffic: Traffic
    typical_matrix: Array
    demand_scale: LogScale
    utilisation_scale: LogScale
    horizon: int
    buffer: float
    weighted: bool


def build_scenario(config: RoutingConfig, split: Split, device: torch.device) -> Scenario:
    preset = _preset(config)
    topology, horizon = preset.topology, config.horizon or preset.horizon
    control = config.control or preset.control
    k_paths = None if preset.layered_demands or control == "hop" else config.k_paths
    failed = find_links(topology.links, config.failed_links)

    traffic: Traffic
    if config.traffic is None:
        demands = preset.layered_demands or _all_pairs(topology)
        intact = _network(topology, demands, k_paths, control, frozenset())
        median = config.load * _median_demands(preset, intact)
        traffic, samples = GeneratedTraffic(median, horizon, device), stationary_samples(median)
    else:
        demands, training, test = _recordings(config, preset)
        intact = _network(topology, demands, k_paths, control, frozenset())
        traffic = RecordedTraffic(
            training, test, split, horizon=horizon, history=config.history, device=device
        )
        samples = training.scaling_rows()

    # Scales come from the intact network, so a failure changes nothing but what it should.
    flows = Flows(intact)
    samples = samples[samples.any(-1)]
    samples = samples[:: max(1, len(samples) // SCALING_SAMPLES)]
    equal = torch.cat([flows.utilisation(flows.equal_shares, rows) for rows in samples.split(256)])
    return Scenario(
        network=_network(topology, demands, k_paths, control, failed),
        traffic=traffic,
        typical_matrix=samples.double().mean(0).numpy(),
        demand_scale=LogScale(samples).to(device),
        utilisation_scale=LogScale(equal).to(device),
        horizon=horizon,
        buffer=preset.buffer if config.buffer is None else config.buffer,
        weighted=not preset.layered_demands,
    )


def _preset(config: RoutingConfig) -> Preset:
    if config.network is not None:
        return PRESETS[config.network]
    from marl_zoo.envs.routing.files.topology import read_topology

    return Preset(read_topology(config.topology, config.default_capacity, config.bidirectional))


@lru_cache(maxsize=4)
def _candidates(topology: Topology, demands: tuple[Pair, ...], k: int | None) -> list[list[Route]]:
    return all_paths(topology, demands) if k is None else shortest_paths(topology, demands, k)


@lru_cache(maxsize=8)
def _network(
    topology: Topology,
    demands: tuple[Pair, ...],
    k_paths: int | None,
    control: Control,
    failed: frozenset[Pair],
) -> Network:
    return Network(topology, demands, _candidates(topology, demands, k_paths), control, failed)


def _connected_pairs(topology: Topology) -> set[Pair]:
    graph = as_graph(topology)
    return {(source, target) for source in graph for target in nx.descendants(graph, source)}


def _unreachable(topology: Topology, pair: Pair, reason: str) -> UserError:
    advice = "Add the missing links"
    if nx.has_path(as_graph(topology).to_undirected(), *pair):
        advice += ", or set bidirectional=true if each listed link runs both ways"
    return UserError(f"{reason}, but {pair[1]} is unreachable from {pair[0]}. {advice}.")


def _all_pairs(topology: Topology) -> tuple[Pair, ...]:
    linked = [router for router, degree in as_graph(topology).degree if degree]
    pairs, connected = tuple(permutations(linked, 2)), _connected_pairs(topology)
    for pair in pairs:
        if pair not in connected:
            raise _unreachable(topology, pair, "Without traffic=, all routers send to each other")
    return pairs


def _median_demands(preset: Preset, network: Network) -> Tensor:
    """A layered graph's own figure, or a gravity model whose masses are routers' capacities."""
    if preset.layered_demands:
        return torch.full((len(network.demands),), float(preset.median_demand))
    mass = dict.fromkeys(preset.topology.routers, 0.0)
    for link in preset.topology.links:
        mass[link.source] += link.capacity / network.capacity.max()
    gravity = torch.tensor([mass[a] * mass[b] for a, b in network.demands], dtype=torch.float32)
    flows = Flows(network)
    return gravity * GRAVITY_MLU / flows.utilisation(flows.equal_shares, gravity).max()


def _recordings(
    config: RoutingConfig, preset: Preset
) -> tuple[tuple[Pair, ...], Recording, Recording | None]:
    """The demands, which the training file alone decides, and both files in their terms."""
    from marl_zoo.envs.routing.files.traffic import read_traffic

    assert config.traffic is not None
    topology = preset.topology
    table = read_traffic(config.traffic, topology, config.router_order)
    sources, targets = ({pair[end] for pair in table.pairs} for end in (0, 1))
    connected = _connected_pairs(topology)
    demands = tuple(
        sorted(((a, b) for a, b in connected if a in sources and b in targets), key=pair_order)
    )

    def as_recording(table: "TrafficTable") -> Recording:
        matrices = _columns(table, demands, topology, connected)
        return Recording(torch.from_numpy(matrices).mul_(config.load), table.times)

    training = as_recording(table)
    if len(training.matrices) < MIN_ROWS:
        raise UserError(
            f"{config.traffic}: training, validation and testing need at least {MIN_ROWS} "
            f"matrices, but there are {len(training.matrices)}."
        )
    if not training.scaling_rows().any():
        raise UserError(
            f"{config.traffic}: the first {len(training.scaling_rows())} matrices, which are for "
            "training, are all zero. Remove them."
        )
    if config.test_traffic is None:
        return demands, training, None
    test = read_traffic(config.test_traffic, topology, config.router_order)
    return demands, training, as_recording(test)


def _columns(
    table: "TrafficTable", demands: Sequence[Pair], topology: Topology, connected: set[Pair]
) -> np.ndarray:
    """[rows, D]: the table's columns in the order of `demands`, with zeros for absent ones."""
    number = {pair: column for column, pair in enumerate(demands)}
    used = np.flatnonzero(table.values.any(axis=0)).tolist()
    for pair in (table.pairs[column] for column in used):
        reason = f"{table.path} has traffic from {pair[0]} to {pair[1]}"
        if pair not in connected:
            raise _unreachable(topology, pair, reason)
        if pair not in number:
            raise UserError(
                f"{reason}, a pair that the training traffic does not name. "
                "Add it there, with zeros if need be, and train again."
            )
    matrices = np.zeros((len(table.values), len(demands)), dtype=np.float32)
    matrices[:, [number[table.pairs[column]] for column in used]] = table.values[:, used]
    return matrices
