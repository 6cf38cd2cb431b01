"""Running jobs on this machine, one process each, so that one's crash is no other's."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

import torch

from marl_zoo.callbacks import Callback
from marl_zoo.comparison.board import Board, Failure, Measured, attempt
from marl_zoo.comparison.work import Setup
from marl_zoo.envs.devices import available_cores, choose_device
from marl_zoo.interrupts import deferred_interrupts
from marl_zoo.run_folder import Row
from marl_zoo.trainer import Trainer

POLL_SECONDS = 0.2
PRELOADED = ["marl_zoo.comparison.runner", "matplotlib.figure", "numba"]


class Running(NamedTuple):
    job: Any
    process: BaseProcess
    device: str


def slots(device: str, count: int | None) -> list[str]:
    """The device of each job that may run at once: by default one a core, or one a GPU."""
    chosen = choose_device(device)
    if chosen.type == "cpu":
        return ["cpu"] * (count or available_cores())
    gpus = range(torch.cuda.device_count()) if chosen.index is None else [chosen.index]
    return [f"cuda:{gpus[slot % len(gpus)]}" for slot in range(count or len(gpus))]


def run_locally[T: Measured](
    work: Callable[[T, Setup, Sequence[Callback]], None],
    jobs: Sequence[T],
    setup: Setup,
    board: Board[T],
    at_once: int | None,
) -> None:
    """Call `work` on each job. On Ctrl-C or SIGTERM, runs save a checkpoint before this raises."""
    context = _process_context(work.__module__)
    waiting, free = deque(jobs), slots(setup.device, at_once)
    running: dict[Any, Running] = {}
    try:
        with deferred_interrupts() as interrupts:
            while running or (waiting and not interrupts):
                while waiting and free and not interrupts:
                    job, device = waiting.popleft(), free.pop()
                    receiver, sender = context.Pipe(duplex=False)
                    arguments = (work, job, replace(setup, device=device), sender)
                    process = context.Process(target=_work, args=arguments)
                    process.start()
                    sender.close()
                    running[receiver] = Running(job, process, device)
                if interrupts:
                    for each in running.values():
                        each.process.terminate()
                for receiver in wait(running, POLL_SECONDS):
                    if _hear(receiver, running[receiver], board, interrupts):
                        free.append(running.pop(receiver).device)
    finally:
        for each in running.values():
            each.process.kill()
            each.process.join()


def _process_context(module: str) -> Any:
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    # Jobs are forked from one clean process that has imported torch but never touched CUDA.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([module, *PRELOADED])
    return context


def _hear(receiver: Any, running: Running, board: Board[Any], interrupts: list[int]) -> bool:
    """Pass on one message from a job's process; true if that was its last."""
    job, process, _ = running
    try:
        message = receiver.recv()
    except EOFError:
        process.join()
        if not interrupts:
            code = process.exitcode or 0
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            hint = ". Was memory short? Try fewer --jobs" if code == -9 else ""
            board.ended(job, Failure(f"Its process {how}{hint}."))
    else:
        if isinstance(message, int):
            board.advanced(job, message)
            return False
        process.join()
        board.ended(job, message)
    receiver.close()
    return True


class _Progress(Callback):
    def __init__(self, sender: Connection) -> None:
        self.sender = sender

    def on_validation(self, trainer: Trainer, row: Row) -> None:
        with suppress(BrokenPipeError):
            self.sender.send(trainer.learner.steps)


def _work(work: Callable[..., None], job: Any, setup: Setup, sender: Connection) -> None:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        sender.send(attempt(lambda: work(job, setup, [_Progress(sender)])))


def _stop_with_parent() -> None:
    """Even a parent that was killed outright leaves no run going."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
