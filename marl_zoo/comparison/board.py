"""Keeping track of a batch of jobs: who may run it, how far each is, and which failed."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from filelock import FileLock
from rich import progress

from marl_zoo.display import plain_console
from marl_zoo.envs.errors import UserError
from marl_zoo.storage import acquire


class Measured(Protocol):
    @property
    def steps(self) -> int: ...


class Failure(NamedTuple):
    reason: str
    details: str = ""


def attempt(work: Callable[[], None]) -> Failure | None:
    try:
        work()
    except UserError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
    return None


class Board[T: Measured](ABC):
    """On a terminal, a bar for each running job; anywhere, a line for each that ends."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.failures: list[tuple[T, Failure]] = []
        console = plain_console(stderr=True)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=None),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=console,
            disable=not console.is_terminal,
            refresh_per_second=2,
            transient=True,
        )
        self._bar_of: dict[int, progress.TaskID] = {}
        self._ended = 0

    @abstractmethod
    def conclude(self, job: T, failure: Failure | None) -> str:
        """Record a job's end, and say in a few words how it went."""

    @contextmanager
    def showing(self) -> Iterator[None]:
        try:
            with self._bars:
                yield
        except KeyboardInterrupt:
            self.say("Stopped. Run the same command again to continue.")
            raise

    def say(self, message: str) -> None:
        self._bars.console.print(message, soft_wrap=True)

    def advanced(self, job: T, steps: int) -> None:
        if id(job) not in self._bar_of:
            self._bar_of[id(job)] = self._bars.add_task(str(job), total=job.steps, completed=steps)
        self._bars.update(self._bar_of[id(job)], completed=steps)

    def ended(self, job: T, failure: Failure | None) -> None:
        if id(job) in self._bar_of:
            self._bars.remove_task(self._bar_of.pop(id(job)))
        if failure is not None:
            self.failures.append((job, failure))
        self._ended += 1
        self.say(f"[{self._ended}/{self.total}] {job}: {self.conclude(job, failure)}")


@contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Keep other commands out of a folder, for no longer than this process lives."""
    lock = FileLock(root / ".batch.lock", blocking=False)
    acquire(lock, root, f"Another command is working in {root}. Wait for it to end.")
    try:
        yield
    finally:
        lock.release()
