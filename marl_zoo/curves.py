"""A run's learning curve."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from marl_zoo.evaluation import headline_metric
from marl_zoo.run_folder import Row


def draw_curves(rows: Sequence[Row], summary: Mapping[str, Any]) -> bytes:
    """A PNG of the validation scores, with the rule baselines' test scores as lines."""
    from matplotlib import ticker
    from matplotlib.figure import Figure

    from marl_zoo.figure_style import add_footnote, encode, paper_style

    def column(name: str) -> np.ndarray:
        return np.array([row.get(name) for row in rows], dtype=float)

    metric = headline_metric(summary["test"])
    steps, mean, spread = column("step"), column(metric), column(f"{metric}_ci95")
    with paper_style():
        figure = Figure(figsize=(6, 3.2), layout="constrained")
        axes = figure.subplots()
        axes.plot(steps, mean, marker=".", label=f"{summary['agent']} (validation)")
        axes.fill_between(steps, mean - spread, mean + spread, alpha=0.2, linewidth=0)
        for number, (name, scores) in enumerate(summary["baselines"].items(), start=1):
            axes.axhline(scores[metric], color=f"C{number}", ls="--", lw=1, label=f"{name} (test)")
        axes.set(xlabel="environment steps", ylabel=metric)
        axes.set_title(f"{summary['env']}, seed {summary['seed']}")
        if summary["note"]:
            add_footnote(figure, summary["note"])
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        axes.grid()
        figure.legend(loc="outside right upper")
        return encode(figure, "png")
