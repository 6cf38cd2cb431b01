"""The settings of the packet-routing environments."""

from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from marl_zoo.envs.base import EnvConfig

Control = Literal["ingress", "hop"]


class RoutingConfig(EnvConfig):
    """A setting left at None takes the network's own default."""

    input_files: ClassVar[tuple[str, ...]] = ("topology", "traffic", "test_traffic")

    network: Literal["small", "large", "xlarge", "abilene"] | None = None
    topology: Any = None
    """A file or a networkx graph."""
    traffic: Path | None = None
    test_traffic: Path | None = None

    control: Control | None = None
    k_paths: int = Field(4, ge=2, le=32)
    buffer: float | None = Field(None, ge=0, le=1000)
    """How many steps' worth of its capacity may wait at a link."""
    horizon: int | None = Field(None, ge=1, le=10_000)
    load: float = Field(1.0, ge=1e-12, le=1e12)
    """Multiplies all traffic."""
    history: int = Field(1, ge=1, le=10_000)
    """Above 1, routers also see the mean of this many past rows of measured traffic."""
    failed_links: tuple[str, ...] = ()
    """Each is "A>B", or "A<>B" for both directions."""

    bidirectional: bool = False
    """Whether a link that is listed in one direction only also runs in the other."""
    default_capacity: PositiveFloat | None = None
    """For links that the topology gives no capacity."""
    router_order: tuple[str, ...] = ()
    """The order of rows and columns in traffic matrices that carry no names."""

    @field_validator("topology")
    @classmethod
    def _file_or_graph(cls, value: Any) -> Any:
        if isinstance(value, str | PathLike):
            return Path(value).expanduser()
        if value is not None and not hasattr(value, "is_directed"):
            raise ValueError("Expected a file or a networkx graph")
        return value

    @field_validator("traffic", "test_traffic")
    @classmethod
    def _from_home(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @field_validator("failed_links", "router_order", mode="before")
    @classmethod
    def _names(cls, value: Any) -> Any:
        """Take "A>B,B>C" for a list, a pair for a link, and numbers for names."""
        if isinstance(value, str):
            return [name.strip() for name in value.split(",") if name.strip()]
        if isinstance(value, list | tuple):
            return [">".join(map(str, v)) if isinstance(v, list | tuple) else str(v) for v in value]
        return value

    @model_validator(mode="after")
    def _one_network(self) -> Self:
        if self.network is None and self.topology is None:
            raise ValueError("packet_routing needs a network: add --env-kwargs topology=FILE")
        if self.network is not None and self.topology is not None:
            raise ValueError(
                f"The {self.network} network is built in. For topology=, use --env packet_routing"
            )
        if self.test_traffic is not None and self.traffic is None:
            raise ValueError("test_traffic= needs traffic=, the measurements to train on")
        return self

    def write_input(self, setting: str, folder: Path) -> Path:
        from marl_zoo.envs.routing.files.topology import write_graph

        return write_graph(self.topology, self.default_capacity, folder / f"{setting}.json")
