"""The figures of a report, sized for the text width of a paper."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from marl_zoo.comparison.standings import Entry, Pairing, Task, pairings
from marl_zoo.comparison.statistics import Array, Estimate, quartile_curves
from marl_zoo.comparison.tables import TOO_FEW_NOTE, bracket, notes
from marl_zoo.figure_style import COLOURS, add_footnote

WIDTH = 5.5
MARKERS = "osD^vPX"
DASHES = ((5, 2), (1, 1.5), (6, 1.5, 1.5, 1.5), (2.5, 2.5), (9, 2), (4, 1, 1, 1, 1, 1))
GREYS = ("0.1", "0.35", "0.5", "0.25")
LABEL_WIDTH = 26
LEGEND_WIDTH = 20
MAX_PAIR_ROWS = 10


class Look(NamedTuple):
    colour: str
    marker: str = "|"
    dashes: tuple[float, ...] = ()


Looks = dict[str, Look]


def choose_looks(tasks: Sequence[Task]) -> Looks:
    """An agent looks the same in every figure: colours if it learned, else dashed greys."""
    fixed = {entry.label: entry.fixed for task in tasks for entry in task.entries}
    learned = map(Look, cycle(COLOURS), cycle(MARKERS))
    rules = map(Look, cycle(GREYS), cycle("|"), cycle(DASHES))
    return {label: next(rules if is_fixed else learned) for label, is_fixed in fixed.items()}


def learning_curves(task: Task, looks: Looks, against: str) -> Figure:
    """Against "step" or "wall_seconds": the median over seeds, and the 25-75% band."""
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    longest = max(row[against] or 0 for e in task.learned for r in e.results for row in r.rows)
    unit, per_unit = _time_unit(longest) if against == "wall_seconds" else ("", 1)
    lines, labels = [], []
    for entry in task.entries:
        colour, marker, dashes = looks[entry.label]
        label = entry.label
        if entry.fixed:
            result = entry.results[0]
            level = (result.validation or result.test)[task.metric]
            lines.append(axes.axhline(level or 0, color=colour, dashes=dashes, lw=1, zorder=1.5))
            label += "" if result.validation else " (test)"
        else:
            x, (low, median, high) = quartile_curves(_curves(entry, against))
            style: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 3}
            lines += axes.plot(x / per_unit, median, markevery=-(-len(x) // 10), **style)
            axes.fill_between(x / per_unit, low, high, color=colour, alpha=0.2, linewidth=0)
        labels.append(fill(label, LEGEND_WIDTH))
    axes.set_xlim(left=0)
    axes.set_xlabel(f"wall time ({unit})" if unit else "environment steps")
    if not unit:
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.locator_params("x", nbins=6)
    axes.set_ylabel(f"{task.metric_name} (validation)")
    if task.metric == "win_rate":
        axes.set_ylim(-0.03, 1.03)
    axes.grid()
    axes.set_title(fill(task.label, 45))
    height = 0.9 + sum(0.19 + 0.13 * label.count("\n") for label in labels)
    figure.set_size_inches(WIDTH, max(3.0, height))
    axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0.2)
    seeds = count_seeds(task.learned)
    add_footnote(figure, f"Median and 25–75% band of {seeds}; {task.direction}.", *notes([task]))
    return figure


def _curves(entry: Entry, against: str) -> list[tuple[Array, Array]]:
    tables = [
        np.array([(row[against], row.get(entry.metric)) for row in result.rows], dtype=float)
        for result in entry.results
    ]
    return [(table[:, 0], table[:, 1]) for table in tables]


def _time_unit(seconds: float) -> tuple[str, int]:
    if seconds > 3 * 3600:
        return "hours", 3600
    return ("minutes", 60) if seconds > 300 else ("seconds", 1)


def count_seeds(entries: Iterable[Entry]) -> str:
    counts = sorted({len(entry.results) for entry in entries})
    if len(counts) > 1:
        return f"{counts[0]} to {counts[-1]} seeds"
    return "1 seed" if counts == [1] else f"{counts[0]} seeds"


def final_scores(task: Task, looks: Looks) -> Figure:
    entries = task.ranking
    figure, axes = _interval_rows(
        [(entry.label, entry.estimate, looks[entry.label]) for entry in entries], task.decimals
    )
    for row, entry in enumerate(entries):
        if not entry.fixed:
            # Side by side in height, so that equal scores can be counted.
            offsets = np.linspace(-0.16, 0.16, len(entry.scores) + 2)[1:-1]
            axes.scatter(entry.scores, row + offsets, s=7, color="black", linewidths=0, zorder=4)
    axes.set_xlabel(f"{task.metric_name} (test; {task.direction})")
    axes.set_title(fill(task.label, 40))
    key = "Line: interquartile mean. Bar: its 95% interval. Dots: seeds."
    scarce = any(entry.too_few_seeds for entry in entries)
    add_footnote(figure, *[key] * bool(task.learned), *[TOO_FEW_NOTE] * scarce, *notes([task]))
    return figure


def improvement(tasks: Sequence[Task], looks: Looks) -> Figure | None:
    """A row for each pair or, where those would fill a page, a grid."""
    order, pairs = list(looks), pairings(tasks)
    if not pairs:
        return None
    learned = {pair.ours for pair in pairs}
    # The chance of the reverse is what is left.
    rows = [
        (f"{pair.ours} vs {pair.theirs}", pair.chance, looks[pair.ours])
        for pair in pairs
        if pair.theirs not in learned or order.index(pair.ours) < order.index(pair.theirs)
    ]
    if len(rows) > MAX_PAIR_ROWS:
        figure, axes = _chance_grid(pairs, order)
        key = "The probability that the row scores better than the column, and its 95% interval."
    else:
        figure, axes = _interval_rows(rows, 2)
        axes.axvline(0.5, color="0.3", linewidth=0.8, dashes=(4, 2), zorder=1.5)
        axes.set(xlim=(-0.02, 1.02), xlabel="P(the first scores better)")
        key = "Line: estimate. Bar: 95% interval."
    axes.set_title(fill(tasks[0].label, 40) if len(tasks) == 1 else "Mean over environments")
    scarce = any(pair.chance.interval is None for pair in pairs)
    add_footnote(figure, key, *[TOO_FEW_NOTE] * scarce, *notes(tasks))
    return figure


def _chance_grid(pairs: Sequence[Pairing], order: Sequence[str]) -> tuple[Figure, Axes]:
    rows = sorted({pair.ours for pair in pairs}, key=order.index)
    columns = sorted({pair.theirs for pair in pairs}, key=order.index)
    size = max(WIDTH, 2 + 0.65 * len(columns)), 2.2 + 0.42 * len(rows)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    grid = np.full((len(rows), len(columns)), np.nan)
    for ours, theirs, _, chance in pairs:
        y, x = rows.index(ours), columns.index(theirs)
        grid[y, x] = chance.value
        axes.text(x, y, _numbers(chance, 2), ha="center", va="center", fontsize=6.5)
    # Only the pale middle of the colours, so that black text stays legible.
    axes.imshow(grid, cmap="RdBu", vmin=-0.5, vmax=1.5, aspect="auto")
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(columns)), [fill(name, LABEL_WIDTH) for name in columns], **slanted)
    axes.set_yticks(range(len(rows)), [fill(name, LABEL_WIDTH) for name in rows])
    axes.spines[:].set_visible(False)
    return figure, axes


def _numbers(estimate: Estimate, decimals: int) -> str:
    value, interval = estimate
    return f"{value:.{decimals}f}" + (f"\n{bracket(interval, decimals)}" if interval else "")


def _interval_rows(
    rows: Sequence[tuple[str, Estimate, Look]], decimals: int
) -> tuple[Figure, Axes]:
    labels = [fill(label, LABEL_WIDTH) for label, _, _ in rows]
    height = 0.06 + 0.14 * max(2, *(label.count("\n") + 1 for label in labels))
    figure = Figure(figsize=(WIDTH, 1.2 + height * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.use_sticky_edges = False
    for row, (_, (value, interval), look) in enumerate(rows):
        if interval is not None:
            low, high = interval
            axes.barh(row, high - low, 0.6, low, color=look.colour, alpha=0.35, linewidth=0)
        axes.vlines(value, row - 0.34, row + 0.34, color=look.colour, linewidth=2, zorder=3)
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    # Beside a distant baseline, a narrow interval is too small to read off the axis.
    numbers = [_numbers(estimate, decimals) for _, estimate, _ in rows]
    margin = axes.secondary_yaxis("right")
    margin.set_yticks(range(len(rows)), numbers, fontsize=7)
    margin.tick_params(length=0)
    margin.spines[:].set_visible(False)
    axes.locator_params("x", nbins=5)
    axes.grid(axis="x")
    return figure, axes
