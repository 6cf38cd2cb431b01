"""Keeps a run folder in step with a run, so that a kill at any moment loses nothing saved."""

from collections.abc import Mapping
from typing import Any

from marl_zoo.agents.learner import Learner
from marl_zoo.agents.policy import Policy
from marl_zoo.checkpoint import Checkpoints
from marl_zoo.curves import draw_curves
from marl_zoo.envs.errors import UserError
from marl_zoo.history import History
from marl_zoo.policy_file import write_policy
from marl_zoo.run_config import RunConfig
from marl_zoo.run_folder import RunFolder
from marl_zoo.storage import write_atomically


class Recorder:
    def __init__(
        self, folder: RunFolder, config: RunConfig, learner: Learner, best: Policy, history: History
    ) -> None:
        self.folder = folder
        self.config = config
        self.learner = learner
        self.best = best
        self.history = history
        self.checkpoints = Checkpoints(folder.checkpoint_dir, learner)
        self._saved_at: int | None = None

    def begin(self) -> None:
        self._write_policy()
        # Without a checkpoint, a run restarts from its seed, which gives no borrowed weights.
        self.checkpoints.state_file.unlink(missing_ok=True)
        if self.config.init_from is not None:
            self.checkpoint()
        # Last, since the config is what makes the folder a run.
        self.folder.write_config(self.config)

    def restore(self) -> None:
        if self.checkpoints.state_file.exists():
            weights, history = self.checkpoints.load()
            self.best.load_state_dict(weights)
            self.history.load_json(history)
            self._saved_at = self.learner.steps
        elif self.folder.summary_file.exists():
            raise UserError(
                f"{self.folder.path} is finished and its checkpoint was removed, so it cannot be "
                f"extended. Start a new run from its policy with --init-from {self.folder.path}"
            )

    def extend(self, extra_steps: int) -> None:
        if extra_steps != self.config.extra_steps:
            # A summary marks a finished run.
            self.folder.summary_file.unlink(missing_ok=True)
            self.config = self.config.model_copy(update={"extra_steps": extra_steps})
            self.folder.write_config(self.config)

    def record_validation(self, improved: bool) -> None:
        self.folder.write_metrics(self.history.rows)
        if improved:
            self._write_policy()

    def checkpoint(self) -> None:
        if self._saved_at != self.learner.steps:
            self.checkpoints.save(self.best.state_dict(), self.history.to_json())
            self._saved_at = self.learner.steps

    def record_results(self, summary: Mapping[str, Any]) -> None:
        # A killed attempt may have left files from after the checkpoint that was resumed.
        self.record_validation(improved=True)
        write_atomically(self.folder.curves_file, draw_curves(self.history.rows, summary))
        self.folder.write_summary(summary)

    def _write_policy(self) -> None:
        config = self.config
        write_policy(self.folder.policy_file, self.best, config.agent, config.agent_config())
