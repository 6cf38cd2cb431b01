"""Writing a comparison's page, tables, figures and data."""

import base64
import json
import os
from collections.abc import Iterator, Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from marl_zoo.comparison import figures, tables
from marl_zoo.comparison.marl_eval import marl_eval_data
from marl_zoo.comparison.standings import Task
from marl_zoo.csv_files import csv_text
from marl_zoo.figure_style import encode, paper_style
from marl_zoo.storage import slug, write_atomically

FIGURE_KINDS = {
    "steps": "Learning curves against environment steps",
    "time": "Learning curves against wall time",
    "scores": "Final scores",
    "improvement": "Probability of improvement",
}


def write_report(
    root: Path, title: str, tasks: Sequence[Task], failures: Sequence[str], remarks: Sequence[str]
) -> None:
    """Replace the report in `root`. `failures` and `remarks` say what it lacks."""
    groups = [(task.label, [task]) for task in tasks]
    if len(tasks) > 1:
        groups.append(("All environments", list(tasks)))
    looks = figures.choose_looks(tasks)
    sections: list[dict[str, Any]] = []
    files: dict[str, bytes | str] = {}
    stems: list[str] = []
    for heading, members in groups:
        stem = slug(heading).lower()
        while stem in stems:
            stem += f"_{len(stems)}"
        stems.append(stem)
        pictures = []
        with paper_style():
            for kind, figure in _draw(members, looks):
                png = files[f"figures/{stem}-{kind}.png"] = encode(figure, "png")
                files[f"figures/{stem}-{kind}.pdf"] = encode(figure, "pdf")
                pictures.append((FIGURE_KINDS[kind], base64.b64encode(png).decode()))
        task = members[0] if len(members) == 1 else None
        section: dict[str, Any] = {"heading": heading, "task": task, "pictures": pictures}
        section["scores"] = task and tables.score_table(task)
        section["chances"] = tables.improvement_table(members)
        if task or section["chances"]:
            sections.append(section)

    listed = [table for s in sections for table in (s["scores"], s["chances"]) if table]
    caveats = [*(f"Failed, and missing from these results: {line}" for line in failures), *remarks]
    files["tables.md"] = _paragraphs(
        *map(tables.markdown_text, caveats), *map(tables.markdown, listed)
    )
    comments = [f"% {' '.join(line.split())}" for line in (r"\usepackage{booktabs}", *caveats)]
    files["tables.tex"] = _paragraphs("\n".join(comments), *map(tables.latex, listed))
    files["results.csv"] = csv_text(list(_records(root, tasks)))
    files["marl_eval.json"] = json.dumps(marl_eval_data(tasks), indent=1)
    files["report.html"] = _template().render(
        title=title,
        sections=sections,
        failures=failures,
        remarks=remarks,
        version=metadata.version("marl_zoo"),
    )
    for name, content in files.items():
        write_atomically(root / name, content)
    for kind in FIGURE_KINDS:
        for stale in (root / "figures").glob(f"*-{kind}.p[nd][gf]"):
            if f"figures/{stale.name}" not in files:
                stale.unlink()


def _draw(tasks: Sequence[Task], looks: figures.Looks) -> Iterator[tuple[str, Figure]]:
    if len(tasks) == 1:
        if tasks[0].learned:
            yield "steps", figures.learning_curves(tasks[0], looks, "step")
            yield "time", figures.learning_curves(tasks[0], looks, "wall_seconds")
        yield "scores", figures.final_scores(tasks[0], looks)
    if chances := figures.improvement(tasks, looks):
        yield "improvement", chances


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(texts) + "\n"


def _records(root: Path, tasks: Sequence[Task]) -> Iterator[dict[str, Any]]:
    for task in tasks:
        for entry in task.entries:
            for result in entry.results:
                yield {
                    "env": result.env,
                    "env_label": task.label,
                    "agent": result.agent,
                    "label": entry.label,
                    "kind": entry.kind,
                    "seed": result.seed,
                    **dict.fromkeys(("steps", "wall_seconds", "cpu_seconds")),
                    **result.cost,
                    "note": result.note,
                    "folder": Path(os.path.relpath(result.folder, root)).as_posix(),
                    **result.test,
                }


def _template() -> jinja2.Template:
    source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(source)
