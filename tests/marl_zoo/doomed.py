"""Training in a real process that is going to be killed."""

import itertools
import multiprocessing
import os
import signal
import stat
from pathlib import Path

import marl_zoo.trainer
from marl_zoo import Callback, Trainer
from tests.tiny import small_trainer


class Announce(Callback):
    def __init__(self, progress):
        self.progress = progress

    def on_step(self, trainer):
        self.progress.value = trainer.learner.steps


def _train(agent, env, out, progress, die_at_write):
    # Half of the time goes on checkpoints, so that many kills land inside one.
    marl_zoo.trainer.CHECKPOINT_TIME_SHARE = 0.5
    if die_at_write is not None:
        writes = itertools.count()

        def tear(descriptor):
            if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(writes) == die_at_write:
                os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
                os.kill(os.getpid(), signal.SIGKILL)

        os.fsync = tear
    open_run(agent, env, out).learn(callbacks=[Announce(progress)], checkpoint_seconds=0)


def open_run(agent, env, out):
    if Path(out, "config.yaml").exists():
        return Trainer.resume(out)
    return small_trainer(agent, env, out=out)


def start(agent, env, out, die_at_write=None):
    """The process, and a shared count of its steps."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["marl_zoo", "numba", "scipy.special", "scipy.optimize"])
    progress = context.Value("q", 0, lock=False)
    process = context.Process(target=_train, args=(agent, env, out, progress, die_at_write))
    process.start()
    return process, progress
