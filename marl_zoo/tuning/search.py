"""A resumable study in a folder, and the settings that it finds best."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from marl_zoo.agents.catalog import find_agent
from marl_zoo.comparison.board import Board, Failure, exclusive
from marl_zoo.comparison.fingerprints import digest
from marl_zoo.comparison.jobs import Job, Planner
from marl_zoo.comparison.local import run_locally
from marl_zoo.comparison.plan import Plan
from marl_zoo.comparison.work import Setup
from marl_zoo.csv_files import csv_text
from marl_zoo.envs.devices import choose_device
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.settings import dump_yaml
from marl_zoo.storage import write_atomically
from marl_zoo.tuning.space import chosen_values, default_space, parse_space
from marl_zoo.tuning.trial import STUDY_FILE, Slot, open_study, run_trial

BEST_FILE = "best.yaml"
TRIALS_FILE = "trials.csv"


class Search(Board[Slot]):
    """Trials of the one agent and environment of a plan."""

    def __init__(self, plan: Plan, space: Mapping[str, Any] | None, setup: Setup) -> None:
        super().__init__(0)
        choose_device(setup.device)
        self.setup = replace(setup, root=setup.root.expanduser().resolve())
        self.fixed = plan.learning
        self.env_kwargs = plan.env_kwargs
        self.planner = Planner(plan, setup.plugins)
        self.job: Job = self.planner.jobs[0]
        if self.job.action != "train":
            raise UserError(f"{self.job.agent} is not trained, so it has nothing to tune.")
        config = find_agent(self.job.agent).trainable.Config.parse(self.job.hyperparams)
        described = default_space(config, self.fixed) if space is None else space
        self.space = parse_space(described, config)
        if both := [name for name in self.space if name in self.fixed]:
            raise UserError(f"{both[0]} is both searched and fixed by --hyperparams. Keep one.")
        self.fingerprint = digest([[job.folder for job in self.planner.jobs], repr(self.space)])

    def run(self, trials: int, at_once: int | None) -> None:
        """Go on until the study has `trials` finished trials, counting those it had."""
        root = self.setup.root
        for name in (BEST_FILE, TRIALS_FILE):
            if (root / name).exists() and not (root / STUDY_FILE).exists():
                raise UserError(f"{root / name} would be overwritten. Pick another --out.")
        with exclusive(root):
            self.study = self._reopen()
            done = self.finished()
            indices = [index for index in range(trials) if index not in done]
            self.total = len(indices)
            self.say(f"Trials to do: {len(indices)}. Already finished: {len(done)}.")
            self.planner.copy_inputs(root)
            slots = [Slot(index, self.planner.jobs, self.space) for index in indices]
            with self.showing():
                run_locally(run_trial, slots, self.setup, self, at_once)
            self._write_results()

    def _reopen(self) -> optuna.Study:
        study = open_study(self.setup.root)
        if study.user_attrs.get("fingerprint", self.fingerprint) != self.fingerprint:
            raise UserError(
                f"{self.setup.root} holds a study with other settings, whose scores cannot be "
                "compared with these. Pick another --out."
            )
        study.set_user_attr("fingerprint", self.fingerprint)
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(trial.number, state=TrialState.FAIL)
        return study

    def finished(self) -> dict[int, FrozenTrial]:
        """By index. A trial that was interrupted or that failed is done again."""
        trials = self.study.get_trials(False, [TrialState.COMPLETE, TrialState.PRUNED])
        return dict(sorted((trial.user_attrs["index"], trial) for trial in trials))

    def best(self) -> FrozenTrial | None:
        """The preset's own trial wins a tie."""
        complete = [t for t in self.finished().values() if t.state == TrialState.COMPLETE]
        return max(complete, key=lambda trial: trial.values[0], default=None)

    def conclude(self, job: Slot, failure: Failure | None) -> str:
        if failure is not None:
            return f"FAILED. {failure.details or failure.reason}"
        self._write_results()
        return str(self.finished()[job.index].user_attrs["outcome"])

    def _write_results(self) -> None:
        root, job = self.setup.root, self.job
        preset = {name: job.hyperparams[name] for name in self.space}
        records = [
            {"trial": index, "outcome": trial.user_attrs["outcome"]}
            | {"objective": trial.value if trial.state == TrialState.COMPLETE else None}
            | preset
            | chosen_values(trial.params)
            for index, trial in self.finished().items()
        ]
        write_atomically(root / TRIALS_FILE, csv_text(records))
        if (best := self.best()) is None:
            return
        settings = {
            "agent": job.agent,
            # The file's own folder is where `train` would look for a relative path.
            "env": str(Path(job.env).expanduser().absolute()) if ".py:" in job.env else job.env,
            "preset": job.preset,
            "hyperparams": self.fixed | preset | chosen_values(best.params),
            # `train --config` looks for input files beside the YAML, where their copies are.
            "env_kwargs": self.env_kwargs | job.inputs,
        }
        heading = f"# Trial {best.user_attrs['index']}: {best.user_attrs['outcome']} in validation"
        write_atomically(root / BEST_FILE, f"{heading}\n{dump_yaml(settings)}")
