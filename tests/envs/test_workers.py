import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from marl_zoo.envs.workers import WorkerError, Workers

UNGUARDED_SCRIPT = """
import pathlib, signal, subprocess, sys, types
from marl_zoo.envs.workers import Workers

def game():
    print("noise from the game")
    child = subprocess.Popen(["sleep", "600"])
    return types.SimpleNamespace(child=lambda: child.pid, close=pathlib.Path("closed").touch)

signal.signal(signal.SIGINT, lambda *_: None)
workers = Workers([lambda: game()])
while True:
    print(*workers.pids, workers.call("child", {0: []})[0], flush=True)
    sys.stdin.readline()
"""


def have_ended(pids):
    def running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while any(map(running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(running, pids))


def test_calls_are_answered_and_an_exception_brings_its_traceback():
    def divider(numerator):
        return lambda: SimpleNamespace(divide=lambda denominator: numerator / denominator)

    with closing(Workers([divider(6), divider(8)])) as workers:
        assert workers.call("divide", {0: [3], 1: [2]}) == {0: 2, 1: 4}
        assert workers.call("divide", {1: [8]}) == {1: 1}
        with pytest.raises(WorkerError, match=r"(?s)numerator / denominator.*ZeroDivisionError"):
            workers.call("divide", {0: [1], 1: [0]})
        assert have_ended(workers.pids)
        with pytest.raises(WorkerError, match="closed"):
            workers.call("divide", {0: [1]})


def test_a_death_is_noticed_even_if_a_forked_child_holds_the_connection():
    def die():
        if os.fork() == 0:
            time.sleep(600)
        os._exit(3)

    workers = Workers([lambda: SimpleNamespace(die=die)])
    with pytest.raises(WorkerError, match=r"died \(exit status 3\)"):
        workers.call("die", {0: []})


def test_workers_survive_ctrl_c_and_end_with_a_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "script.py"]
    with subprocess.Popen(command, cwd=tmp_path, process_group=0, **pipes) as parent:
        try:
            pids = parent.stdout.readline()
            os.killpg(parent.pid, signal.SIGINT)
            print(file=parent.stdin, flush=True)
            assert parent.stdout.readline() == pids
        finally:
            parent.kill()
    assert have_ended([int(pid) for pid in pids.split()])
    assert len(pids.split()) == 2
    assert (tmp_path / "closed").exists()
