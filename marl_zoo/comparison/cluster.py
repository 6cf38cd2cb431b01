"""Running jobs on a Ray cluster whose machines share no files with this one.

A job gets a fresh actor, its inputs and whatever its folder already holds. Each checkpoint is
mirrored back as it is made, so a lost worker costs only the steps since the last.
"""

import logging
import os
import sys
import sysconfig
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from marl_zoo.comparison.board import Board, Failure
from marl_zoo.comparison.jobs import Job
from marl_zoo.comparison.remote import Checkpointed, Ended, File, RemoteJob, files_in
from marl_zoo.comparison.work import Setup
from marl_zoo.envs.errors import UserError
from marl_zoo.interrupts import deferred_interrupts
from marl_zoo.run_folder import RunFolder
from marl_zoo.storage import write_atomically

ATTEMPTS = 3
"""Workers that a job may lose in a row, without reaching a new checkpoint."""
CLOSING_SECONDS = 20

Conversation = Generator[Any, Any, Failure | None]
"""Yields each call to an actor, and is sent its result."""


class Cluster:
    def __init__(self, address: str, setup: Setup, jobs: Sequence[Job]) -> None:
        """Check that the user's own code can be sent; connect later."""
        self.address = address
        self.root = setup.root
        self.code = _local_modules()
        # A plug-in file may lie anywhere; an environment's path is its name, so must not change.
        self.renamed = {
            plugin: f"plugins/{number}/{Path(plugin).name}"
            for number, plugin in enumerate(setup.plugins)
            if plugin.endswith(".py")
        }
        self.code |= {new: Path(old).read_bytes() for old, new in self.renamed.items()}
        for env in {job.env for job in jobs}:
            if (file := Path(env.rpartition(":")[0])).suffix == ".py":
                if file.is_absolute() or ".." in file.parts or file.parts[0].startswith("~"):
                    raise UserError(f"With --ray, name {file} from a working directory above it.")
                self.code[file.as_posix()] = file.read_bytes()
        self.setup = replace(setup, plugins=self._remote_names(setup.plugins))
        self.actors: dict[str, Any] = {}

    def _remote_names(self, sources: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.renamed.get(source, source) for source in sources)

    def run(self, jobs: Sequence[Job], board: Board[Job]) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            ray.init(self.address, logging_level=logging.ERROR, include_dashboard=False)
        except (ConnectionError, ValueError) as error:
            raise UserError(f"Cannot join the Ray cluster at {self.address}: {error}") from None
        try:
            self._supervise(jobs, board)
        finally:
            closing = [actor.close.remote() for actor in self.actors.values()]
            ray.wait(closing, num_returns=len(closing), timeout=CLOSING_SECONDS)
            ray.shutdown()

    def _supervise(self, jobs: Sequence[Job], board: Board[Job]) -> None:
        has_gpus = bool(ray.cluster_resources().get("GPU"))
        gpus = int(has_gpus if self.setup.device == "auto" else self.setup.device != "cpu")
        if gpus and not has_gpus:
            board.say("The cluster has no GPU. Waiting for one to join.")
        actor_class = ray.remote(num_cpus=1, num_gpus=gpus)(RemoteJob)
        setup = replace(self.setup, device="cuda" if gpus else "cpu")
        talks = [(job, self._see_through(job, setup, actor_class, board)) for job in jobs]
        calls = {next(talk): (job, talk) for job, talk in talks}
        with deferred_interrupts() as interrupts:
            while calls and not interrupts:
                for call in ray.wait(list(calls), timeout=0.2)[0]:
                    job, talk = calls.pop(call)
                    try:
                        try:
                            answer = ray.get(call)
                        except ray.exceptions.RayError as error:
                            calls[talk.throw(error)] = job, talk
                        else:
                            calls[talk.send(answer)] = job, talk
                    except StopIteration as end:
                        board.ended(job, end.value)

    def _see_through(
        self, job: Job, setup: Setup, actor_class: Any, board: Board[Job]
    ) -> Conversation:
        losses = 0
        while True:
            actor = actor_class.remote()
            try:
                # Nothing is sent until the actor has a place, so waiting jobs hold no memory.
                yield actor.ready.remote()
                self.actors[job.folder] = actor
                for name, content in self._luggage(job):
                    yield actor.receive.remote(name, content)
                remote_job = replace(job, sources=self._remote_names(job.sources))
                yield actor.start.remote(remote_job, setup)
                while not isinstance(message := (yield actor.next_message.remote()), Ended):
                    if isinstance(message, File):
                        self._mirror(job, message)
                    elif isinstance(message, Checkpointed):
                        losses = 0
                        board.advanced(job, message.steps)
                yield actor.close.remote()
                return message.failure
            except UserError as error:
                return Failure(str(error))
            except ray.exceptions.RayError as error:
                if (losses := losses + 1) == ATTEMPTS:
                    return Failure(f"It lost {ATTEMPTS} workers in a row.", str(error))
                saved = RunFolder(self.root / job.folder).config_file.exists()
                start = " from its last checkpoint" if saved else ""
                board.say(f"Lost the worker of {job}. Trying again{start}.")
            finally:
                # On an interrupt, this runs only after `run` has closed the actors and left Ray.
                if ray.is_initialized():
                    self.actors.pop(job.folder, None)
                    ray.kill(actor)

    def _luggage(self, job: Job) -> Iterator[tuple[str, bytes]]:
        yield from ((f"code/{name}", content) for name, content in self.code.items())
        for path in filter(None, (*job.inputs.values(), job.model, job.folder)):
            for file in files_in(self.root / path):
                yield f"out/{file.relative_to(self.root).as_posix()}", file.read_bytes()

    def _mirror(self, job: Job, file: File) -> None:
        folder = RunFolder(self.root / job.folder)
        path = folder.root / file.name
        if not path.resolve().is_relative_to(folder.root):
            raise UserError(f"Its worker sent {file.name}, which is outside the run's folder.")
        folder.lock()
        try:
            if file.content is not None:
                write_atomically(path, file.content)
                return
            path.unlink(missing_ok=True)
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
        finally:
            folder.unlock()


def _local_modules() -> dict[str, bytes]:
    """The imported modules that only the working directory provides."""
    here = Path.cwd()
    modules: Mapping[str, Any] = dict(sys.modules)
    files = [
        Path(file)
        for name, module in modules.items()
        if name.partition(".")[0] not in ("marl_zoo", "__main__", "__mp_main__")
        and isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    ]
    return {
        file.relative_to(here).as_posix(): file.read_bytes()
        for file in files
        if file.is_relative_to(here)
        and not file.is_relative_to(sysconfig.get_path("stdlib"))
        and not {"site-packages", "dist-packages"} & set(file.parts)
    }
