"""Each environment's entries, with their scores and their chances against each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from marl_zoo.comparison.results import Result
from marl_zoo.comparison.statistics import (
    MIN_SEEDS,
    Estimate,
    Sample,
    interquartile_mean,
    probability_of_improvement,
)
from marl_zoo.evaluation import headline_metric, lower_is_better

METRIC_NAMES = {"mlu_ratio": "MLU / optimal MLU", "win_rate": "win rate", "return": "return"}
METRIC_RANGES = {"win_rate": (0.0, 1.0)}


@dataclass(frozen=True)
class Entry:
    """One agent on one environment."""

    results: Sequence[Result]
    metric: str

    @property
    def label(self) -> str:
        return self.results[0].labels.agent

    @property
    def kind(self) -> str:
        return self.results[0].labels.kind

    @property
    def fixed(self) -> bool:
        return self.results[0].seed is None

    @property
    def scores(self) -> list[float]:
        scores = [result.test[self.metric] for result in self.results]
        return [float("nan") if score is None else score for score in scores]

    @property
    def sample(self) -> Sample:
        sign = -1 if lower_is_better(self.metric) else 1
        return Sample([sign * score for score in self.scores], self.fixed)

    @cached_property
    def estimate(self) -> Estimate:
        value, interval = estimate = interquartile_mean(self.scores)
        if interval is None or self.metric not in METRIC_RANGES:
            return estimate
        least, most = METRIC_RANGES[self.metric]
        return Estimate(value, (max(interval[0], least), min(interval[1], most)))

    @property
    def too_few_seeds(self) -> bool:
        return not self.fixed and len(self.results) < MIN_SEEDS


@dataclass(frozen=True)
class Task:
    """One environment, with its entries in the plan's order."""

    label: str
    note: str
    metric: str
    episodes: int
    entries: Sequence[Entry]

    @property
    def metric_name(self) -> str:
        return METRIC_NAMES[self.metric]

    @property
    def direction(self) -> str:
        return f"{'lower' if lower_is_better(self.metric) else 'higher'} is better"

    @property
    def ranking(self) -> list[Entry]:
        best_last = not lower_is_better(self.metric)
        return sorted(self.entries, key=lambda entry: entry.estimate.value, reverse=best_last)

    @property
    def decimals(self) -> int:
        """Three, or up to six where scores are tiny or an interval would show no width."""
        sizes = [max(abs(entry.estimate.value) for entry in self.entries) / 100]
        sizes += [ends[1] - ends[0] for entry in self.entries if (ends := entry.estimate.interval)]
        return min(6, max([3, *(-math.floor(math.log10(size)) for size in sizes if size > 1e-9)]))

    @property
    def learned(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.fixed]


class Pairing(NamedTuple):
    ours: str
    theirs: str
    environments: int
    chance: Estimate


def group_tasks(results: Sequence[Result]) -> list[Task]:
    grouped: dict[str, dict[str, list[Result]]] = {}
    for result in results:
        grouped.setdefault(result.labels.env, {}).setdefault(result.labels.agent, []).append(result)
    tasks = []
    for label, by_agent in grouped.items():
        first = next(iter(by_agent.values()))[0]
        metric = headline_metric(first.test)
        entries = [Entry(members, metric) for members in by_agent.values()]
        tasks.append(Task(label, first.note, metric, int(first.test["episodes"] or 0), entries))
    return tasks


def pairings(tasks: Sequence[Task]) -> list[Pairing]:
    """Each learned agent against every other entry, over the environments that both played."""
    samples: dict[tuple[str, str], list[tuple[Sample, Sample]]] = {}
    for task in tasks:
        for ours, theirs in permutations(task.entries, 2):
            if not ours.fixed:
                pair = (ours.sample, theirs.sample)
                samples.setdefault((ours.label, theirs.label), []).append(pair)
    return [
        Pairing(*labels, len(pairs), probability_of_improvement(pairs))
        for labels, pairs in samples.items()
    ]
