"""Time marl_zoo, and print Markdown tables."""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path

import torch

from benchmarks import interfaces, races, training
from marl_zoo.agents.catalog import AGENTS

SUITES = ("simulators", "updates", "training", "interfaces")


def cell(value: object) -> str:
    if isinstance(value, float):
        rounded = float(f"{value:.3g}")
        return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"
    return "" if value is None else str(value)


def print_table(rows: Iterable[dict[str, object]]) -> None:
    for number, row in enumerate(rows):
        if number == 0:
            print(f"\n| {' | '.join(row)} |\n|{'---|' * len(row)}")
        print(f"| {' | '.join(map(cell, row.values()))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument(
        "--agents", nargs="+", choices=AGENTS, default=AGENTS, help="for the training suite"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--peer-python", metavar="PATH", help="a Python that has jaxmarl, benchmarl and vmas"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        suites = {
            "simulators": races.simulators(arguments.peer_python, arguments.device),
            "updates": races.updates(arguments.peer_python, arguments.device),
            "training": training.run(Path(scratch), arguments.device, arguments.agents),
            "interfaces": interfaces.run(Path(scratch)),
        }
        for name in arguments.suites:
            print_table(suites[name])


if __name__ == "__main__":
    main()
