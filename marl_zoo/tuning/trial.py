"""One trial: train with suggested hyperparameters, and judge them by validation scores alone."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import TrialState

from marl_zoo.callbacks import Callback
from marl_zoo.comparison.jobs import Job
from marl_zoo.comparison.work import Setup, new_trainer, prepare
from marl_zoo.envs.randomness import stream_id
from marl_zoo.evaluation import headline_metric, lower_is_better
from marl_zoo.history import DivergedError
from marl_zoo.run_folder import Row
from marl_zoo.trainer import Trainer
from marl_zoo.tuning.space import Space, chosen_values

STUDY_FILE = "study.log"
STARTUP_TRIALS = 5
"""So many are drawn at random and never pruned."""
GRACE = 1 / 3
"""The share of a run before which it is never pruned."""
JUDGED_SHARE = 1 / 4
RETURN_WEIGHT = 1e-3
"""Beside a win rate, the return only separates trials that win equally often, or never."""


@dataclass
class Slot:
    """The `index`th trial of a study. The first tries the preset as it is."""

    index: int
    runs: Sequence[Job]
    space: Space

    def __str__(self) -> str:
        return f"trial {self.index}"

    @property
    def steps(self) -> int:
        return self.runs[0].steps


def open_study(root: Path, sampler_seed: int = 0) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    path = str(root / STUDY_FILE)
    return optuna.create_study(
        storage=JournalStorage(JournalFileBackend(path, JournalFileOpenLock(path))),
        study_name="marl_zoo",
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=sampler_seed, n_startup_trials=STARTUP_TRIALS),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=STARTUP_TRIALS),
        load_if_exists=True,
    )


def merit(rows: Sequence[Row]) -> float:
    """The mean headline score of some validations, signed so that more is better."""
    metric = headline_metric(rows[0])
    score = _mean(rows, metric)
    if metric == "win_rate":
        score += RETURN_WEIGHT * _mean(rows, "return")
    return -score if lower_is_better(metric) else score


def _mean(rows: Sequence[Row], metric: str) -> float:
    return fmean(value for row in rows if (value := row[metric]) is not None)


class _Validated(Exception):  # noqa: N818 - not an error
    """Ends a run after its last validation, so that it never plays a test episode."""


class Pruning(Callback):
    """Stops a run whose best validation so far is behind the median trial's latest."""

    def __init__(self, trial: optuna.Trial | None) -> None:
        self.trial = trial

    def on_validation(self, trainer: Trainer, row: Row) -> None:
        progress = trainer.learner.steps / trainer.config.total_steps
        if self.trial is not None:
            self.trial.report(merit([row]), len(trainer.history.rows))
            if GRACE <= progress < 1 and self.trial.should_prune():
                raise optuna.TrialPruned
        if progress >= 1:
            raise _Validated


def run_trial(slot: Slot, setup: Setup, callbacks: Sequence[Callback]) -> None:
    env_kwargs = prepare(slot.runs[0], setup)
    # Seeded by the slot, so a study that is stopped and resumed suggests what it would have.
    study = open_study(setup.root, stream_id(slot.index, "sampler") % 2**32)
    trial = study.ask(slot.space if slot.index else {})
    trial.set_user_attr("index", slot.index)
    judged: list[Row] = []
    try:
        for job in slot.runs:
            suggested = replace(job, hyperparams=job.hyperparams | chosen_values(trial.params))
            trainer = new_trainer(suggested, setup, env_kwargs, out=None)
            with trainer, suppress(_Validated):
                trainer.learn(callbacks=[*callbacks, Pruning(None if judged else trial)])
            rows = trainer.history.rows
            judged += rows[-math.ceil(len(rows) * JUDGED_SHARE) :]
    except (optuna.TrialPruned, DivergedError) as stop:
        trial.set_user_attr("outcome", "diverged" if isinstance(stop, DivergedError) else "pruned")
        study.tell(trial, state=TrialState.PRUNED)
        return
    metric = headline_metric(judged[0])
    trial.set_user_attr("outcome", f"{metric} {_mean(judged, metric):.4f}")
    study.tell(trial, merit(judged))
