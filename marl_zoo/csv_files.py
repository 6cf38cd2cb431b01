"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any


def inert(cell: Any) -> Any:
    """Quote text that a spreadsheet would run as a formula."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell


def csv_text(records: Sequence[Mapping[str, Any]]) -> str:
    columns = list(dict.fromkeys(name for record in records for name in record))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(inert, columns))
    writer.writerows([inert(record.get(name)) for name in columns] for record in records)
    return text.getvalue()
