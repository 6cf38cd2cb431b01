"""The manual's examples and commands run, and its links lead somewhere."""

import multiprocessing
import re
import shlex
from pathlib import Path

import networkx as nx
import pytest

from benchmarks.routing_networks import random_traffic

CHECKOUT = Path(__file__).resolve().parents[1]
README = CHECKOUT / "README.md"
PAGES = [README, *sorted(CHECKOUT.glob("docs/*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_apart(function, *arguments):
    """In a process of its own, since some examples register agents."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["marl_zoo", "numba", "scipy.special", "scipy.optimize"])
    process = context.Process(target=function, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page):
    run_apart(exec, "\n".join(blocks(page, "python")), {"__name__": "__main__"})


FEW_EPISODES = "--hyperparams eval_episodes=2 eval_interval=200"
SHORTER = {
    "train": f"-n 200 --no-baselines {FEW_EPISODES} test_episodes=2",
    "--resume": "-n 200 --no-baselines",
    "--runs": "",
    "evaluate": "--episodes 2",
    "compare": f"-n 200 --seeds 1 --episodes 2 --jobs 1 {FEW_EPISODES}",
    "tune": f"-n 200 --trials 1 --jobs 1 {FEW_EPISODES}",
}
# These need a cluster, the game or hours of training, or they rewrite the pretrained models.
OUT_OF_REACH = re.compile(r"--ray |--env smac_3s5z|retrain.yaml|experiments/|pretrained.publish")


def commands(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    lines = re.findall(r"^python -m marl_zoo\.(.*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if not OUT_OF_REACH.search(line)]


def write_the_readers_files(page):
    routers = ["DNVRng", "KSCYng", "HSTNng", "LOSAng"]
    links = nx.to_pandas_edgelist(nx.cycle_graph(routers).to_directed())
    links.assign(capacity=10_000).to_csv("topology.csv", index=False)
    for week in (1, 2):
        random_traffic(routers, 200, seed=week).to_csv(f"week{week}.csv")
    for name, language in {"my_agents.py": "python", "choke.yaml": "yaml"}.items():
        Path(name).write_text("\n".join(blocks(page, language)[:2]), encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_commands_run(page):
    write_the_readers_files(page)
    program = ["import sys", "from marl_zoo.__main__ import main"]
    for command in commands(page):
        shorter = next((SHORTER[word] for word in reversed(command) if word in SHORTER), "")
        program += [f"sys.argv[1:] = {command + shorter.split()}", "assert main() == 0, sys.argv"]
    run_apart(exec, "\n".join(program), {})


def test_every_command_is_in_a_block_that_is_run():
    for page in PAGES:
        pattern = re.compile(r"^python -m marl_zoo\.", re.MULTILINE)
        everywhere = pattern.findall(page.read_text(encoding="utf-8"))
        assert everywhere == pattern.findall("".join(blocks(page, "sh"))), page.name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
