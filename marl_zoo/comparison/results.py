"""Finished work, read back from its folder."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marl_zoo.agents.catalog import AGENTS
from marl_zoo.comparison.fingerprints import content_digest, read_input
from marl_zoo.envs.catalog import BASELINES
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.settings import Settings
from marl_zoo.evaluation import Scores
from marl_zoo.policy_file import read_policy
from marl_zoo.run_folder import Row, RunFolder

LABELS_FILE = "labels.json"
SCORES_FILE = "scores.json"


class Labels(Settings):
    """What a comparison calls a folder's result. Kept there, so that a report can be rebuilt."""

    agent: str
    env: str
    kind: str
    position: tuple[int, int] = (1_000_000, 1_000_000)
    """Of the environment and the agent in the plan."""
    code: str = ""
    """A digest of the user's own code, where that took part."""


def kind_of(origin: str, centralised: bool) -> str:
    return f"{origin}, centralised" if centralised else origin


@dataclass(frozen=True)
class Result:
    """One seed of a learned agent or, with no seed, a rule baseline or a pretrained model."""

    folder: Path
    labels: Labels
    agent: str
    env: str
    env_version: int
    note: str
    env_kwargs: dict[str, Any]
    settings: dict[str, Any]
    test: Scores
    validation: Scores | None = None
    seed: int | None = None
    rows: Sequence[Row] = ()
    cost: dict[str, float] = field(default_factory=dict)


def read_result(path: Path, labels: Labels | None = None) -> Result:
    """The result in a finished folder. Nothing from it is executed."""
    try:
        if labels is None and (path / LABELS_FILE).exists():
            labels = Labels.parse(json.loads((path / LABELS_FILE).read_bytes()))
        return (_read_scores if (path / SCORES_FILE).exists() else _read_run)(path, labels)
    except UserError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged ({type(error).__name__}: {error}).") from None


def _read_scores(path: Path, labels: Labels | None) -> Result:
    record = json.loads((path / SCORES_FILE).read_bytes())
    model = record.pop("model")
    kind = "pretrained" if model else rule_kind(record["agent"])
    labels = labels or Labels(agent=record["agent"], env=record["env"], kind=kind)
    return Result(path, labels, settings={"model": model} if model else {}, **record)


def rule_kind(name: str) -> str:
    return kind_of("rule", name in BASELINES and BASELINES[name].centralised)


def _read_run(path: Path, labels: Labels | None) -> Result:
    folder = RunFolder(path)
    config, summary = folder.read_config(), folder.read_summary() or {}
    if labels is None:
        centralised = config.agent in AGENTS and read_policy(folder.policy_file).centralised
        labels = Labels(agent=config.agent, env=config.env, kind=kind_of("learned", centralised))
    contents = {
        name: {"content": content_digest(read_input(copy))}
        for name in config.env_kwargs
        for copy in (folder.root / "inputs").glob("*/*")
        if config.env_kwargs[name] == copy.relative_to(folder.root).as_posix()
    }
    history = {"extra_steps": config.extra_steps, "init_from": config.init_from}
    return Result(
        path,
        labels,
        agent=config.agent,
        env=config.env,
        env_version=summary["env_version"],
        note=summary["note"],
        env_kwargs=config.env_kwargs | contents,
        settings=config.hyperparams | {name: value for name, value in history.items() if value},
        test=summary["test"],
        seed=config.seed,
        rows=folder.read_metrics(),
        cost={name: summary[name] for name in ("steps", "wall_seconds", "cpu_seconds")},
    )
