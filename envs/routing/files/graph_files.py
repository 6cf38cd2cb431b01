"""GraphML, GML, node-link JSON and SNDlib networks, as networkx graphs."""

import json
import re
from collections import Counter
from collections.abc import Container
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import networkx as nx

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing import limits
from marl_zoo.envs.routing.files.content import child_text, kind_of, read_text, read_xml
from marl_zoo.envs.routing.files.names import clean
from marl_zoo.envs.routing.topology import Pair


def read_graph(path: Path) -> nx.Graph:
    try:
        if kind_of(path) == ".json":
            return _node_link(path, json.loads(read_text(path, limits.MAX_TOPOLOGY_BYTES)))
        if kind_of(path) == ".gml":
            return _labelled(_gml(read_text(path, limits.MAX_TOPOLOGY_BYTES)))
        root = read_xml(path, limits.MAX_TOPOLOGY_BYTES)
        if root.tag.endswith("graphml"):
            return _labelled(nx.parse_graphml(ElementTree.tostring(root), force_multigraph=True))
        return _sndlib(path, root)
    except UserError:
        raise
    except (nx.NetworkXException, ValueError, RecursionError) as error:
        raise UserError(f"{path}: cannot read the graph: {clean(error):.200}.") from None
    except (LookupError, TypeError, AttributeError) as error:
        # networkx trusts the structure of what it is given.
        raise UserError(f"{path}: a node or link is malformed ({error!r:.100}).") from None


def _gml(text: str) -> nx.Graph:
    # Topology Zoo has parallel links without saying so.
    text = re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    # networkx would take 1e+10 for the number 1, and an attribute e of 10.
    text = re.sub(r'"[^"]*"|(?<=\s)(\d+)(?=[eE][+-]?\d)', lambda m: m[0] + ".0" * bool(m[1]), text)
    return nx.parse_gml(text, label="id")


def _labelled(graph: nx.Graph) -> nx.Graph:
    """Name routers by their labels. Those that share one get their ids appended."""
    labels = {node: clean(label or node) for node, label in graph.nodes(data="label")}
    counts = Counter(labels.values())
    names = {node: f"{name}#{node}" if counts[name] > 1 else name for node, name in labels.items()}
    return nx.relabel_nodes(graph, names)


def _node_link(path: Path, document: Any) -> nx.Graph:
    if not isinstance(document, dict) or not (
        "nodes" in document and {"links", "edges"} & {*document}
    ):
        raise UserError(f'{path}: expected node-link JSON, with "nodes" and "links" (or "edges").')
    key = "links" if "links" in document else "edges"
    for number, node in enumerate(document["nodes"]):
        node["id"] = clean(node.get("id", number))
    declared = {node["id"] for node in document["nodes"]}
    for link in document[key]:
        link["source"], link["target"] = _declared_ends(
            path, link["source"], link["target"], declared
        )
    ends = {(link["source"], link["target"]) for link in document[key]}
    # A file that does not say whether it is directed shows it by listing both directions.
    directed = any((b, a) in ends for a, b in ends if a != b)
    graph = nx.node_link_graph(document, directed=directed, edges=key)
    if graph.number_of_edges() != len(document[key]):
        raise UserError(
            f'{path}: a link is listed twice. Set "directed" or "multigraph" to true, or remove it.'
        )
    return graph


def _sndlib(path: Path, root: ElementTree.Element) -> nx.Graph:
    if (structure := root.find("{*}networkStructure")) is None:
        raise UserError(f"{path}: neither GraphML nor an SNDlib network with a networkStructure.")
    graph = nx.MultiGraph()
    graph.add_nodes_from(clean(node.attrib["id"]) for node in structure.iterfind("*/{*}node"))
    for link in structure.iterfind("*/{*}link"):
        # Additional modules are for sale, not installed.
        capacity = child_text(link, "preInstalledModule/capacity")
        installed = capacity if capacity.strip("0.") else None
        ends = _declared_ends(path, child_text(link, "source"), child_text(link, "target"), graph)
        graph.add_edge(*ends, capacity=installed)
    return graph


def _declared_ends(path: Path, source: object, target: object, declared: Container[str]) -> Pair:
    ends = clean(source), clean(target)
    for name in ends:
        if name not in declared:
            raise UserError(
                f"{path}: link {'>'.join(ends)} ends at {name!r}, which is not the id of a node. "
                "Correct it, or add the node."
            )
    return ends
