"""Objects that live in processes of their own, and whose methods are called in parallel.

The workers are fresh interpreters that never import the parent's script, so it needs no main
guard. Each leads its own process group: Ctrl-C reaches the parent alone, and ending a worker also
ends whatever it launched, such as a game.
"""

import inspect
import io
import marshal
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NamedTuple

import cloudpickle

from marl_zoo.envs.errors import UserError

WATCH_SECONDS = 0.2
CLOSE_SECONDS = 5.0
_START = (
    "import sys; sys.path[:] = sys.argv[3:]; from marl_zoo.envs.workers import serve; "
    "serve(int(sys.argv[1]), int(sys.argv[2]))"
)


class WorkerError(RuntimeError):
    """A worker raised an exception, whose traceback is the message, or it died."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle drops the file names of a script's code, which its tracebacks need.
        if inspect.iscode(value):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def _pickled(factory: Callable[[], Any]) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(factory)
    return file.getvalue()


class _Worker(NamedTuple):
    process: subprocess.Popen[bytes]
    connection: Connection


def _start_worker() -> _Worker:
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, [theirs.fileno(), os.getpid(), *sys.path])],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=2,  # A command's standard output is kept for its results.
            env={"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1", **os.environ},
            start_new_session=True,
        )
    return _Worker(process, ours)


def _end_workers(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:  # A forked copy of the parent is exiting.
        return
    deadline = time.monotonic() + CLOSE_SECONDS
    for worker in workers:
        with suppress(OSError):
            os.set_blocking(worker.connection.fileno(), False)
            worker.connection.send(None)
        worker.connection.close()
    for process, _ in workers:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Workers:
    """One process for each factory, holding the object that the factory returns.

    After any failure all the workers are closed. So they are at exit, and if the parent is killed.
    """

    def __init__(self, factories: Sequence[Callable[[], Any]]) -> None:
        if os.name != "posix":
            raise UserError("Worker processes need Linux or macOS; on Windows, use WSL.")
        messages = {index: _pickled(factory) for index, factory in enumerate(factories)}
        self._workers: list[_Worker] = []
        self._finalizer = weakref.finalize(self, _end_workers, self._workers, os.getpid())
        self._workers.extend(_start_worker() for _ in factories)
        self._exchange(messages)

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers]

    def call(self, method: str, arguments: Mapping[int, Sequence[Any]]) -> dict[int, Any]:
        """Call `method` in the workers that `arguments` has an entry for, and wait for them all."""
        if not self._finalizer.alive:
            raise WorkerError("The worker processes have been closed.")
        return self._exchange({i: pickle.dumps((method, each)) for i, each in arguments.items()})

    def close(self) -> None:
        """Call each object's `close`, if it has one, and end the processes."""
        self._finalizer()

    def _exchange(self, messages: Mapping[int, bytes]) -> dict[int, Any]:
        try:
            for index, message in messages.items():
                with suppress(ConnectionError):  # Its death is reported when we read from it.
                    self._workers[index].connection.send_bytes(message)
            replies = dict(self._replies(set(messages)))
        except BaseException:
            self.close()
            raise
        return {index: replies[index] for index in messages}

    def _replies(self, pending: set[int]) -> Iterable[tuple[int, Any]]:
        while pending:
            ready = wait([self._workers[index].connection for index in pending], WATCH_SECONDS)
            for index in sorted(pending):
                process, connection = self._workers[index]
                if connection in ready:
                    pending.remove(index)
                    yield index, self._read(index)
                # A process that the worker forked may keep the connection open after its death.
                elif process.poll() is not None and not connection.poll():
                    raise self._death(index)

    def _read(self, index: int) -> Any:
        try:
            failure, result = self._workers[index].connection.recv()
        except (EOFError, OSError):
            raise self._death(index) from None
        if failure:
            raise failure(result)
        return result

    def _death(self, index: int) -> WorkerError:
        self.close()
        code = self._workers[index].process.returncode
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return WorkerError(f"Worker process {index} died ({cause}).")


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(WATCH_SECONDS)
    time.sleep(CLOSE_SECONDS)  # An idle worker closes its object, and is gone, before this ends.
    os.killpg(0, signal.SIGKILL)


def serve(descriptor: int, parent: int) -> None:
    """A worker's whole life."""
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with_parent, args=(parent,), daemon=True).start()
    connection, served = Connection(descriptor), None

    def receive() -> Any:
        with suppress(EOFError, OSError):
            return connection.recv_bytes()
        return pickle.dumps(None)

    try:
        served = pickle.loads(receive())()
        connection.send((None, None))
        while request := pickle.loads(receive()):
            method, arguments = request
            connection.send((None, getattr(served, method)(*arguments)))
    except BaseException as error:
        report = (
            (UserError, str(error))
            if isinstance(error, UserError)
            else (WorkerError, f"In a worker process:\n{traceback.format_exc()}")
        )
        with suppress(OSError):
            connection.send(report)
    try:
        if hasattr(served, "close"):
            served.close()  # type: ignore[union-attr]
    except Exception:
        traceback.print_exc()
    os.killpg(0, signal.SIGKILL)
