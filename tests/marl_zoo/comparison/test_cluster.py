import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from marl_zoo.comparison.jobs import Planner
from marl_zoo.comparison.plan import Plan
from marl_zoo.comparison.remote import STATE_FILE, Checkpointed, Ended, File, RemoteJob
from marl_zoo.comparison.work import Setup
from marl_zoo.storage import write_atomically
from tests.marl_zoo.comparison.support import LINKS, TINY, assert_same_results, words
from tests.tiny import small_hyperparams

# Whatever is left running ends with the first process of the PID namespace.
ISOLATED = words("unshare --map-root-user --net --pid --fork --kill-child --mount-proc")


def test_a_job_moves_between_machines_at_a_checkpoint(monkeypatch):
    """The actor's own logic, without Ray."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    settings = {"seeds": 1, "hyperparams": small_hyperparams("maddpg", n_timesteps=200)}
    plan = Plan.parse({"agents": ["maddpg"], "envs": ["packet_routing_small"], **settings})
    [job], home = Planner(plan).jobs, Path.cwd()

    def converse(files, until, checkpoint_seconds):
        worker, heard = RemoteJob(), []
        for name, content in files.items():
            worker.receive(f"out/{job.folder}/{name}", content)
        worker.start(job, Setup(Path(), device="cpu", checkpoint_seconds=checkpoint_seconds))
        while not isinstance(message := worker.next_message(), until):
            if isinstance(message, File):
                heard.append(message.name)
                files[message.name] = message.content
        monkeypatch.chdir(home)
        worker.close()
        assert not worker.home.exists()
        return heard, message

    resumed, whole = {}, {}
    assert converse(resumed, Checkpointed, 0)[0][-2:] == [STATE_FILE, "config.yaml"]
    heard, end = converse(resumed, Ended, 60)
    assert end.failure is None
    assert "config.yaml" not in heard
    assert heard.index("summary.json") < heard.index(STATE_FILE)
    assert resumed[STATE_FILE] is None
    converse(whole, Ended, 60)
    for out, files in {"resumed": resumed, "whole": whole}.items():
        for name in filter(files.get, files):
            write_atomically(home / out / job.folder / name, files[name])
    assert_same_results(home / "resumed", home / "whole")


@pytest.mark.slow
def test_two_nodes_give_the_local_results_even_when_one_is_lost():
    pytest.importorskip("ray")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "ip", "link"]).returncode:
        pytest.skip("needs Linux namespaces")
    Path("links.csv").write_text(LINKS.format(last=5))
    Path("my_values.py").write_text("HEADS = 2")
    Path("mine.py").write_text(
        "import marl_zoo, my_values\n"
        "marl_zoo.register_agent('mine', extends='att_maddpg', heads=my_values.HEADS)"
    )
    line = words(
        "--plugin mine.py --agents mine wcmp --envs packet_routing --env-kwargs topology=links.csv "
        f"--seeds 2 --checkpoint-seconds 0.5 {TINY} eval_interval=1000 -n 12000"
    )
    scenario = [*ISOLATED, sys.executable, Path(__file__).with_name("two_nodes.py"), *line]
    on_ray = subprocess.run(scenario, stderr=subprocess.PIPE, text=True, timeout=900)
    print(on_ray.stderr)
    assert on_ray.returncode == 0
    assert re.search(r"Lost the worker of mine .* from its last checkpoint", on_ray.stderr)
    subprocess.run([sys.executable, "-m", "marl_zoo.compare", *line, "--out", "local"], check=True)
    assert_same_results("ray", "local")
    assert not list(Path("ray").rglob("checkpoint"))
