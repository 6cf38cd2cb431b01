"""Finished work, read back from folders and grouped by environment and agent."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from marl_zoo.agents.catalog import AGENTS
from marl_zoo.comparison.fingerprints import content_digest, read_input
from marl_zoo.comparison.plan import describe
from marl_zoo.envs.catalog import BASELINES, ENVS
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.settings import Settings
from marl_zoo.envs.spec import ActionKind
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
    kind = "pretrained" if model else _rule_kind(record["agent"])
    labels = labels or Labels(agent=record["agent"], env=record["env"], kind=kind)
    return Result(path, labels, settings={"model": model} if model else {}, **record)


def _rule_kind(name: str) -> str:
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


def find_results(places: Sequence[Path]) -> tuple[list[Result], list[str]]:
    """All that lies under these folders, and what was passed over. Unlike runs are never pooled."""
    results: list[Result] = []
    remarks = []
    for place in places:
        if not place.is_dir():
            raise UserError(f"{place} is not a folder.")
        for path in sorted({file.parent for file in _markers(place)}):
            if (path / SCORES_FILE).exists() or RunFolder(path).summary_file.exists():
                results.append(read_result(path))
            else:
                remarks.append(f"{path} is left out: it has not finished.")
    if not results:
        raise UserError(f"There is no finished run in {', '.join(map(str, places))}.")
    results += [baseline for result in results for baseline in _baselines_beside(result)]
    results.sort(key=lambda result: result.labels.position)
    tasks = _group(results, map(_task_settings, results))
    labelled = []
    for env_label, members in zip(_distinct(tasks, "env"), tasks, strict=True):
        entries = _group(members.results, map(_entry_settings, members.results))
        for label, entry in zip(_distinct(entries, "agent"), entries, strict=True):
            labels = entry.results[0].labels.model_copy(update={"agent": label, "env": env_label})
            # A copy of a run is not another seed.
            by_seed = {result.seed or 0: result for result in reversed(entry.results)}
            labelled += [replace(by_seed[seed], labels=labels) for seed in sorted(by_seed)]
    return labelled, remarks


def _markers(place: Path) -> Iterator[Path]:
    yield from place.rglob(RunFolder(place).policy_file.name)
    yield from (file for file in place.rglob(SCORES_FILE) if file.with_name(LABELS_FILE).exists())


def _baselines_beside(run: Result) -> Iterator[Result]:
    """`train` scores the rule baselines on its own test episodes."""
    summary = RunFolder(run.folder).read_summary() or {}
    for name, test in summary.get("baselines", {}).items():
        labels = Labels(agent=name, env=run.labels.env, kind=_rule_kind(name))
        yield replace(
            run, labels=labels, agent=name, settings={}, test=test, seed=None, rows=(), cost={}
        )


def _env_settings(result: Result) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that define the task, and those that merely suit it to an agent's actions."""
    if result.env not in ENVS:
        return result.env_kwargs, {}
    entry = ENVS[result.env]
    suiting = entry.env_class.Config.suiting
    suited = {name for kind in get_args(ActionKind) for name in suiting([kind])}
    settings = dict(entry.defaults) | result.env_kwargs
    task = {name: value for name, value in settings.items() if name not in suited}
    return task, {name: settings.get(name) for name in suited}


def _task_settings(result: Result) -> dict[str, Any]:
    played = {"version": result.env_version, "episodes": result.test["episodes"]}
    return {"env": result.env} | _env_settings(result)[0] | played


def _entry_settings(result: Result) -> dict[str, Any]:
    code = {"code": result.labels.code}
    return {"agent": result.agent} | result.settings | _env_settings(result)[1] | code


@dataclass
class _Group:
    settings: Mapping[str, Any]
    results: list[Result]


def _group(results: Iterable[Result], settings: Iterable[Mapping[str, Any]]) -> list[_Group]:
    groups: list[_Group] = []
    for result, own in zip(results, settings, strict=True):
        if alike := [group for group in groups if group.settings == own]:
            alike[0].results.append(result)
        else:
            groups.append(_Group(own, [result]))
    return groups


def _distinct(groups: Sequence[_Group], label: str) -> list[str]:
    """Each group's label, with the settings that set it apart from its namesakes."""
    names = [str(getattr(group.results[0].labels, label)) for group in groups]
    distinct = []
    for name, group in zip(names, groups, strict=True):
        rivals = [other.settings for same, other in zip(names, groups, strict=True) if same == name]
        apart = {
            key: value["content"] if isinstance(value, dict) and "content" in value else value
            for key, value in group.settings.items()
            if any(key not in rival or rival[key] != value for rival in rivals)
        }
        distinct.append(describe(name, apart))
    return distinct
