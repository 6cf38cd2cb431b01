"""A comparison from start to end: check, do what is not yet done, report."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from marl_zoo.comparison.board import Board, Failure, exclusive
from marl_zoo.comparison.discovery import find_results
from marl_zoo.comparison.jobs import Job, Planner
from marl_zoo.comparison.local import run_locally
from marl_zoo.comparison.plan import Plan
from marl_zoo.comparison.results import LABELS_FILE, Result, read_result
from marl_zoo.comparison.standings import Task, group_tasks
from marl_zoo.comparison.work import Setup, perform
from marl_zoo.display import plain_console
from marl_zoo.envs.devices import choose_device
from marl_zoo.envs.errors import UserError, require_extra
from marl_zoo.storage import FORMAT, write_atomically

DEFAULT_TITLE = "Comparison"
MARKER_FILE = "comparison.json"
REPORT_FILES = (
    "report.html",
    "results.csv",
    "tables.md",
    "tables.tex",
    "marl_eval.json",
    "figures",
)


class Outcome(NamedTuple):
    tasks: list[Task]
    failures: list[str]


class _JobBoard(Board[Job]):
    def __init__(self, root: Path, total: int) -> None:
        super().__init__(total)
        self.root = root

    def conclude(self, job: Job, failure: Failure | None) -> str:
        log = self.root / f"{job.folder}.error.txt"
        log.unlink(missing_ok=True)
        if failure is None:
            _label(self.root, job)
            return "done"
        if not failure.details:
            return f"FAILED. {failure.reason}"
        write_atomically(log, failure.details)
        return f"FAILED. {failure.reason}\nThe details are in {log}"


def run_comparison(
    plan: Plan, setup: Setup, *, jobs: int | None = None, ray_address: str | None = None
) -> Outcome:
    """Train and score whatever `setup.root` lacks, `jobs` at a time or on Ray, then report."""
    setup = replace(setup, root=setup.root.expanduser().resolve())
    if ray_address is not None:
        require_extra("ray", "ray")
    if ray_address is None or setup.device != "cuda":
        choose_device(setup.device)
    planner = Planner(plan, setup.plugins)
    root = setup.root
    with _claim(root):
        # Two labels for the same settings share their runs.
        distinct = {job.folder: job for job in planner.jobs}.values()
        pending = [job for job in distinct if not job.is_finished(root)]
        # Seed by seed, so that what is finished at any moment already compares all agents.
        pending.sort(key=lambda job: job.seed)
        board = _JobBoard(root, len(pending))
        for remark in planner.left_out:
            board.say(remark)
        board.say(f"Runs to do: {len(pending)}. Already finished: {len(distinct) - len(pending)}.")
        if pending:
            planner.copy_inputs(root)
            with board.showing():
                if ray_address is None:
                    run_locally(perform, pending, setup, board, jobs)
                else:
                    from marl_zoo.comparison.cluster import Cluster

                    Cluster(ray_address, setup, pending).run(pending, board)
        failed = {job.folder for job, _ in board.failures}
        finished = [job for job in planner.jobs if job.folder not in failed]
        for job in finished:
            _label(root, job)
        results = [read_result(root / job.folder, job.labels) for job in finished]
        failures = [f"{job}: {failure.reason}" for job, failure in board.failures]
        return _report(root, plan.label, results, failures, planner.left_out)


def report_on(places: Sequence[Path], out: Path) -> Outcome:
    """Report on every finished run under `places`, whether `compare` or `train` made it."""
    results, remarks = find_results([place.expanduser() for place in places])
    for remark in remarks:
        plain_console(stderr=True).print(remark, soft_wrap=True)
    with _claim(out := out.expanduser()):
        return _report(out, None, results, [], remarks)


def _report(
    root: Path, title: str | None, results: list[Result], failures: list[str], remarks: list[str]
) -> Outcome:
    from marl_zoo.comparison.report import write_report

    tasks = group_tasks(results)
    write_report(root, title or DEFAULT_TITLE, tasks, failures, remarks)
    return Outcome(tasks, failures)


def _label(root: Path, job: Job) -> None:
    file, content = root / job.folder / LABELS_FILE, job.labels.model_dump_json(indent=2).encode()
    if not file.exists() or file.read_bytes() != content:
        write_atomically(file, content)


@contextmanager
def _claim(root: Path) -> Iterator[None]:
    """Keep other comparisons out, and keep this one off files that it did not write."""
    if not (root / MARKER_FILE).exists():
        for name in REPORT_FILES:
            if (root / name).exists():
                raise UserError(f"{root / name} would be overwritten. Pick another --out.")
    with exclusive(root):
        write_atomically(root / MARKER_FILE, json.dumps({"format": FORMAT}))
        yield
