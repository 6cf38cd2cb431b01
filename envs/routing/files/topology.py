"""Topologies from edge lists, GraphML, GML, node-link JSON, SNDlib XML and networkx graphs."""

import difflib
import json
import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import networkx as nx

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing import limits
from marl_zoo.envs.routing.files import tables
from marl_zoo.envs.routing.files.content import kind_of, read_text, to_number
from marl_zoo.envs.routing.files.graph_files import read_graph
from marl_zoo.envs.routing.files.names import clean, likeness
from marl_zoo.envs.routing.topology import Link, Pair, Topology, name_order, with_reverse_links

ROLES = {
    "source": tables.SOURCE,
    "target": tables.TARGET,
    "capacity": ("capacity", "linkspeedraw", "bandwidth", "cap", "bw"),
    "weight": ("weight", "metric", "cost"),
}


def read_topology(
    source: Path | nx.Graph, default_capacity: float | None = None, bidirectional: bool = False
) -> Topology:
    if not isinstance(source, Path):
        where, (links, order) = "topology", _graph_links(source, "topology", default_capacity)
    elif kind_of(source) in (".graphml", ".xml", ".gml", ".json"):
        where = str(source)
        links, order = _graph_links(read_graph(source), where, default_capacity)
    else:
        where, (links, order) = str(source), _edge_list(source, default_capacity)
    topology = Topology.of(with_reverse_links(links) if bidirectional else links, order)
    if not links:
        raise UserError(f"{where}: there are no links between routers.")
    _check_size(where, len(topology.routers), len(topology.links))
    if all(router.isdecimal() for router in topology.routers):
        return Topology(topology.links, topology.routers)
    return topology


def write_graph(graph: nx.Graph, default_capacity: float | None, path: Path) -> Path:
    """Save what routing uses of a graph, as node-link JSON."""
    links, order = _graph_links(graph, "topology", default_capacity)
    nodes, edges = [{"id": name} for name in order], [link._asdict() for link in links]
    document = {"directed": True, "multigraph": False, "nodes": nodes, "edges": edges}
    path.write_text(json.dumps(document, indent=1), encoding="utf-8")
    return path


def _check_size(where: str, routers: int, links: int) -> None:
    if routers > limits.MAX_ROUTERS or links > limits.MAX_LINKS:
        raise UserError(
            f"{where}: {routers:,} routers and {links:,} links; the limits are "
            f"{limits.MAX_ROUTERS:,} and {limits.MAX_LINKS:,}."
        )


def _link(where: str, ends: Pair, capacity: Any, weight: Any) -> Link:
    """A checked link. `weight` is None only where other links have one."""
    subject = f"{where}: link {ends[0]}>{ends[1]}"
    if any(">" in name or not name for name in ends):
        raise UserError(f"{subject} has a router whose name is empty or contains '>'. Rename it.")
    if capacity is None:
        raise UserError(f"{subject} has no capacity. Add one, or set default_capacity=.")
    if weight is None:
        raise UserError(f"{subject} has no weight. Give all links one, or none.")
    numbers = []
    for name, value in (("capacity", capacity), ("weight", weight)):
        numbers.append(to_number(value))
        if not limits.SMALLEST_CAPACITY <= numbers[-1] <= limits.LARGEST_NUMBER:
            raise UserError(
                f"{subject} has the {name} {value!s:.40}. Give a positive number "
                f"({limits.SMALLEST_CAPACITY:g} to {limits.LARGEST_NUMBER:g}), or remove the link."
            )
    return Link(*ends, *numbers)


def _edge_list(path: Path, default_capacity: float | None) -> tuple[list[Link], list[str]]:
    text = read_text(path, limits.MAX_TOPOLOGY_BYTES)
    header = tables.find_header(
        text,
        lambda cells: sum(bool(tables.columns_named(cells, each)) for each in ROLES.values()),
        tables.WORD,
    )
    columns = tables.named_columns(path, header, ROLES) if header else {}
    required = {"source", "target"} | (set() if default_capacity else {"capacity"})
    if header is None or not required <= columns.keys():
        raise UserError(
            f"{path}, line {header.line if header else 1}: the header has no "
            f"{' or '.join(sorted(required - columns.keys()))} column. "
            "An edge list starts with source,target,capacity and optionally weight."
        )
    others = [cell for column, cell in enumerate(header.cells) if column not in columns.values()]
    for role in ROLES.keys() - columns.keys():
        for cell in others:
            is_part = any(spelling in cell.lower() for spelling in ROLES[role])
            if is_part or difflib.get_close_matches(cell.lower(), [role], cutoff=0.8):
                raise UserError(
                    f"{path}, line {header.line}: "
                    f"rename the column {cell!r} to {role}, or remove it."
                )

    numeric = [role for role in ("capacity", "weight") if role in columns]
    table = tables.Table(path, text, header, [columns[role] for role in numeric])
    sources, targets = table.words(columns["source"]), table.words(columns["target"])
    _check_size(str(path), len({*sources, *targets}), len(sources))
    given = {role: table.numbers([columns[role]], blank=math.nan)[:, 0] for role in numeric}
    weighted = not all(map(math.isnan, given.get("weight", [])))

    links: dict[Pair, Link] = {}
    spellings: dict[str, str] = {}
    for row, (line, *ends) in enumerate(zip(sources.index, sources, targets, strict=True)):
        for name in ends:
            if (other := spellings.setdefault(likeness(name), name)) != name:
                raise table.error(
                    line, f"{name} and {other} look like one router. Use one spelling"
                )
        pair = (ends[0], ends[1])
        if pair in links:
            raise table.error(
                line,
                f"link {'>'.join(pair)} is listed again. Give one row, with the total capacity",
            )
        if pair[0] != pair[1]:
            cells = {role: given[role][row] for role in given if not math.isnan(given[role][row])}
            capacity = cells.get("capacity", default_capacity)
            weight = cells.get("weight") if weighted else 1
            links[pair] = _link(f"{path}, line {line}", pair, capacity, weight)
    # An edge list states no order of routers, unless it plainly follows the alphabet.
    order = list(dict.fromkeys(sources))
    is_plain = order == sorted(spellings.values(), key=name_order)
    return list(links.values()), order if is_plain else []


def _graph_links(
    graph: nx.Graph, where: str, default_capacity: float | None
) -> tuple[list[Link], list[str]]:
    """An undirected link runs both ways at full capacity; parallel links add up."""
    _check_size(where, len(graph), graph.number_of_edges())
    names = {node: clean(node) for node in graph}
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise UserError(f"{where}: two routers are called {repeated[0]}. Rename one.")
    defaults = graph.graph.get("edge_default", {})
    edges = [(a, b, defaults | data) for a, b, data in graph.edges(data=True) if a != b]
    weighted = any(_attribute(data, "weight") is not None for *_, data in edges)
    links: dict[Pair, Link] = {}
    for a, b, data in edges:
        capacity = _attribute(data, "capacity", default_capacity)
        weight = _attribute(data, "weight") if weighted else 1
        for ends in [(names[a], names[b]), (names[b], names[a])][: 1 if graph.is_directed() else 2]:
            link = _link(where, ends, capacity, weight)
            if twin := links.get(ends):
                link = Link(*ends, link.capacity + twin.capacity, min(link.weight, twin.weight))
            links[ends] = link
    return list(links.values()), list(names.values())


def _attribute(data: Mapping[Any, Any], role: str, default: Any = None) -> Any:
    values = {tables.heading(str(key)): value for key, value in data.items() if value is not None}
    return next((values[name] for name in ROLES[role] if name in values), default)
