"""Train an agent, then score it beside the rule baselines on episodes that it has not seen."""

import shlex
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marl_zoo.agents.catalog import PRESETS
from marl_zoo.callbacks import Callback
from marl_zoo.command_line import Parser, count, flags, require
from marl_zoo.display import ProgressBar, plain_console, ranking_table
from marl_zoo.envs.catalog import find_env, is_external
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.settings import read_yaml
from marl_zoo.interrupts import Interrupted
from marl_zoo.run_config import RunConfig
from marl_zoo.run_folder import RunFolder
from marl_zoo.trainer import CHECKPOINT_SECONDS, Trainer

SCALAR_SETTINGS = ("agent", "env", "seed", "preset", "device", "threads", "init_from")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("train", __doc__)
    add = parser.add_argument
    add("--agent", "--algo", help="see python -m marl_zoo.list")
    add("--env", help="a built-in name, module:factory or file.py:factory")
    add("--seed", type=int, help="default: 0")
    add("-n", "--n-timesteps", type=count, metavar="N", help="steps; with --resume, steps to add")
    add("--preset", metavar="|".join(PRESETS), help="default: tuned")
    add("--device", metavar="auto|cpu|cuda", help="default: auto, which takes CUDA when present")
    add("--threads", type=count, metavar="N", help="torch's CPU threads (default: 1)")
    parser.add_settings("--hyperparams", "changes to the preset")
    parser.add_settings("--env-kwargs", "the environment's settings")
    add("--config", type=Path, metavar="FILE", help="these settings as YAML; options override it")
    add("--init-from", metavar="MODEL", help="start from a run folder's or a policy file's weights")
    add("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    add("--resume", metavar="DIR", help="continue a run from its last checkpoint")
    add("--checkpoint-seconds", type=float, default=CHECKPOINT_SECONDS, metavar="S")
    add("--tensorboard", action="store_true", help="also log to the run folder's tensorboard/")
    add("--no-baselines", action="store_true", help="skip the rule baselines at the end")
    return parser.run(train, argv)


def train(arguments: Namespace) -> None:
    callbacks: list[Callback] = [ProgressBar()]
    if arguments.tensorboard:
        from marl_zoo.loggers import TensorBoardLogger

        callbacks.append(TensorBoardLogger())
    with reopen(arguments) if arguments.resume else start(arguments) as trainer:
        previous = signal.signal(signal.SIGTERM, _interrupt)
        try:
            trainer.learn(
                arguments.n_timesteps,
                callbacks=callbacks,
                baselines=not arguments.no_baselines,
                checkpoint_seconds=arguments.checkpoint_seconds,
            )
        except KeyboardInterrupt:
            if trainer.folder is not None and trainer.folder.config_file.exists():
                print(
                    f"Stopped. Continue with: {resume_command(trainer, arguments)}", file=sys.stderr
                )
            raise
        finally:
            signal.signal(signal.SIGTERM, previous)
    report(trainer)


def _interrupt(number: int, _frame: object) -> None:
    raise Interrupted(number)


def start(arguments: Namespace) -> Trainer:
    settings = read_config_file(arguments) if arguments.config else {}
    settings |= {
        name: value for name in SCALAR_SETTINGS if (value := getattr(arguments, name)) is not None
    }
    for name in ("hyperparams", "env_kwargs"):
        settings[name] = settings.get(name, {}) | dict(getattr(arguments, name))
    require(settings, "agent", "env")
    return Trainer(**settings, out=Path(arguments.out) if arguments.out else "auto")


def read_config_file(arguments: Namespace) -> dict[str, Any]:
    path = arguments.config
    values = read_yaml(path)
    if "format" in values:
        config = repeated_run(RunConfig.from_saved(values, path), arguments)
    else:
        config = written_config(values, path, arguments.env)
    return {name: getattr(config, name) for name in (*SCALAR_SETTINGS, "hyperparams", "env_kwargs")}


def written_config(values: dict[str, Any], path: Path, env: str | None) -> RunConfig:
    """A user's own file. The files that it names are found relative to itself."""
    values = {name: value for name, value in values.items() if value is not None}
    steps = {"n_timesteps": values.pop("n_timesteps")} if "n_timesteps" in values else {}
    config = RunConfig.parse({"agent": "", "env": ""} | values, f"setting in {path}:")

    def beside(name: object) -> Path:
        return path.parent / Path(str(name)).expanduser()

    env = env or (str(beside(config.env)) if ".py:" in config.env else config.env)
    env_kwargs = config.env_kwargs
    if env:
        env_kwargs = find_env(env)[1].with_inputs_from(path.parent, env_kwargs)
    update = {"env": env, "env_kwargs": env_kwargs, "hyperparams": config.hyperparams | steps}
    init_from = config.init_from and beside(config.init_from)
    return config.model_copy(update=update | {"init_from": init_from})


def repeated_run(config: RunConfig, arguments: Namespace) -> RunConfig:
    """A run's own config.yaml, which is fully resolved and may be a stranger's."""
    path = arguments.config
    _, env_kwargs = RunFolder(path.parent).environment(config, arguments.env, {})
    for name in ("agent", "preset"):
        if getattr(arguments, name) not in (None, recorded := getattr(config, name)):
            raise UserError(f"{path} fixes every hyperparameter of {recorded}: leave out --{name}.")
    if config.init_from and not arguments.init_from:
        raise UserError(f"That run began from {config.init_from}. Pass it with --init-from.")
    if config.extra_steps and not arguments.n_timesteps:
        raise UserError(
            f"That run was extended by {config.extra_steps:,} steps. Repeat its first part with "
            f"-n {config.agent_config().n_timesteps}, then add those with --resume."
        )
    return config.model_copy(update={"env_kwargs": env_kwargs})


def reopen(arguments: Namespace) -> Trainer:
    fixed = {*SCALAR_SETTINGS, "hyperparams", "env_kwargs", "config", "out"} - {"env", "device"}
    if given := sorted(name for name in fixed if getattr(arguments, name) not in (None, [])):
        raise UserError(f"A resumed run keeps its settings: leave out {flags(given)}.")
    return Trainer.resume(arguments.resume, env=arguments.env, device=arguments.device)


def resume_command(trainer: Trainer, arguments: Namespace) -> str:
    assert trainer.folder is not None
    words = ["python", "-m", "marl_zoo.train", "--resume", str(trainer.folder.path)]
    if is_external(trainer.config.env):
        words += ["--env", trainer.config.env]
    for plugin in arguments.plugin:
        words += ["--plugin", plugin]
    return shlex.join(words + ["--tensorboard"] * arguments.tensorboard)


def report(trainer: Trainer) -> None:
    summary, folder = trainer.summary, trainer.folder
    assert summary is not None
    assert folder is not None
    agent, test = summary["agent"], summary["test"]
    title = f"{summary['env']}: {test['episodes']} unseen episodes, ± 95%"
    console = plain_console()
    scores = {agent: test} | summary["baselines"]
    console.print(ranking_table(title, agent, scores, centralised=trainer.policy.centralised))
    if summary["note"]:
        console.print(summary["note"])
    console.print(f"Run folder: {folder.path}", soft_wrap=True)


if __name__ == "__main__":
    sys.exit(main())
