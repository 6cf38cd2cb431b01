"""Doing one job, in a process of its own, on this machine or another."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marl_zoo.callbacks import Callback
from marl_zoo.comparison.fingerprints import code_digest
from marl_zoo.comparison.jobs import Job
from marl_zoo.comparison.results import SCORES_FILE
from marl_zoo.envs.catalog import find_env
from marl_zoo.envs.devices import torch_threads
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.external.imports import import_code
from marl_zoo.envs.spec import EnvSpec
from marl_zoo.evaluation import Evaluator
from marl_zoo.loading import load
from marl_zoo.run_config import this_command
from marl_zoo.run_folder import RunFolder
from marl_zoo.storage import write_atomically
from marl_zoo.trainer import CHECKPOINT_SECONDS, Trainer


@dataclass(frozen=True)
class Setup:
    """How jobs are run. None of it is part of their settings."""

    root: Path
    plugins: tuple[str, ...] = ()
    device: str = "auto"
    keep_replay: bool = False
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    command: str = field(default_factory=this_command)
    """The user's. A worker's own command line only says how the worker was started."""


def prepare(job: Job, setup: Setup) -> dict[str, Any]:
    """Load the user's code into this process, and return the environment's settings."""
    for plugin in setup.plugins:
        import_code(plugin)
    find_env(job.env)
    if code_digest(job.sources) != job.labels.code:
        raise UserError(f"The code in {', '.join(job.sources)} changed after the command began.")
    return job.env_kwargs | {name: setup.root / copy for name, copy in job.inputs.items()}


def perform(job: Job, setup: Setup, callbacks: Sequence[Callback]) -> None:
    """Bring the job's folder to its finished state."""
    env_kwargs = prepare(job, setup)
    if job.action == "train":
        _train(job, setup, env_kwargs, callbacks)
    else:
        _score(job, setup, env_kwargs)


def new_trainer(job: Job, setup: Setup, env_kwargs: dict[str, Any], out: Path | None) -> Trainer:
    trainer = Trainer(
        job.agent,
        job.env,
        seed=job.seed,
        preset=job.preset,
        device=setup.device,
        hyperparams=job.hyperparams,
        env_kwargs=env_kwargs,
        out=out,
    )
    trainer.config = trainer.config.model_copy(update={"command": setup.command})
    return trainer


def _train(
    job: Job, setup: Setup, env_kwargs: dict[str, Any], callbacks: Sequence[Callback]
) -> None:
    folder = RunFolder(setup.root / job.folder)
    if folder.config_file.exists():
        trainer = Trainer.resume(folder.root, env=job.env, device=setup.device)
    else:
        trainer = new_trainer(job, setup, env_kwargs, folder.root)
    with trainer:
        _check_version(job, trainer.env.spec)
        trainer.learn(callbacks=callbacks, checkpoint_seconds=setup.checkpoint_seconds)
    if not setup.keep_replay:
        shutil.rmtree(folder.checkpoint_dir)


def _score(job: Job, setup: Setup, env_kwargs: dict[str, Any]) -> None:
    player = load(setup.root / job.model) if job.model else job.agent
    scores = {}
    # Validation scores are what the learning curves show, so these are drawn beside them.
    for split in ("validation", "test"):
        evaluator = Evaluator(
            job.env, env_kwargs, usual_episodes=job.episodes, split=split, device=setup.device
        )
        with evaluator, torch_threads(1):
            _check_version(job, evaluator.env.spec)
            scores[split] = evaluator.score(player)
    env = evaluator.env
    record = {
        "agent": job.agent,
        "env": env.name,
        "env_version": env.spec.version,
        "note": env.spec.note,
        "env_kwargs": env.config.model_dump(mode="json", exclude=set(job.inputs))
        | {name: {"content": Path(copy).parent.name} for name, copy in job.inputs.items()},
        "model": job.model and Path(job.model).parent.name,
    }
    write_atomically(setup.root / job.folder / SCORES_FILE, json.dumps(record | scores, indent=2))


def _check_version(job: Job, spec: EnvSpec) -> None:
    if spec.version != job.env_version:
        raise UserError(
            f"This worker has version {spec.version} of {spec.name}, not {job.env_version}. "
            "Install the same marl_zoo everywhere."
        )
