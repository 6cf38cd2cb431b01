"""Units and battles as data: the files in maps/, and users' own."""

from functools import cache
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from marl_zoo.envs.errors import UserError, unknown
from marl_zoo.envs.settings import Settings, parse_yaml, read_yaml

MAX_UNITS = 250
Attribute = Literal["light", "armoured", "biological", "mechanical", "massive", "structure"]
Coordinate = Annotated[float, Field(ge=2, lt=30)]
Point = tuple[Coordinate, Coordinate]


class Weapon(Settings):
    damage: PositiveFloat
    bonus: dict[Attribute, NonNegativeFloat] = Field(default_factory=dict)
    range: NonNegativeFloat
    cooldown: PositiveFloat = 1
    wind_up: NonNegativeFloat = 0
    blows: PositiveInt = 1
    blow_gap: NonNegativeFloat = 0
    delay: NonNegativeFloat = 0
    projectile_speed: PositiveFloat | None = None
    hits_air: bool = False
    splash: NonNegativeFloat = 0
    sweep: NonNegativeFloat = 0
    explodes: bool = False


class Healing(Settings):
    rate: PositiveFloat
    range: NonNegativeFloat
    energy_cost: PositiveFloat
    energy: NonNegativeFloat
    max_energy: PositiveFloat
    recharge: NonNegativeFloat


class UnitType(Settings):
    health: PositiveFloat
    shield: NonNegativeFloat = 0
    armour: NonNegativeFloat = 0
    regeneration: NonNegativeFloat = 0
    speed: float = Field(ge=0, lt=5)  # any faster, and one loop's stride could end inside a wall
    acceleration: PositiveFloat = 1000
    radius: float = Field(ge=0.2, le=2)
    movement: Literal["walk", "stride", "fly"] = "walk"
    attributes: tuple[Attribute, ...] = ()
    cooldown_scale: PositiveFloat = 15
    weapon: Weapon | None = None
    healing: Healing | None = None

    @model_validator(mode="after")
    def _has_one_job(self) -> Self:
        if (self.weapon is None) == (self.healing is None):
            raise ValueError("a unit needs either `weapon` or `healing`")
        return self


class Group(Settings):
    unit: str
    count: PositiveInt = 1
    at: Point


class Battle(Settings):
    """Who fights whom, and where. docs/smac_battles.md describes each field."""

    terrain: str = "open"
    limit: int = Field(150, ge=1, le=100_000)
    allies: tuple[Group, ...] = Field(min_length=1)
    enemies: tuple[Group, ...] = Field(min_length=1)
    attack_move: Point | None = None
    attack_move_spread: tuple[float, float] = (0, 0)
    hunt: bool = False
    enemy_types: tuple[str, ...] | None = None
    units: dict[str, UnitType] = Field(default_factory=dict)

    def check_playable(self) -> None:
        if sum(group.count for group in self.allies + self.enemies) > MAX_UNITS:
            raise UserError(f"A battle holds at most {MAX_UNITS} units.")
        for side, team in {"allies": self.allies, "enemies": self.enemies}.items():
            kinds = [self.unit_type(group.unit) for group in team]
            if not any(kind.weapon for kind in kinds):
                raise UserError(f"The {side} need at least one unit with a weapon.")
        if self.enemy_types is not None and sorted(self.enemy_types) != list(self.type_bits):
            raise UserError(f"enemy_types must be a reordering of {list(self.type_bits)}.")

    @property
    def type_bits(self) -> tuple[str, ...]:
        """The unit types that observations tell apart: none, unless a team is mixed."""
        teams = [{group.unit for group in team} for team in (self.allies, self.enemies)]
        return tuple(sorted(teams[0] | teams[1])) if max(map(len, teams)) > 1 else ()

    def unit_type(self, name: str) -> UnitType:
        known = _built_in_units() | self.units
        if name not in known:
            raise unknown("unit", name, known)
        return known[name]


@cache
def packaged(name: str) -> Any:
    """The content of one of this package's YAML files."""
    return parse_yaml(resources.files(__package__).joinpath(name).read_bytes(), name)


@cache
def _built_in_units() -> dict[str, UnitType]:
    return {name: UnitType.parse(unit) for name, unit in packaged("units.yaml").items()}


def map_names() -> list[str]:
    files = resources.files(__package__).joinpath("maps").iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files)


def load_map(name: str) -> Battle:
    if name not in map_names():
        raise unknown("map", name, map_names())
    return Battle.parse(packaged(f"maps/{name}.yaml"))


def load_battle(path: Path) -> Battle:
    document = read_yaml(path)
    try:
        battle = Battle.parse(document, "battle setting")
        battle.check_playable()
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return battle
