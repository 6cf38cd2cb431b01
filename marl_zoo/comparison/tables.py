"""The tables of a report, and their Markdown and LaTeX. A label is always just text."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pylatexenc.latexencode import unicode_to_latex

from marl_zoo.comparison.standings import Entry, Task, pairings
from marl_zoo.comparison.statistics import MIN_SEEDS, Estimate

TOO_FEW = "too few seeds"
TOO_FEW_NOTE = f"An interval needs at least {MIN_SEEDS} seeds."


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int
    """The columns after these hold numbers."""


def score_table(task: Task) -> Table:
    decimals = task.decimals

    def row(entry: Entry) -> list[str]:
        value, interval = entry.estimate
        if entry.fixed:
            return [entry.label, entry.kind, "–", "–", f"{value:.{decimals}f}", "–"]
        steps = max(result.cost["steps"] for result in entry.results)
        spread = bracket(interval, decimals) if interval else TOO_FEW
        seeds = str(len(entry.results))
        return [entry.label, entry.kind, seeds, f"{steps:,}", f"{value:.{decimals}f}", spread]

    caption = [
        f"{task.label}: {task.metric_name} on {task.episodes:,} test episodes, {task.direction}.",
        "Interquartile mean over seeds, with its 95% interval." if task.learned else "",
        TOO_FEW_NOTE if any(entry.too_few_seeds for entry in task.entries) else "",
        *notes([task]),
    ]
    header = ["agent", "kind", "seeds", "steps", task.metric_name, "95% interval"]
    return Table(" ".join(filter(None, caption)), header, list(map(row, task.ranking)), 2)


def improvement_table(tasks: Sequence[Task]) -> Table | None:
    if not (pairs := pairings(tasks)):
        return None
    several = len(tasks) > 1
    rows = [
        [pair.ours, pair.theirs, *[str(pair.environments)] * several, *_chance(pair.chance)]
        for pair in pairs
    ]
    where = "Mean over environments" if several else tasks[0].label
    caption = [
        f"{where}: the probability that a run of X scores better than a run of Y.",
        *[TOO_FEW_NOTE] * any(pair.chance.interval is None for pair in pairs),
        *notes(tasks),
    ]
    header = ["X", "Y", *["environments"] * several, "probability", "95% interval"]
    return Table(" ".join(caption), header, rows, 2)


def notes(tasks: Iterable[Task]) -> list[str]:
    caveats = dict.fromkeys(task.note.rstrip(".") for task in tasks if task.note)
    return [f"Note: {caveat}." for caveat in caveats]


def _chance(chance: Estimate) -> list[str]:
    return [f"{chance.value:.2f}", bracket(chance.interval, 2) if chance.interval else TOO_FEW]


def bracket(interval: tuple[float, float], decimals: int) -> str:
    return f"[{interval[0]:z.{decimals}f}, {interval[1]:z.{decimals}f}]"


def markdown_text(text: str) -> str:
    # An underscore inside a word is never emphasis, and most names here have one.
    special = r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=^\d)[.)]"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    text = table.text_columns
    rule = ["---"] * text + ["--:"] * (len(table.header) - text)
    body = [line([*map(markdown_text, row[:text]), *row[text:]]) for row in table.rows]
    return "\n".join([markdown_text(table.caption), "", line(table.header), line(rule), *body])


def latex_text(text: str) -> str:
    escaped = unicode_to_latex(" ".join(text.split()), unknown_char_warning=False)
    # The default font encoding has no bar, and joins hyphens into dashes.
    return re.sub(r"-(?=-)", "-{}", escaped).replace("|", r"\textbar{}")


def latex(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        text = [latex_text(cell) for cell in cells]
        text[table.text_columns :] = [
            re.sub(r"-(?=\d)", "$-$", cell) for cell in text[table.text_columns :]
        ]
        # A row that began with [ or * would be read as an option of the line break before it.
        guard = "{}" if text[0].startswith(("[", "*")) else ""
        return f"    {guard}{' & '.join(text)} \\\\"

    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [
        r"\begin{table}",
        r"  \centering",
        rf"  \caption{{{latex_text(table.caption)}}}",
        rf"  \begin{{tabular}}{{{columns}}}",
        r"    \toprule",
        line(table.header),
        r"    \midrule",
        *map(line, table.rows),
        r"    \bottomrule",
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)
