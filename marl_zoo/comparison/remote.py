"""A job on another machine: it works in a scratch folder, and reports what changes there."""

import os
import queue
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from marl_zoo import checkpoint
from marl_zoo.callbacks import Callback
from marl_zoo.comparison.board import Failure, attempt
from marl_zoo.comparison.jobs import Job
from marl_zoo.comparison.work import Setup, perform
from marl_zoo.storage import write_atomically
from marl_zoo.trainer import Trainer

STATE_FILE = f"checkpoint/{checkpoint.STATE_FILE}"
COMMITTING = (STATE_FILE, "config.yaml", "summary.json")
"""Each vouches for files that must arrive before it, so these are sent last, in this order."""


class File(NamedTuple):
    name: str
    content: bytes | None
    """None if it was deleted."""


class Checkpointed(NamedTuple):
    steps: int


class Ended(NamedTuple):
    failure: Failure | None


Message = File | Checkpointed | Ended


def files_in(path: Path) -> list[Path]:
    """A folder's files, or a file itself."""
    return [file for file in (path, *path.rglob("*")) if file.is_file()]


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_ino, status.st_mtime_ns


class RemoteJob(Callback):
    """The body of a Ray actor. The job runs in a thread, which waits while its files are sent."""

    def __init__(self) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="marl_zoo-", ignore_cleanup_errors=True)
        self.home = Path(self.scratch.name)
        self.outbox: queue.Queue[Message] = queue.Queue(maxsize=2)
        self.closing = threading.Event()
        self.thread: threading.Thread | None = None

    def ready(self) -> None:
        """Returns once the cluster has found a place for this actor."""

    def receive(self, name: str, content: bytes) -> None:
        write_atomically(self.home / name, content)

    def start(self, job: Job, setup: Setup) -> None:
        code = self.home / "code"
        code.mkdir(exist_ok=True)
        os.chdir(code)
        sys.path.insert(0, str(code))
        setup = replace(setup, root=self.home / "out")
        self.folder = setup.root / job.folder
        self.sent = self._listing()
        self.thread = threading.Thread(target=self._work, args=(job, setup), daemon=True)
        self.thread.start()

    def next_message(self) -> Message | None:
        """Returns within a second, so that a call to `close` gets its turn."""
        try:
            return self.outbox.get(timeout=1)
        except queue.Empty:
            if self.thread is not None and not self.thread.is_alive() and self.outbox.empty():
                return Ended(Failure("It stopped without a result."))
            return None

    def close(self) -> None:
        self.closing.set()
        if self.thread is not None:
            self.thread.join(timeout=10)
        self.scratch.cleanup()

    def on_step(self, trainer: Trainer) -> None:
        if self.closing.is_set():
            raise KeyboardInterrupt
        state = self.folder / STATE_FILE
        if state.exists() and _stamp(state) != self.sent.get(STATE_FILE):
            self._send_changes()
            # The checkpoint was made just before this step.
            self._send(Checkpointed(trainer.learner.steps - trainer.env.num_envs))

    def _work(self, job: Job, setup: Setup) -> None:
        with suppress(KeyboardInterrupt):
            failure = attempt(lambda: perform(job, setup, [self]))
            self._send_changes()
            self._send(Ended(failure))

    def _listing(self) -> dict[str, tuple[int, int]]:
        files = [file for file in files_in(self.folder) if file.name != ".lock"]
        return {file.relative_to(self.folder).as_posix(): _stamp(file) for file in files}

    def _send_changes(self) -> None:
        listing = self._listing()
        changed = [name for name, stamp in listing.items() if stamp != self.sent.get(name)]
        changed.sort(key=lambda name: COMMITTING.index(name) if name in COMMITTING else -1)
        for name in changed:
            self._send(File(name, (self.folder / name).read_bytes()))
        for name in self.sent.keys() - listing.keys():
            self._send(File(name, None))
        self.sent = listing

    def _send(self, message: Message) -> None:
        while not self.closing.is_set():
            with suppress(queue.Full):
                return self.outbox.put(message, timeout=1)
        raise KeyboardInterrupt
