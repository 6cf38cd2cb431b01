"""The JSON that marl-eval reads (Gorsane et al., 2022): suite, task, algorithm, run, step."""

from collections.abc import Mapping, Sequence
from typing import Any

from marl_zoo.comparison.results import Result
from marl_zoo.comparison.standings import Task

SUITES = ("packet_routing", "smac_sim", "smac")


def marl_eval_data(tasks: Sequence[Task]) -> dict[str, Any]:
    """Only learned agents, since marl-eval needs every algorithm to have the same runs."""
    suites: dict[str, Any] = {}
    for task in tasks:
        if task.learned:
            env = task.learned[0].results[0].env
            suite = next((name for name in SUITES if env.startswith(name)), env)
            metrics = list(dict.fromkeys(["return", task.metric]))
            suites.setdefault(suite, {})[task.label] = {
                entry.label: {f"seed_{run.seed}": _run(run, metrics) for run in entry.results}
                for entry in task.learned
            }
    return suites


def _run(run: Result, metrics: Sequence[str]) -> dict[str, Any]:
    def listed(scores: Mapping[str, Any]) -> dict[str, Any]:
        return {metric: [scores[metric]] for metric in metrics}

    steps = {
        f"step_{number}": {"step_count": int(row["step"] or 0)} | listed(row)
        for number, row in enumerate(run.rows, start=1)
    }
    return steps | {"absolute_metrics": listed(run.test)}
