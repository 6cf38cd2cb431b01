"""Traffic from wide, long and headerless tables."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing import limits
from marl_zoo.envs.routing.files import tables
from marl_zoo.envs.routing.files.content import read_text
from marl_zoo.envs.routing.files.matrices import TrafficTable, check_shape, matrix_columns
from marl_zoo.envs.routing.files.names import RouterNames
from marl_zoo.envs.routing.files.tables import Header, Table
from marl_zoo.envs.routing.files.times import rank_times
from marl_zoo.envs.routing.topology import Pair

TIME = ("time", "timestamp", "datetime", "date", "t", "step", "interval")
LONG_ROLES = {
    "source": tables.SOURCE,
    "target": tables.TARGET,
    "demand": ("demand", "traffic", "value", "volume", "rate"),
    "time": TIME,
}
PAIR = re.compile(r"([^>→]+?) ?(?:-?>|→) ?([^>→]+)")


def read_table(path: Path, names: RouterNames, order: Sequence[str]) -> TrafficTable:
    def long_score(cells: list[str]) -> int:
        found = [bool(tables.columns_named(cells, each)) for each in LONG_ROLES.values()]
        return sum(found) if all(found[:2]) and not any(map(PAIR.fullmatch, cells)) else 0

    def wide_score(cells: list[str]) -> int:
        return sum(bool(PAIR.fullmatch(cell)) for cell in cells)

    def is_matrix(cells: list[str]) -> int:
        return sum(map(tables.is_number, cells)) >= max(4, 0.75 * sum(map(bool, cells)))

    text = read_text(path, limits.MAX_TRAFFIC_BYTES)
    if header := tables.find_header(text, long_score, tables.WORD):
        return _long(path, text, header, names)
    if header := tables.find_header(text, wide_score, "[>→]"):
        return _wide(path, text, header, names)
    if header := tables.find_header(text, is_matrix, r"\d"):
        return _headerless(path, text, header, names, order)
    raise _unknown_layout(path, 1)


def _unknown_layout(path: Path, line: int) -> UserError:
    return UserError(
        f"{path}, line {line}: expected a header of SOURCE>TARGET columns, the header "
        "time,source,target,demand, or a row of N×N numbers."
    )


def _time_columns(header: Header, candidates: Sequence[int]) -> list[int]:
    """The column of times, or a column of dates and then one of times of day."""
    cells = [cell if column in candidates else "" for column, cell in enumerate(header.cells)]
    date, time = (tables.columns_named(cells, [name]) for name in ("date", "time"))
    return date + time if date and time else tables.columns_named(cells, TIME)


def _time_labels(table: Table, columns: Sequence[int]) -> pd.Series:
    first, *others = (table.words(column) for column in columns)
    return first.str.cat(others, sep=" ") if others else first


def _wide(path: Path, text: str, header: Header, names: RouterNames) -> TrafficTable:
    where = f"{path}, line {header.line}"
    columns: dict[Pair, int] = {}
    others = []
    for column, cell in enumerate(header.cells):
        if not (ends := PAIR.fullmatch(cell)):
            others.append(column)
            continue
        pair = (names.find(ends[1], where), names.find(ends[2], where))
        if columns.setdefault(pair, column) != column:
            raise UserError(f"{where}: there are two columns for {cell}. Keep one.")
    pairs = [pair for pair in columns if pair[0] != pair[1]]
    if not pairs:
        raise _unknown_layout(path, header.line)
    check_shape(path, text.count("\n") - header.line, len(pairs))
    table = Table(path, text, header, [columns[pair] for pair in pairs])

    # Under any other heading, a first column holds times, or the row numbers that pandas adds.
    others = [column for column in others if table.rows[column].notna().any()]
    time_columns = _time_columns(header, others) or [
        c for c in others[:1] if c < min(columns.values())
    ]
    for column in others:
        # Remarks are passed over, but numbers may be a demand under a misspelt heading.
        has_numbers = table.rows[column].dropna().map(tables.is_number).astype(bool).mean() > 0.5
        if has_numbers and column not in time_columns and (column or header.cells[0]):
            raise UserError(
                f"{where}: column {column + 1}, {header.cells[column]!r}, is neither the time nor "
                "SOURCE>TARGET. Rename or remove it."
            )
    values = table.numbers([columns[pair] for pair in pairs])
    if not time_columns:
        return TrafficTable(path, pairs, values)
    times, lines = tuple(_time_labels(table, time_columns)), table.rows.index
    change = np.diff(rank_times(times, [f"{path}, line {line}" for line in lines]))
    if (change <= 0).any():
        row = int((change <= 0).argmax()) + 1
        relation = "repeats" if change[row - 1] == 0 else "is earlier than"
        raise table.error(
            lines[row],
            f"the time {times[row]} {relation} the one before it. Give each once, oldest first",
        )
    return TrafficTable(path, pairs, values, times)


def _long(path: Path, text: str, header: Header, names: RouterNames) -> TrafficTable:
    columns = tables.named_columns(path, header, LONG_ROLES)
    if absent := sorted(LONG_ROLES.keys() - columns.keys()):
        raise UserError(
            f"{path}, line {header.line}: the header has no {' or '.join(absent)} column. "
            "Traffic with one demand per row starts with time,source,target,demand."
        )
    table = Table(path, text, header, [columns["demand"]])

    def routers(role: str) -> pd.Series:
        words = table.words(columns[role])
        numbers = {
            word: names.routers.index(names.find(word, f"{path}, line {line}"))
            for line, word in words.drop_duplicates().items()
        }
        return words.map(numbers).astype(int)

    source, target = routers("source"), routers("target")
    between = source != target
    table.rows = table.rows[between]
    if table.rows.empty:
        raise UserError(f"{path}: every row is from a router to itself.")
    pair, codes = pd.factorize((source * len(names.routers) + target)[between])
    pairs = [
        (names.routers[a], names.routers[b])
        for a, b in zip(*divmod(codes, len(names.routers)), strict=True)
    ]

    labels = _time_labels(table, _time_columns(header, range(len(header.cells))))
    firsts = labels.drop_duplicates()
    check_shape(path, len(firsts), len(pairs))
    rank = rank_times(list(firsts), [f"{path}, line {line}" for line in firsts.index]) - 1
    row = rank[pd.factorize(labels)[0]]
    if (again := pd.Index(row * len(pairs) + pair).duplicated()).any():
        first = again.argmax()
        raise table.error(
            labels.index[first],
            f"a second demand for {'>'.join(pairs[pair[first]])} at {labels.iloc[first]}. Keep one",
        )
    values = np.zeros((rank.max() + 1, len(pairs)))
    values[row, pair] = table.numbers([columns["demand"]])[:, 0]
    return TrafficTable(
        path, pairs, values, tuple(firsts.iloc[np.unique(rank, return_index=True)[1]])
    )


def _headerless(
    path: Path, text: str, first: Header, names: RouterNames, order: Sequence[str]
) -> TrafficTable:
    size = max(column for column, cell in enumerate(first.cells) if cell) + 1
    # A full row above the numbers is a header or a damaged matrix, not a title.
    for number, line in enumerate(tables.first_lines(text)[: first.line - 1], start=1):
        cells = tables.split_cells(line, first.delimiter)
        is_damaged = 2 * len(cells) > size and any(map(tables.is_number, cells))
        if not line.startswith("# ") and (sum(map(bool, cells)) >= size or is_damaged):
            raise _unknown_layout(path, number)
    columns = matrix_columns(f"{path}, line {first.line}", size, names, order)
    check_shape(path, text.count("\n") - first.line, len(columns))
    count = len(order)
    cells = [f"{order[column // count]}>{order[column % count]}" for column in range(size)]
    # pandas heads unnamed columns with their numbers.
    is_numbering = first.cells[:size] == [str(column) for column in range(size)]
    header = Header(first.line - 1 + is_numbering, first.delimiter, cells)
    table = Table(path, text, header, list(columns.values()))
    return TrafficTable(path, list(columns), table.numbers(list(columns.values())))
