"""Validated settings, and the YAML that they are written in."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from marl_zoo.envs.errors import UserError, unknown

MAX_YAML_BYTES = 1_000_000
MAX_YAML_VALUES = 200_000


class Settings(BaseModel):
    """Typed, frozen settings that refuse misspelt keys and values out of range."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_no_number(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        result = validate(value)
        if isinstance(value, bool) and type(result) in (int, float):
            raise ValueError("Input should be a number")
        return result

    @classmethod
    def parse(cls, values: Mapping[str, Any], kind: str = "setting") -> Self:
        """Validate `values`; `kind` is what an error message calls one of them."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A misspelt key also leaves the right one missing; the misspelling is the cause.
            problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        name = ".".join(map(str, problem["loc"]))
        reason = problem["msg"].removeprefix("Value error, ")
        reason += "" if reason.endswith((".", "?")) else "."
        if problem["type"] == "extra_forbidden":
            if len(problem["loc"]) > 1:
                raise UserError(f"Unknown {kind} {name!r}.")
            raise unknown(kind, name, cls.model_fields)
        if problem["type"] == "missing":
            raise UserError(f"The {kind} {name!r} is required.")
        if not name:
            raise UserError(reason)
        raise UserError(f"Bad {kind} {name}={problem['input']!r:.80}: {reason}")


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Read YAML 1.2, in which `5e-4` is a number and `no` is a word."""
    try:
        document = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        reason = " ".join(str(getattr(error, "problem", None) or error).split())
        raise UserError(f"{where}: not valid YAML: {reason}.") from None
    pending, count = [document], 0
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            count += len(value)
            pending.extend(value.values() if isinstance(value, dict) else value)
        if count > MAX_YAML_VALUES:
            raise UserError(f"{source}: expands to more than {MAX_YAML_VALUES:,} values.")
    return document


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a file of `key: value` settings."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_YAML_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_YAML_BYTES:
        raise UserError(f"{path}: larger than the limit of {MAX_YAML_BYTES:,} bytes.")
    document = parse_yaml(content, str(path))
    if not isinstance(document, dict):
        raise UserError(f"{path}: expected lines of the form `key: value`.")
    return document


def dump_yaml(document: Mapping[str, Any]) -> str:
    """Plain data as YAML, with its keys in their given order."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(dict(document), text)
    return text.getvalue()
