"""docs/results.md and its figures, from the kept results alone."""

from collections.abc import Iterator, Mapping, Sequence

import jinja2
import numpy as np

from experiments.claims import by_return_without_wins, judge, over_training
from experiments.records import DATA, HERE, PLANS, read_tasks
from experiments.verdicts import Lead
from marl_zoo.comparison.figures import choose_looks, count_seeds, learning_curves
from marl_zoo.comparison.standings import Task
from marl_zoo.figure_style import encode, paper_style
from marl_zoo.storage import slug

Results = Mapping[str, Mapping[str, Task]]
"""By plan, then by environment."""


def read_results() -> Results:
    kept = {plan.stem: read_tasks(DATA / f"{plan.stem}.jsonl") for plan in PLANS.glob("*.yaml")}
    return {
        plan: {env: by_return_without_wins(task) for env, task in tasks.items()}
        for plan, tasks in kept.items()
    }


def text(results: Results) -> str:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    template = environment.from_string((HERE / "results.md.jinja").read_text("utf-8"))
    helpers = {each.__name__: each for each in (judge, over_training, Lead, scores, picture)}
    return template.render(results=results, **helpers)


def picture(plan: str, task: Task) -> str:
    """Where its learning curves are, within docs/."""
    return f"results/{plan}-{slug(task.label).lower()}.png"


def pictures(results: Results) -> Iterator[tuple[str, bytes]]:
    with paper_style():
        for plan, tasks in results.items():
            looks = choose_looks(list(tasks.values()))
            for task in tasks.values():
                yield picture(plan, task), encode(learning_curves(task, looks, "step"), "png")


def scores(tasks: Sequence[Task]) -> str:
    """A row for each agent and a column for each environment: the mean, and the seeds' range."""

    def cell(task: Task, label: str) -> str:
        for entry in task.entries:
            if entry.label == label:
                spread = (np.mean(entry.scores), min(entry.scores), max(entry.scores))
                mean, low, high = (f"{x:.{1 if task.metric == 'return' else 3}f}" for x in spread)
                return mean if len(entry.scores) == 1 else f"{mean} ({low} to {high})"
        return ""

    labels = dict.fromkeys(entry.label for task in tasks for entry in task.entries)
    rows = [["", *map(_heading, tasks)], ["---"] * (len(tasks) + 1)]
    rows += [[f"`{label}`", *(cell(task, label) for task in tasks)] for label in labels]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _heading(task: Task) -> str:
    runs = [result for entry in task.learned for result in entry.results]
    steps = max(result.cost["steps"] for result in runs)
    return f"{task.label}<br>{task.metric_name}; {count_seeds(task.learned)} of {steps:,} steps"
