"""A picture of a network, with each link coloured by its utilisation."""

from functools import lru_cache
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from marl_zoo.envs.base import Frame
from marl_zoo.envs.routing.network import Array, Network
from marl_zoo.envs.routing.paths import as_graph
from marl_zoo.envs.routing.topology import Topology

# Frames of 800×560 pixels, of which the network takes this many.
WIDTH, HEIGHT = 680, 500
MARGIN = 40
LANE_OFFSET = 3.5
LOAD_COLOURS = LinearSegmentedColormap.from_list(
    "load", ["#d5dde5", "#5aa9d6", "#f2c53d", "#e8702a", "#a50f15"]
)


def _layout(topology: Topology) -> dict[str, Array]:
    """Pixel positions: layers from left to right where there is no cycle, otherwise by springs."""
    graph = as_graph(topology)
    if nx.is_directed_acyclic_graph(graph):
        layers = [
            sorted(layer, key=topology.routers.index) for layer in nx.topological_generations(graph)
        ]
        places = {
            router: (depth, (len(layer) - 1) / 2 - rank)
            for depth, layer in enumerate(layers)
            for rank, router in enumerate(layer)
        }
    else:
        places = nx.kamada_kawai_layout(graph.to_undirected(), weight=None)
    points = np.array(list(places.values()), dtype=float)
    unit = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(1e-9)
    return dict(zip(places, MARGIN + unit * (np.array([WIDTH, HEIGHT]) - 2 * MARGIN), strict=True))


class Picture:
    """Built once for a network; a frame changes only the colours and the title."""

    def __init__(self, network: Network, full_scale: float) -> None:
        figure = Figure(figsize=(8, 5.6), dpi=100)
        self.canvas: Any = FigureCanvasAgg(figure)
        axes = figure.add_axes(
            (0.01, 0.03, WIDTH / 800, HEIGHT / 560), xlim=(0, WIDTH), ylim=(0, HEIGHT)
        )
        axes.set_axis_off()
        self.title = figure.text(0.03, 0.95, "", size=12)

        places, links = _layout(network.topology), network.topology.links
        ends = np.array([[places[link.source], places[link.target]] for link in links])
        along = ends[:, 1] - ends[:, 0]
        direction = along / np.linalg.norm(along, axis=1, keepdims=True).clip(1e-9)
        # Opposite links run side by side, each on its right.
        two_way = np.array([(link.target, link.source) in network.link_number for link in links])
        ends += (LANE_OFFSET * two_way[:, None] * direction[:, ::-1] * [1, -1])[:, None]
        self.works = np.array([link[:2] not in network.failed for link in links])
        widths = 1.5 + 2.5 * np.sqrt(network.capacity / network.capacity.max())

        failed = LineCollection(list(ends[~self.works]), colors="0.6", linestyles="dotted")
        self.lines = LineCollection(list(ends[self.works]), linewidths=widths[self.works])
        self.lines.set_cmap(LOAD_COLOURS)
        self.lines.set_clim(0, full_scale)
        axes.add_collection(failed)
        axes.add_collection(self.lines)
        size = 10 if len(places) <= 30 else 6
        heads = (ends[:, 0] + 0.62 * along)[self.works]
        axes.quiver(
            *heads.T, *direction[self.works].T, pivot="mid", color="0.15", units="dots",
            width=size / 5, scale=1.25 / size,
            headwidth=4, headlength=4, headaxislength=3.5, zorder=3,
        )  # fmt: skip
        for router, (x, y) in places.items():
            fill = "#cfe3ff" if router in network.agents else "white"
            box = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": "0.3"}
            axes.text(
                x,
                y,
                router,
                size=size,
                ha="center",
                va="center",
                bbox=box,
                parse_math=False,
                zorder=4,
            )
        bar = figure.add_axes((0.88, 0.1, 0.022, 0.76))
        figure.colorbar(self.lines, cax=bar, label="link utilisation", extend="max")

    def draw(self, utilisation: Array, caption: str) -> Frame:
        self.lines.set_array(utilisation[self.works])
        self.title.set_text(f"{caption}    MLU {utilisation.max():.3g}")
        self.canvas.draw()
        return np.array(self.canvas.buffer_rgba())[..., :3].copy()


picture_of = lru_cache(maxsize=2)(Picture)
