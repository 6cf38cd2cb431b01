"""Each plan's results as one small file, with a line for every seed of every agent."""

import json
from pathlib import Path
from typing import Any

from marl_zoo.comparison.jobs import Planner
from marl_zoo.comparison.plan import Plan
from marl_zoo.comparison.results import Labels, Result, read_result
from marl_zoo.comparison.standings import Task, group_tasks
from marl_zoo.envs.settings import read_yaml
from marl_zoo.evaluation import headline_metric
from marl_zoo.storage import write_atomically

HERE = Path(__file__).parent
PLANS, DATA = HERE / "plans", HERE / "data"
KEPT = ("agent", "env", "env_version", "note", "seed", "cost", "test", "validation")


def read_plan(file: Path) -> Plan:
    return Plan.parse({"inputs_from": file.parent} | read_yaml(file), f"setting in {file}:")


def collect(plan: Plan, study: Path, file: Path) -> tuple[int, int]:
    """Add the plan's finished runs in `study` to `file`. Returns how many it has, and needs.

    A run is known by its folder's fingerprint, so runs of other settings drop out.
    """
    jobs = Planner(plan).jobs
    known = {record["run"]: record for record in _read_records(file)}
    records = []
    for job in jobs:
        if job.is_finished(study):
            known[job.folder] = _record(read_result(study / job.folder, job.labels))
        if job.folder in known:
            identity = {"run": job.folder, "labels": job.labels.model_dump(exclude_defaults=True)}
            records.append(identity | known[job.folder] | identity)
    if any(record["seed"] is not None for record in records) or file.exists():
        write_atomically(file, "".join(f"{json.dumps(record)}\n" for record in records))
    return len(records), len(jobs)


def _record(result: Result) -> dict[str, Any]:
    columns = dict.fromkeys(("step", headline_metric(result.test), "return"))
    curve = {name: [row[name] for row in result.rows] for name in columns}
    record = {name: getattr(result, name) for name in KEPT} | {"curve": curve}
    # Wall time would say more about the machine's other work than about the run.
    record["cost"] = {name: value for name, value in result.cost.items() if name != "wall_seconds"}
    rounded: dict[str, Any] = json.loads(
        json.dumps(record), parse_float=lambda text: float(f"{float(text):.6g}")
    )
    return rounded


def _read_records(file: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, file.read_text("utf-8").splitlines())) if file.exists() else []


def read_tasks(file: Path) -> dict[str, Task]:
    """By environment, wherever something has been trained."""
    results = []
    for record in _read_records(file):
        curve = record["curve"]
        rows = [dict(zip(curve, row, strict=True)) for row in zip(*curve.values(), strict=True)]
        kept = {name: record[name] for name in KEPT}
        labels = Labels.parse(record["labels"])
        results.append(
            Result(Path(record["run"]), labels, env_kwargs={}, settings={}, rows=rows, **kept)
        )
    return {task.label: task for task in group_tasks(results) if task.learned}
