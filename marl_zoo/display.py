"""Progress bars and tables for the terminal."""

from collections.abc import Mapping

from rich import box, progress
from rich.console import Console
from rich.table import Table

from marl_zoo.callbacks import Callback
from marl_zoo.envs.catalog import BASELINES
from marl_zoo.evaluation import Scores, headline_metric, lower_is_better
from marl_zoo.run_folder import Row
from marl_zoo.trainer import Trainer

TABLE_METRICS = ("mlu_ratio", "win_rate", "return", "mlu", "drop_rate")


def plain_console(*, stderr: bool = False) -> Console:
    """A console on which users' names and paths are never read as markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


class ProgressBar(Callback):
    """A live bar on a terminal; in a log file, one line per validation."""

    def on_start(self, trainer: Trainer) -> None:
        self.bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=None),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[score]}", markup=False),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=plain_console(stderr=True),
            refresh_per_second=2,
        )
        config = trainer.config
        self.task = self.bar.add_task(
            config.agent, total=config.total_steps, completed=trainer.learner.steps, score=""
        )
        where = f", saving to {trainer.folder.path}" if trainer.folder else ""
        self.bar.console.print(
            f"Training {config.agent} on {config.env} for {config.total_steps:,} steps "
            f"on {config.device}{where}",
            soft_wrap=True,
        )
        self.bar.start()

    def on_step(self, trainer: Trainer) -> None:
        self.bar.update(self.task, completed=trainer.learner.steps)

    def on_validation(self, trainer: Trainer, row: Row) -> None:
        metric = headline_metric(row)
        score = f"{metric} {row[metric]:.3f}"
        self.bar.update(self.task, score=score)
        if not self.bar.console.is_terminal:
            self.bar.console.print(f"step {row['step']:,}: {score}")

    def on_end(self, trainer: Trainer) -> None:
        self.bar.stop()


def with_interval(scores: Mapping[str, float | None], metric: str) -> str:
    mean, spread = scores[metric], scores.get(f"{metric}_ci95")
    if mean is None:
        return "-"
    return f"{mean:.3f}" if spread is None else f"{mean:.3f} ± {spread:.3f}"


def new_table(title: str, *columns: str) -> Table:
    return Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)


def ranking_table(
    title: str, learned: str, scores: Mapping[str, Scores], *, centralised: bool
) -> Table:
    """The learned agent among the rule baselines, best first."""
    headline = headline_metric(scores[learned])
    metrics = [name for name in TABLE_METRICS if name in scores[learned]]
    table = new_table(title, "agent", "kind")
    for metric in metrics:
        table.add_column(metric, justify="right", no_wrap=True)
    sign = 1 if lower_is_better(headline) else -1
    for name in sorted(scores, key=lambda name: sign * (scores[name][headline] or 0)):
        if name == learned:
            kind = "learned, centralised" if centralised else "learned"
        else:
            kind = "centralised" if BASELINES[name].centralised else "local rule"
        cells = [with_interval(scores[name], headline)]
        cells += [f"{scores[name][metric]:.3f}" for metric in metrics[1:]]
        table.add_row(name, kind, *cells, style="bold" if name == learned else None)
    return table


def scores_table(title: str, scores: Scores) -> Table:
    table = new_table(title, "metric", "mean ± 95%")
    for metric in scores:
        if metric != "episodes" and not metric.endswith("_ci95"):
            table.add_row(metric, with_interval(scores, metric))
    return table
