"""Routers and links, and the four built-in networks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from marl_zoo.envs.routing.config import Control

Pair = tuple[str, str]


class Link(NamedTuple):
    source: str
    target: str
    capacity: float
    weight: float = 1.0


def name_order(name: str) -> tuple[bool, int, str]:
    """Sorts names alphabetically, then whole numbers by value."""
    is_number = name.isdecimal()
    return is_number, len(name) if is_number else 0, name


def pair_order(pair: Pair | Link) -> tuple[object, ...]:
    return name_order(pair[0]), name_order(pair[1])


@dataclass(frozen=True)
class Topology:
    """Directed links. They are kept sorted, so that no result depends on a file's order."""

    links: tuple[Link, ...]
    matrix_order: tuple[str, ...] = ()
    """The routers as a matrix without names would list them; empty where that is unclear."""

    @classmethod
    def of(cls, links: Iterable[Link], matrix_order: Iterable[str] = ()) -> "Topology":
        return cls(tuple(sorted(links, key=pair_order)), tuple(matrix_order))

    @cached_property
    def routers(self) -> tuple[str, ...]:
        ends = {name for link in self.links for name in link[:2]}
        return tuple(sorted(ends.union(self.matrix_order), key=name_order))


def with_reverse_links(links: Iterable[Link]) -> list[Link]:
    """Add the missing opposite of each link, with the same capacity and weight."""
    given = {link[:2]: link for link in links}
    opposite = {(b, a): link._replace(source=b, target=a) for (a, b), link in given.items()}
    return list((opposite | given).values())


@dataclass(frozen=True)
class Preset:
    """A topology and its defaults."""

    topology: Topology
    control: Control = "ingress"
    horizon: int = 24
    buffer: float = 0.0
    layered_demands: tuple[Pair, ...] = ()
    """Set on the layered graphs, where every simple path is a candidate."""
    median_demand: float = 0.0


def _links(text: str) -> list[Link]:
    entries = (entry.replace(">", " ").split() for entry in text.split(","))
    return [Link(source, target, *map(float, numbers)) for source, target, *numbers in entries]


def _layered(links: str, demands: str, median: float, control: Control, horizon: int) -> Preset:
    pairs = tuple((demand[0], demand[-1]) for demand in demands.split())
    return Preset(Topology.of(_links(links)), control, horizon, 0.25, pairs, median)


# The layered graphs are those of Mao et al.'s routing demo. In the small one, E>F has capacity
# 100 rather than 200, with which an equal split would always be optimal.
_SMALL = "A>C 100, A>E 100, B>E 100, B>D 100, E>F 100, F>C 100, F>D 100"
_LARGE = """
    A>1 400, A>2 600, B>2 600, B>3 400,
    1>6 100, 1>4 300, 2>4 600, 2>5 600, 3>5 300, 3>8 100,
    4>6 300, 4>7 600, 5>7 600, 5>8 300,
    6>C 400, 7>C 600, 7>D 600, 8>D 400"""
_XLARGE = """
    A>1 400, A>2 600, B>2 600, B>3 400, C>3 600, C>4 400,
    1>8 100, 1>5 300, 2>5 600, 2>6 600, 3>6 300, 3>7 600, 4>7 300, 4>11 100,
    5>8 600, 5>9 300, 6>9 400, 6>10 600, 7>10 600, 7>11 400,
    8>15 100, 8>12 300, 9>12 600, 9>13 600, 10>13 300, 10>14 600, 11>14 300, 11>18 100,
    12>15 600, 12>16 300, 13>16 400, 13>17 600, 14>17 600, 14>18 400,
    15>D 600, 16>D 300, 16>E 400, 17>E 600, 17>F 600, 18>F 400"""
# The Abilene backbone in 2004: Mbit/s and OSPF weights, the same in both directions.
_ABILENE = """
    ATLAM5>ATLAng 9920 1, ATLAng>HSTNng 9920 1176, ATLAng>IPLSng 2480 587,
    ATLAng>WASHng 9920 846, CHINng>IPLSng 9920 260, CHINng>NYCMng 9920 700,
    DNVRng>KSCYng 9920 639, DNVRng>SNVAng 9920 1295, DNVRng>STTLng 9920 2095,
    HSTNng>KSCYng 9920 902, HSTNng>LOSAng 9920 1893, IPLSng>KSCYng 9920 548,
    LOSAng>SNVAng 9920 366, NYCMng>WASHng 9920 233, SNVAng>STTLng 9920 861"""


def _abilene() -> Preset:
    links = with_reverse_links(_links(_ABILENE))
    return Preset(Topology.of(links, sorted({link.source for link in links})))


PRESETS = {
    "small": _layered(_SMALL, "A>C B>D", 45, "ingress", 20),
    "large": _layered(_LARGE, "A>C A>D B>C B>D", 170, "hop", 50),
    "xlarge": _layered(_XLARGE, "A>D A>E B>D B>F C>E C>F", 130, "hop", 100),
    "abilene": _abilene(),
}
