"""The one loop: collect, update, validate, checkpoint."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import torch

from marl_zoo.agents.algorithm import Algorithm
from marl_zoo.agents.catalog import find_agent
from marl_zoo.agents.learner import AlgorithmLearner, Learner
from marl_zoo.callbacks import Callback
from marl_zoo.envs.base import Split
from marl_zoo.envs.catalog import EnvSource, find_env, open_env, same_env
from marl_zoo.envs.devices import choose_device, torch_threads
from marl_zoo.envs.errors import UserError
from marl_zoo.evaluation import Evaluator
from marl_zoo.history import DivergedError, History
from marl_zoo.interrupts import deferred_interrupts
from marl_zoo.loading import load
from marl_zoo.policy_file import blank_policy, check_spaces, read_policy
from marl_zoo.recorder import Recorder
from marl_zoo.run_config import RunConfig
from marl_zoo.run_folder import Row, RunFolder

log = logging.getLogger("marl_zoo")

VALIDATIONS = 20
CHECKPOINT_SECONDS = 60.0
CHECKPOINT_TIME_SHARE = 0.02


class Trainer:
    """Trains any agent on any environment.

    `out` is the run folder: "auto" picks a new one under runs/, and None writes nothing.
    `policy` is the one that validated best, which is what the folder holds and what `summary`
    scores; `learner.policy` is the one in training.
    """

    def __init__(
        self,
        agent: str,
        env: EnvSource,
        *,
        seed: int = 0,
        preset: str = "tuned",
        device: str = "auto",
        threads: int = 1,
        hyperparams: Mapping[str, Any] | None = None,
        env_kwargs: Mapping[str, Any] | None = None,
        init_from: str | Path | None = None,
        out: str | Path | None = "auto",
    ) -> None:
        config = RunConfig.resolve(
            agent,
            env,
            preset=preset,
            hyperparams=hyperparams,
            env_kwargs=env_kwargs,
            seed=seed,
            device=str(choose_device(device)),
            threads=threads,
            init_from=None if init_from is None else str(init_from),
        )
        self._wants_folder = out is not None
        self.folder = None if out is None or out == "auto" else RunFolder(out)
        if self.folder is not None:
            self.folder.check_vacant()
        self._build(config, env)
        if init_from is not None:
            self._start_from(init_from)

    @classmethod
    def resume(
        cls,
        run: str | Path,
        *,
        env: EnvSource | None = None,
        env_kwargs: Mapping[str, Any] | None = None,
        device: str | None = None,
    ) -> Self:
        """Reopen a run at its last checkpoint. An external `env` must be passed again."""
        self = cls.__new__(cls)
        self._wants_folder = True
        self.folder = folder = RunFolder(run)
        saved = folder.read_config()
        if env is not None and not same_env(find_env(env)[0], saved.env):
            raise UserError(f"{run} was trained on {saved.env}, and resumes only there.")
        if changed := set(env_kwargs or {}) - set(saved.unsaved_env_kwargs):
            raise UserError(f"A resumed run keeps its settings: leave out {', '.join(changed)}.")
        source, settings = folder.environment(saved, env, env_kwargs or {})
        if device is None:
            device = saved.device if torch.cuda.is_available() else "cpu"
        with ExitStack() as on_failure:
            folder.lock()
            on_failure.callback(folder.unlock)
            update = {"env_kwargs": settings, "device": str(choose_device(device))}
            self._build(saved.model_copy(update=update), source)
            self._recorder = Recorder(folder, saved, self.learner, self.policy, self.history)
            check_spaces(read_policy(folder.policy_file), self.env.spec)
            self._recorder.restore()
            on_failure.pop_all()
        if not self.env.resumable:
            log.warning(f"{saved.env} cannot be saved, so the episodes in progress restart.")
        return self

    def _build(self, config: RunConfig, env: EnvSource) -> None:
        self.config = config
        self.history = History()
        self.summary: dict[str, Any] | None = None
        self._env_source = env
        self._recorder: Recorder | None = None
        self._planned = False
        hyperparams = config.agent_config()
        self.env = open_env(
            env,
            config.env_kwargs,
            num_envs=hyperparams.num_envs,
            device=config.device,
            seed=config.seed,
            split="train",
        )
        with ExitStack() as on_failure, torch_threads(config.threads):
            on_failure.callback(self.env.close)
            config.check_agent_fits(self.env.spec)
            trainable: Any = find_agent(config.agent).trainable
            self.learner: Learner = (
                AlgorithmLearner(trainable, self.env, hyperparams, config.seed)
                if issubclass(trainable, Algorithm)
                else trainable(self.env, hyperparams, config.seed)
            )
            self.policy = blank_policy(config.agent, self.env.spec, hyperparams).to(self.env.device)
            self._keep_current_policy()
            on_failure.pop_all()

    def _start_from(self, model: str | Path) -> None:
        trained = load(model)
        check_spaces(trained, self.env.spec)
        try:
            self.learner.start_from(trained.state_dict())
        except RuntimeError:
            raise UserError(
                f"{model} has another network than this run's {self.config.agent}. "
                "Use the agent, preset and layer sizes that it was trained with."
            ) from None
        self._keep_current_policy()

    def _keep_current_policy(self) -> None:
        self.policy.load_state_dict(self.learner.policy.state_dict())

    def learn(
        self,
        n_timesteps: int | None = None,
        *,
        callbacks: Sequence[Callback] = (),
        baselines: bool = False,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
    ) -> Self:
        """Train, then score the best policy on test episodes; with `baselines`, those too.

        In a new run, `n_timesteps` replaces the preset's length. In a run that has begun, it
        adds that many steps, with the schedules at their final values.
        """
        self._plan(n_timesteps)
        with ExitStack() as stack:
            stack.enter_context(torch_threads(self.config.threads))
            self.history.start_clocks()
            # Both are opened first, so that a bad test file cannot spoil a finished run.
            validation = stack.enter_context(self._evaluator("validation"))
            test = stack.enter_context(self._evaluator("test"))
            with deferred_interrupts() as interrupts:
                self._open_folder(stack)
                for callback in callbacks:
                    callback.on_start(self)
                    stack.callback(callback.on_end, self)
                self._train(validation, callbacks, interrupts, checkpoint_seconds)
            self._finish(test, baselines)
        return self

    def _plan(self, n_timesteps: int | None) -> None:
        if n_timesteps is not None:
            if n_timesteps < 1 or n_timesteps != int(n_timesteps):
                raise UserError(f"n_timesteps must be a whole number above 0, not {n_timesteps}.")
            update: dict[str, Any]
            if self._planned or self._recorder is not None:
                update = {"extra_steps": self.config.extra_steps + int(n_timesteps)}
            else:
                update = {
                    "hyperparams": self.config.hyperparams | {"n_timesteps": int(n_timesteps)}
                }
            self.config = self.config.model_copy(update=update)
        self._planned = True
        self.summary = None

    def _evaluator(self, split: Split) -> Evaluator:
        testing, hyperparams = split == "test", self.config.agent_config()
        return Evaluator(
            self._env_source,
            self.config.env_kwargs,
            usual_episodes=hyperparams.test_episodes if testing else hyperparams.eval_episodes,
            # Every run is tested on the same episodes, whatever its own seed.
            seed=0 if testing else self.config.seed,
            split=split,
            device=self.config.device,
        )

    def _open_folder(self, stack: ExitStack) -> None:
        if not self._wants_folder:
            return
        folder = self.folder = self.folder or RunFolder.unused(self.config)
        folder.lock()
        stack.callback(folder.unlock)
        if self._recorder is None:
            folder.check_vacant()
            saved = folder.with_own_inputs(self.config, self._env_source)
            self._recorder = Recorder(folder, saved, self.learner, self.policy, self.history)
            self._recorder.begin()
        self._recorder.extend(self.config.extra_steps)

    def _train(
        self,
        validation: Evaluator,
        callbacks: Sequence[Callback],
        interrupts: list[int],
        checkpoint_seconds: float,
    ) -> None:
        learner, total = self.learner, self.config.total_steps
        hyperparams = self.config.agent_config()
        planned = hyperparams.n_timesteps
        interval = hyperparams.eval_interval or -(-planned // VALIDATIONS)
        next_checkpoint = time.monotonic() + checkpoint_seconds
        while learner.steps < total and not interrupts:
            before = learner.steps
            self.history.add_updates(learner.advance(planned), learner.steps)
            for callback in callbacks:
                callback.on_step(self)
            if learner.steps // interval > before // interval or learner.steps >= total:
                self._validate(validation, callbacks)
            if (started := time.monotonic()) >= next_checkpoint:
                self._checkpoint()
                cost = time.monotonic() - started
                next_checkpoint = started + max(checkpoint_seconds, cost / CHECKPOINT_TIME_SHARE)
        self._checkpoint()

    def _check_finite(self) -> None:
        self.history.check_finite(self.learner.steps)
        if not all(weight.isfinite().all() for weight in self.learner.policy.parameters()):
            raise DivergedError("a weight of the policy", self.learner.steps)

    @property
    def _kept_row(self) -> Row:
        history = self.history
        return history.best if self.config.agent_config().keep == "best" else history.rows[-1]

    def _validate(self, validation: Evaluator, callbacks: Sequence[Callback]) -> None:
        self._check_finite()
        row = self.history.add_row(self.learner.steps, validation.score(self.learner.policy))
        if improved := row is self._kept_row:
            self._keep_current_policy()
        if self._recorder is not None:
            self._recorder.record_validation(improved)
        for callback in callbacks:
            callback.on_validation(self, row)

    def _checkpoint(self) -> None:
        self._check_finite()
        if self._recorder is not None:
            self._recorder.checkpoint()

    def _finish(self, test: Evaluator, baselines: bool) -> None:
        self.history.read_clocks()
        if not self.history.updates:
            log.warning("The run ended before its first update, so its policy is untrained.")
        earlier = (self.folder and self.folder.read_summary()) or {}
        self.summary = {
            "agent": self.config.agent,
            "env": self.config.env,
            "env_version": self.env.spec.version,
            "note": self.env.spec.note,
            "seed": self.config.seed,
            "steps": self.learner.steps,
            "updates": self.history.updates,
            "best_step": self._kept_row["step"],
            "wall_seconds": round(self.history.wall_seconds, 2),
            "cpu_seconds": round(self.history.cpu_seconds, 2),
            "test": test.score(self.policy),
            "baselines": test.score_baselines() if baselines else earlier.get("baselines", {}),
        }
        if self._recorder is not None:
            self._recorder.record_results(self.summary)

    def close(self) -> None:
        """End the environment's processes, if it has any, and let go of the folder."""
        self.env.close()
        if self.folder is not None:
            self.folder.unlock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
