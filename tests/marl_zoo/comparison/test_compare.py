import contextlib
import csv
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from marl_zoo import Evaluator, compare, load, loading, train
from marl_zoo.agents.catalog import AGENTS
from marl_zoo.comparison import local, report, runner
from marl_zoo.comparison.board import exclusive
from marl_zoo.comparison.discovery import find_results
from marl_zoo.run_folder import RunFolder
from tests.marl_zoo.comparison.support import LINKS, TINY, assert_same_results, stamps, words

PLAN = """
label: Heads
agents:
  - {agent: att_maddpg, label: K = 2, hyperparams: {heads: 2}}
  - ecmp
envs:
  - {env: packet_routing, label: Triangle, env_kwargs: {topology: links.csv}}
seeds: 2
"""
FAULTY = """
import os
import marl_zoo
from marl_zoo.agents.maddpg.algorithm import Maddpg

class Raises(Maddpg):
    def update(self, batch):
        raise ZeroDivisionError("my bug")

class Dies(Maddpg):
    def update(self, batch):
        os._exit(7)

marl_zoo.register_agent("raises", Raises, extends="maddpg")
marl_zoo.register_agent("dies", Dies, extends="maddpg")
marl_zoo.register_agent("works", extends="maddpg", tau=0.5)
"""
SMALL = "--envs packet_routing_small"


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    """Drawing takes most of a small comparison's time, and has tests of its own."""
    monkeypatch.setattr(report, "_draw", lambda tasks, looks: [])


def run_plan(folder, *more):
    return compare.main(
        ["--config", f"{folder}/plan.yaml", "--out", f"{folder}/out", *words(TINY), *more]
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    (folder / "plan.yaml").write_text(PLAN)
    (folder / "links.csv").write_text(LINKS.format(last=5))
    assert run_plan(folder) == 0
    return folder


@pytest.fixture
def moved(original):
    return shutil.copytree(original, Path("moved").absolute())


def results(out):
    return list(csv.DictReader(Path(out, "results.csv").read_text().splitlines()))


def test_a_run_records_the_users_command_and_not_its_workers(original):
    runs = [RunFolder(file.parent) for file in original.glob("out/runs/*/*/*/config.yaml")]
    commands = [shlex.split(run.read_config().command) for run in runs]
    assert commands == [["python", *sys.orig_argv[1:]]] * 2


def test_every_entry_is_scored_on_the_same_episodes(original):
    out, rows = original / "out", results(original / "out")
    assert [(row["label"], row["seed"]) for row in rows] == [
        ("K = 2", "0"),
        ("K = 2", "1"),
        ("ecmp", ""),
    ]
    evaluator = Evaluator("packet_routing", {"topology": original / "links.csv"}, episodes=3)
    for row in rows:
        player = load(out / row["folder"]) if row["seed"] else "ecmp"
        assert float(row["mlu_ratio"]) == pytest.approx(evaluator.score(player)["mlu_ratio"])
    assert len(list((out / "figures").iterdir())) == 2 * len(report.FIGURE_KINDS)
    assert not list(out.rglob("checkpoint"))


def test_a_second_call_trains_nothing(moved, monkeypatch):
    before = stamps(moved / "out")
    monkeypatch.delattr(runner, "run_locally")
    assert run_plan(moved) == 0
    assert stamps(moved / "out") == before


def test_an_edited_input_is_trained_afresh_and_never_pooled_with_the_old(moved):
    before = stamps(moved / "out")
    (moved / "links.csv").write_text(LINKS.format(last=9))
    assert run_plan(moved, "--seeds", "1") == 0
    assert before.items() < stamps(moved / "out").items()
    assert len(results(moved / "out")) == 2
    found, _ = find_results([moved / "out"])
    names = {result.labels.env for result in found}
    assert len(names) == 2
    assert all(name.startswith("Triangle (topology=") for name in names)


def test_a_report_is_rebuilt_from_run_folders_alone(original):
    for copy in ("kept", "kept again"):
        shutil.copytree(original / "out" / "runs", copy)
    assert compare.main(["--runs", "kept", "kept again", "--out", "again"]) == 0
    for name in ("tables.md", "tables.tex", "marl_eval.json"):
        assert Path("again", name).read_bytes() == (original / "out" / name).read_bytes()


def test_runs_of_train_are_grouped_by_their_settings():
    common = f"--agent maddpg --env packet_routing_small {TINY} test_episodes=2"
    common = common.replace("--episodes 3", "")
    for out, more in {
        "a": "tau=0.5",
        "b": "tau=0.5 --seed 1 --no-baselines",
        "c": "tau=0.1 --no-baselines",
    }.items():
        assert train.main(words(f"{common} {more} --out runs/{out}")) == 0
    shutil.copytree("runs/c", "runs/d", ignore=shutil.ignore_patterns("summary.json"))
    found, remarks = find_results([Path("runs")])
    assert [(result.labels.agent, result.seed) for result in found[:3]] == [
        ("maddpg (tau=0.5)", 0),
        ("maddpg (tau=0.5)", 1),
        ("maddpg (tau=0.1)", 0),
    ]
    assert ("wcmp", "packet_routing_small") in {(r.labels.agent, r.labels.env) for r in found}
    assert remarks == ["runs/d is left out: it has not finished."]


def test_a_run_that_was_extended_by_hand_is_not_taken_for_the_planned_one(moved, capsys):
    config = next(moved.rglob("config.yaml"))
    config.write_text(config.read_text().replace("extra_steps: 0", "extra_steps: 9"))
    assert run_plan(moved) == 2
    assert "was extended or edited" in capsys.readouterr().err


def test_a_second_comparison_keeps_out_of_a_busy_folder(moved, capsys):
    with exclusive(moved / "out"):
        assert run_plan(moved) == 2
    assert "Another command is working in" in capsys.readouterr().err


def test_failed_runs_are_reported_and_stop_no_other(monkeypatch, capsys):
    monkeypatch.setattr(AGENTS, "_parts", dict(AGENTS._parts))
    Path("faulty.py").write_text(FAULTY)
    line = f"--plugin faulty.py --agents raises dies works {SMALL} --seeds 1 --out out {TINY}"
    assert compare.main([*words(line), "--keep-replay"]) == 1
    page, errors = Path("out/report.html").read_text(), capsys.readouterr().err
    for reason in ("ZeroDivisionError: my bug", "exited with status 7"):
        assert reason in page
        assert reason in errors
    [row] = results("out")
    assert row["agent"] == "works"
    assert Path("out", row["folder"], "checkpoint").is_dir()
    assert "faulty.py" in next(Path("out").rglob("*.error.txt")).read_text()


def test_a_pretrained_model_plays_beside_the_rules(monkeypatch):
    from marl_zoo.policy_file import write_policy
    from tests.tiny import small_trainer

    trainer, shelf = small_trainer("maddpg"), Path("shelf").absolute()
    file = shelf / "maddpg-packet_routing_small.safetensors"
    write_policy(file, trainer.policy, "maddpg", trainer.config.agent_config())
    file.with_suffix(".json").write_text(json.dumps({"agent": "maddpg", "env": trainer.config.env}))
    monkeypatch.setattr(loading, "PRETRAINED", shelf)
    line = f"--agents pretrained:maddpg wcmp {SMALL} --episodes 3 --device cpu --out out"
    assert compare.main(words(line)) == 0
    model, _ = results("out")
    expected = Evaluator("packet_routing_small", episodes=3).score(trainer.policy)
    assert (model["kind"], float(model["return"])) == ("pretrained", expected["return"])


def test_jobs_are_spread_over_the_gpus(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    assert local.slots("auto", None) == ["cuda:0", "cuda:1"]
    assert local.slots("cuda", 3) == ["cuda:0", "cuda:1", "cuda:0"]
    assert local.slots("cuda:1", 2) == ["cuda:1", "cuda:1"]
    assert local.slots("cpu", 3) == ["cpu"] * 3


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(
    "stop",
    [
        "SIGINT",
        pytest.param("SIGTERM", marks=pytest.mark.slow),
        pytest.param("SIGKILL", marks=pytest.mark.slow),
    ],
)
def test_a_stopped_comparison_leaves_no_process_and_resumes_exactly(stop):
    line = words(f"--agents maddpg {SMALL} --seeds 1 {TINY} -n 2000")
    command = [sys.executable, "-m", "marl_zoo.compare", *line, "--out", "stopped"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        while not list(Path("stopped").glob("runs/*/*/*/metrics.csv")):
            assert process.poll() is None
            time.sleep(0.01)
        children = psutil.Process(process.pid).children(recursive=True)
        # Ctrl-C reaches the whole group; a scheduler signals only the process that it started.
        (os.killpg if stop == "SIGINT" else os.kill)(process.pid, number := signal.Signals[stop])
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == (-number if stop == "SIGKILL" else 128 + number)
    assert "Traceback" not in errors
    deadline = time.monotonic() + 60
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert list(Path("stopped").rglob("state.safetensors"))
    assert not list(Path("stopped").rglob("summary.json"))
    for out in ("stopped", "whole"):
        assert compare.main([*line, "--out", out]) == 0
    assert_same_results("stopped", "whole")
