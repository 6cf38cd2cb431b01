"""Runs `compare` on a two-node Ray cluster, stops it, resumes it and kills a node mid-run.

Called by test_cluster.py, inside namespaces of its own, with the arguments for `compare`.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

ADDRESS = "127.0.0.1:6390"
STATE = "checkpoint/state.safetensors"
RAY = str(Path(sys.executable).with_name("ray"))


def start_node(*options):
    """The node sees an empty folder where the driver has its inputs, code and results."""
    hide = 'mount -t tmpfs tmpfs "$0" && cd / && exec "$@"'
    start = [RAY, "start", "--block", "--num-cpus=1", "--node-ip-address=127.0.0.1"]
    start += ["--disable-usage-stats", "--object-store-memory=100000000", *options]
    node = subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", hide, Path.cwd(), *start],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
    )
    assert any("Ray runtime started" in line for line in node.stdout)
    return node


def kill(node):
    if node.poll() is None:
        root = psutil.Process(node.pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        node.wait()


def stamps(name):
    return {file: file.stat().st_mtime_ns for file in Path("ray").glob(f"runs/*/*/*/{name}")}


def start_driver(until):
    command = [sys.executable, "-m", "marl_zoo.compare", *sys.argv[1:]]
    driver = subprocess.Popen([*command, "--out", "ray", "--ray", ADDRESS])
    while not until():
        assert driver.poll() is None
        time.sleep(0.05)
    return driver


def interrupt_then_lose_a_node(node, scratch):
    driver = start_driver(until=lambda: len(stamps("config.yaml")) == 2)
    driver.terminate()
    assert driver.wait() == 143
    assert not list(scratch.glob("marl_zoo-*"))
    configs, saved = stamps("config.yaml"), stamps(STATE)
    # Each node runs one job, so two new checkpoints mean that both are training.
    driver = start_driver(until=lambda: len(stamps(STATE).items() - saved.items()) == 2)
    kill(node)
    assert driver.wait() == 0
    assert stamps("config.yaml") == configs, "a run was started afresh"


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray is only tested in isolation"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    nodes = []
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_TMPDIR=scratch, TMPDIR=scratch)
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        try:
            nodes.append(start_node("--head", "--port=6390", "--include-dashboard=false"))
            nodes.append(start_node(f"--address={ADDRESS}"))
            interrupt_then_lose_a_node(nodes[1], Path(scratch))
        finally:
            for node in nodes:
                kill(node)


if __name__ == "__main__":
    main()
