"""Search for an agent's hyperparameters, and write the best as a file for `train --config`."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from marl_zoo.agents.catalog import PRESETS
from marl_zoo.command_line import Parser, count
from marl_zoo.comparison.plan import Plan
from marl_zoo.comparison.work import Setup
from marl_zoo.envs.errors import require_extra
from marl_zoo.envs.settings import read_yaml

FIRST_SEED = 1000
"""Far from the seeds of `train` and `compare`, so that no result is one that was tuned on."""


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("tune", __doc__)
    add = parser.add_argument
    add("--agent", "--algo", required=True, help="see python -m marl_zoo.list")
    add("--env", required=True, help="a built-in name, module:factory or file.py:factory")
    add("--out", type=Path, required=True, metavar="DIR", help="the study; reuse it to continue")
    add("--trials", "--n-trials", type=count, default=30, metavar="N", help="in all (default: 30)")
    add("--seeds", type=count, default=1, metavar="N", help="runs in each trial (default: 1)")
    add("-n", "--n-timesteps", type=count, metavar="N", help="steps a run (default: the preset's)")
    add("--space", type=Path, metavar="FILE", help="YAML of ranges and choices to search instead")
    add("--preset", default="tuned", metavar="|".join(PRESETS), help="where the search starts")
    parser.add_settings("--hyperparams", "changes to the preset, which are not searched")
    parser.add_settings("--env-kwargs", "the environment's settings")
    add("--jobs", type=count, metavar="N", help="trials at once (default: one a core, or a GPU)")
    add("--device", default="auto", metavar="auto|cpu|cuda")
    return parser.run(tune, argv)


def tune(arguments: Namespace) -> int:
    require_extra("optuna", "tune")
    from marl_zoo.tuning.search import BEST_FILE, Search

    plan = Plan.parse(
        {
            "agents": [{"agent": arguments.agent}],
            "envs": [arguments.env],
            "seeds": range(FIRST_SEED, FIRST_SEED + arguments.seeds),
            "n_timesteps": arguments.n_timesteps,
            "preset": arguments.preset,
            "hyperparams": dict(arguments.hyperparams),
            "env_kwargs": dict(arguments.env_kwargs),
        }
    )
    space = read_yaml(arguments.space) if arguments.space else None
    search = Search(plan, space, Setup(arguments.out, tuple(arguments.plugin), arguments.device))
    search.run(arguments.trials, arguments.jobs)
    if (best := search.best()) is None:
        print("error: no trial ran to its end, so there are no best settings.", file=sys.stderr)
        return 1
    print(f"Best: trial {best.user_attrs['index']}, {best.user_attrs['outcome']} in validation.")
    if preset := search.finished().get(0):
        print(f"The preset, trial 0: {preset.user_attrs['outcome']}.")
    words = ["python", "-m", "marl_zoo.train", "--config", str(arguments.out / BEST_FILE)]
    words += [word for plugin in arguments.plugin for word in ("--plugin", plugin)]
    print(f"Train with the best: {shlex.join(words)}")
    return 1 if search.failures else 0


if __name__ == "__main__":
    sys.exit(main())
