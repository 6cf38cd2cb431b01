"""Judging a claim from the kept results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from experiments.verdicts import MARGINS, Lead, Verdict, lead, of_all
from marl_zoo.comparison.results import Result
from marl_zoo.comparison.standings import Task
from marl_zoo.comparison.tables import bracket

Pair = tuple[str, str]


class Finding(NamedTuple):
    figures: str
    verdict: Verdict


def by_return_without_wins(task: Task) -> Task:
    """Win rates near zero tell agents apart no better than chance."""
    best = max(entry.estimate.value for entry in task.learned)
    if task.metric != "win_rate" or best >= MARGINS["win_rate"]:
        return task
    entries = [replace(entry, metric="return") for entry in task.entries]
    return replace(task, metric="return", entries=entries)


def over_training(task: Task) -> Task:
    """With each run scored by its mean validation score, which rewards learning early."""

    def averaged(result: Result) -> Result:
        mean = fmean(row[task.metric] or 0 for row in result.rows)
        return replace(result, test={task.metric: mean})

    entries = [replace(entry, results=[*map(averaged, entry.results)]) for entry in task.learned]
    return replace(task, entries=entries)


def judge(
    task: Task | None, pairs: Sequence[Pair], rule: Callable[[Lead], Verdict] = Lead.beats
) -> Finding:
    """Whether the first of each pair of labels `beats`, or `keeps_up` with, the second."""
    if task is None:
        return Finding("not run", Verdict.UNDECIDED)
    metric, samples = task.metric, {entry.label: entry.sample for entry in task.entries}
    leaders, rivals = (set(side) for side in zip(*pairs, strict=True))
    decimals, lines, verdicts = 1 if metric == "return" else 3, [], []
    for ours, theirs in pairs:
        played = ours in samples and theirs in samples
        found = lead(samples[ours], samples[theirs], metric) if played else None
        verdicts.append(rule(found) if found else Verdict.UNDECIDED)
        name = theirs if len(leaders) == 1 else ours if len(rivals) == 1 else f"{ours} on {theirs}"
        figure = "too few seeds" if played else "not run"
        if found:
            figure = f"{found.value:+z.{decimals}f} {bracket((found.low, found.high), decimals)}"
        lines.append(f"`{name}` {figure}")
    return Finding("<br>".join(lines), of_all(verdicts))
