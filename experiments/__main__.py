"""Rewrite docs/results.md and its figures from the per-seed results in experiments/data/."""

import argparse
from pathlib import Path

from experiments import page
from experiments.records import DATA, HERE, PLANS, collect, read_plan
from marl_zoo import UserError
from marl_zoo.storage import write_atomically

DOCS = HERE.parent / "docs"


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments", description=__doc__)
    parser.add_argument("study", nargs="?", type=Path, help="first add the runs in this --out")
    study = parser.parse_args().study
    if study is not None and not (study / "runs").is_dir():
        parser.error(f"{study} holds no runs. Give the folder that was compare's --out.")
    for file in sorted(PLANS.glob("*.yaml")) if study else ():
        try:
            kept, planned = collect(read_plan(file), study, DATA / f"{file.stem}.jsonl")
            print(f"{file.stem}: {kept} of {planned} results")
        except UserError as error:
            print(f"{file.stem} stays as it is: {error}")
    results = page.read_results()
    write_atomically(DOCS / "results.md", page.text(results))
    for name, content in page.pictures(results):
        write_atomically(DOCS / name, content)


if __name__ == "__main__":
    main()
