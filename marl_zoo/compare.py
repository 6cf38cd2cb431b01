"""Compare agents, rule baselines and pretrained models over seeds, and write a report."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marl_zoo.agents.catalog import PRESETS
from marl_zoo.command_line import Parser, count, flags, require
from marl_zoo.comparison.plan import Plan
from marl_zoo.comparison.runner import Outcome, report_on, run_comparison
from marl_zoo.comparison.tables import score_table
from marl_zoo.comparison.work import Setup
from marl_zoo.display import new_table, plain_console
from marl_zoo.envs.catalog import find_env
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.settings import read_yaml
from marl_zoo.trainer import CHECKPOINT_SECONDS

PLAIN_SETTINGS = ("agents", "envs", "seeds", "n_timesteps", "preset", "episodes")
MERGED_SETTINGS = ("hyperparams", "env_kwargs")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("compare", __doc__)
    add = parser.add_argument
    add(
        "--agents",
        "--algos",
        nargs="+",
        metavar="A",
        help="agents, rule baselines, pretrained:AGENT, or variants as AGENT:key=value,key=value",
    )
    add("--envs", nargs="+", metavar="E", help="built-in names, module:factory or file.py:factory")
    add("--seeds", type=count, metavar="N", help="train with seeds 0 to N-1 (default: 5)")
    add("-n", "--n-timesteps", type=count, metavar="N", help="steps a run (default: the preset's)")
    add("--preset", metavar="|".join(PRESETS), help="default: tuned")
    add("--episodes", type=count, metavar="N", help="test episodes (default: 256)")
    parser.add_settings("--hyperparams", "changes to every learned agent's preset")
    parser.add_settings("--env-kwargs", "settings of every environment")
    add("--config", type=Path, metavar="FILE", help="these settings as YAML; options override it")
    add("--runs", type=Path, nargs="+", metavar="DIR", help="only report on the runs under these")
    add("--out", type=Path, required=True, metavar="DIR", help="where the runs and the report go")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--jobs", type=count, metavar="N", help="runs at once (default: one a core, or a GPU)")
    where("--ray", metavar="ADDRESS", help="run on this Ray cluster")
    add("--device", default="auto", metavar="auto|cpu|cuda")
    add("--keep-replay", action="store_true", help="keep the checkpoints of finished runs")
    add("--checkpoint-seconds", type=float, default=CHECKPOINT_SECONDS, metavar="S")
    return parser.run(compare, argv)


def compare(arguments: Namespace) -> int:
    if arguments.runs:
        planning = (*PLAIN_SETTINGS, *MERGED_SETTINGS, "config", "ray")
        if given := [name for name in planning if getattr(arguments, name)]:
            raise UserError(f"--runs reports on what is there, so leave out {flags(given)}.")
        return show(report_on(arguments.runs, arguments.out), arguments.out)
    setup = Setup(
        arguments.out,
        tuple(arguments.plugin),
        arguments.device,
        arguments.keep_replay,
        arguments.checkpoint_seconds,
    )
    plan = read_plan(arguments)
    outcome = run_comparison(plan, setup, jobs=arguments.jobs, ray_address=arguments.ray)
    return show(outcome, arguments.out)


def read_plan(arguments: Namespace) -> Plan:
    file: Path | None = arguments.config
    values: dict[str, Any] = {}
    if file is not None:
        values = {"inputs_from": file.parent}
        values |= {name: value for name, value in read_yaml(file).items() if value is not None}
    values |= {name: value for name in PLAIN_SETTINGS if (value := getattr(arguments, name))}
    require(values, "agents", "envs")
    plan = Plan.parse(values, f"setting in {file}:" if file else "setting")
    env_kwargs = dict(arguments.env_kwargs)
    for choice in plan.envs:
        # A file that the command line names is found from here, not from the YAML.
        env_kwargs = find_env(choice.env)[1].with_inputs_from(Path.cwd(), env_kwargs)
    hyperparams = plan.hyperparams | dict(arguments.hyperparams)
    changes = {"hyperparams": hyperparams, "env_kwargs": plan.env_kwargs | env_kwargs}
    return plan.model_copy(update=changes)


def show(outcome: Outcome, out: Path) -> int:
    console = plain_console()
    for task in outcome.tasks:
        scores = score_table(task)
        table = new_table("", *scores.header)
        for column in table.columns[scores.text_columns :]:
            column.justify, column.no_wrap = "right", True
        table.columns[0].overflow = "fold"
        for row in scores.rows:
            table.add_row(*row)
        console.print(scores.caption, table)
    console.print(f"Report: {out / 'report.html'}", soft_wrap=True)
    for failure in outcome.failures:
        print(f"failed: {failure}", file=sys.stderr)
    return 1 if outcome.failures else 0


if __name__ == "__main__":
    sys.exit(main())
