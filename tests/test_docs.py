"""The manual's Python examples and the README's commands run, and its links lead somewhere."""

import importlib
import multiprocessing
import re
import shlex
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
README = CHECKOUT / "README.md"
PAGES = [README, *sorted(CHECKOUT.glob("docs/*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page):
    # In a process of their own, since some register agents.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["marl_zoo", "numba", "scipy.special", "scipy.optimize"])
    program = "\n".join(blocks(page, "python"))
    process = context.Process(target=exec, args=(program, {"__name__": "__main__"}))
    process.start()
    process.join()
    assert process.exitcode == 0


COMMANDS = re.findall(r"^python -m (marl_zoo\..*)", "".join(blocks(README, "sh")), re.MULTILINE)
SHORTER = {
    "train": "-n 200",
    "evaluate": "--episodes 2",
    "compare": "-n 200 --seeds 1 --episodes 2",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_readmes_commands_run(command):
    module, *arguments = shlex.split(command, comments=True)
    arguments += SHORTER.get(module.removeprefix("marl_zoo."), "").split()
    assert importlib.import_module(module).main(arguments) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
