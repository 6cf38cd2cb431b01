"""Small comparisons, and made-up results for testing reports without training."""

import json
import shlex
from pathlib import Path

import torch
from safetensors.torch import load_file

from marl_zoo.comparison.results import Labels, Result

TINY = "-n 240 --episodes 3 --device cpu --hyperparams num_envs=4 learning_starts=40 batch_size=8"
TINY += " eval_interval=80 eval_episodes=2"
LINKS = "source,target,capacity\nA,B,10\nB,A,10\nB,C,10\nC,B,10\nA,C,5\nC,A,{last}\n"


def words(line):
    return shlex.split(line)


def stamps(root):
    return {
        file: file.stat().st_mtime_ns for file in Path(root, "runs").rglob("*") if file.is_file()
    }


def assert_same_results(ours, theirs):
    """Every weight, validation and test score in two comparisons' folders; not their clocks."""

    def contents(root):
        found = {}
        for file in Path(root, "runs").rglob("*"):
            name = file.relative_to(root)
            if file.name == "policy.safetensors":
                found[name] = {k: torch.atleast_1d(v).tolist() for k, v in load_file(file).items()}
            elif file.name in ("summary.json", "scores.json"):
                record = json.loads(file.read_text())
                found[name] = {key: value for key, value in record.items() if "seconds" not in key}
            elif file.name == "metrics.csv":
                rows = [line.split(",") for line in file.read_text().splitlines()]
                clock = rows[0].index("wall_seconds")
                found[name] = [row[:clock] + row[clock + 1 :] for row in rows]
        return found

    assert contents(ours)
    assert contents(ours) == contents(theirs)


def made_up(label, scores, *, env="task", metric="return", note="", fixed=False):
    """One result per score, whose curve rises to it."""
    labels = Labels(agent=label, env=env, kind="rule" if fixed else "learned")

    def result(seed, score):
        test = {"episodes": 9, "return": score, metric: score}
        rows = [
            {"step": 100.0 * k, "wall_seconds": k + seed / 3, "return": 1.0, metric: score * k / 4}
            for k in range(1, 5)
        ]
        cost = {"steps": 400, "wall_seconds": 4.0, "cpu_seconds": 4.0}
        learned = {} if fixed else {"seed": seed, "rows": rows, "cost": cost}
        return Result(Path("run"), labels, "agent", env, 0, note, {}, {}, test, test, **learned)

    return [result(seed, score) for seed, score in enumerate(scores)]
