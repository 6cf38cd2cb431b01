"""Finding finished runs under folders, and telling unlike ones apart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from marl_zoo.comparison.plan import describe
from marl_zoo.comparison.results import (
    LABELS_FILE,
    SCORES_FILE,
    Labels,
    Result,
    read_result,
    rule_kind,
)
from marl_zoo.envs.catalog import ENVS
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.spec import ActionKind
from marl_zoo.run_folder import RunFolder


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
        labels = Labels(agent=name, env=run.labels.env, kind=rule_kind(name))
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
