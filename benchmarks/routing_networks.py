"""Random backbones and traffic of any size, for benchmarks and tests."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd


def random_backbone(routers: int, seed: int = 0) -> nx.Graph:
    """Routers on a plane, each linked to its three nearest and along a spanning tree."""
    rng = np.random.default_rng(seed)
    places = rng.random((routers, 2))
    distance = np.linalg.norm(places[:, None] - places, axis=-1)
    pairs = list(nx.minimum_spanning_edges(nx.from_numpy_array(distance), data=False))
    pairs += [(a, int(b)) for a in range(routers) for b in distance[a].argsort()[1:4]]
    graph = nx.Graph()
    for a, b in pairs:
        capacity = float(rng.choice([2500, 10_000, 10_000, 40_000]))
        graph.add_edge(f"R{a}", f"R{b}", capacity=capacity, weight=round(1000 * distance[a, b]) + 1)
    return graph


def random_traffic(routers: list[str], rows: int, seed: int = 0) -> pd.DataFrame:
    """Five-minute gravity traffic with a daily cycle and slowly drifting noise, as a wide table."""
    rng = np.random.default_rng(seed)
    mass = dict(zip(routers, rng.lognormal(0, 0.8, len(routers)), strict=True))
    gravity = pd.Series({f"{a}>{b}": mass[a] * mass[b] for a in mass for b in mass if a != b})
    noise = rng.standard_normal((rows, len(gravity)))
    for row in range(1, rows):
        noise[row] = 0.95 * noise[row - 1] + np.sqrt(1 - 0.95**2) * noise[row]
    day = 1 + 0.4 * np.sin(2 * np.pi * np.arange(rows) / 288)
    values = np.exp(0.5 * noise) * day[:, None] * (10_000 * gravity / gravity.sum()).to_numpy()
    times = pd.date_range("2024-01-01", periods=rows, freq="5min", name="time")
    return pd.DataFrame(values, index=times, columns=gravity.index)


def write_network(folder: Path, routers: int, rows: int, seed: int = 0) -> dict[str, Path]:
    """Write a backbone and its traffic as CSV; returns the settings for `packet_routing`."""
    graph = random_backbone(routers, seed)
    files = {"topology": folder / "topology.csv", "traffic": folder / "traffic.csv"}
    folder.mkdir(parents=True, exist_ok=True)
    nx.to_pandas_edgelist(graph.to_directed()).to_csv(files["topology"], index=False)
    random_traffic(list(graph), rows, seed).to_csv(files["traffic"], float_format="%.5g")
    return files
