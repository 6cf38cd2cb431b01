"""Delimited text as people save it. pandas does the parsing; this decides what it means."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marl_zoo.envs.errors import UserError
from marl_zoo.envs.routing.files.names import clean
from marl_zoo.envs.routing.limits import LARGEST_NUMBER, MAX_TRAFFIC_VALUES
from marl_zoo.envs.routing.network import Array

HEADER_SEARCH_LINES = 30
DELIMITERS = ";\t|,"
SAMPLE_CELLS = 100_000
SOURCE = ("source", "src", "from", "origin")
TARGET = ("target", "dst", "dest", "destination", "to")

WORD = "[a-zA-Z]{2}"
# Numbers with a decimal point or a decimal comma, and perhaps with groups of thousands.
NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}'’ ]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


class Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in NUMBER.values())


def first_lines(text: str) -> list[str]:
    return [match[0] for match in islice(re.finditer(r"(?m)^.*$", text), HEADER_SEARCH_LINES)]


def split_cells(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    return [clean(cell) for cell in cells]


def find_header(text: str, score: Callable[[list[str]], int], mark: str) -> Header | None:
    """The early line, and the delimiter, that give the cells with the best score above zero.

    Only lines that contain the pattern `mark` are split, since rows of data may be very long.
    """
    lines = first_lines(text)
    last_row = next((line for line in reversed(lines) if line.strip() and line[0] != "#"), "")
    # Spaces part cells only where nothing else does; otherwise a title could pass for a header.
    spaces = "" if set(last_row) & set(DELIMITERS) else " "
    candidates = [
        Header(number, delimiter, split_cells(line.removeprefix("# "), delimiter))
        for number, line in enumerate(lines, start=1)
        if re.search(mark, line)
        for delimiter in DELIMITERS + spaces
        if delimiter in line or delimiter == " "
    ]
    best = max(candidates, key=lambda header: score(header.cells), default=None)
    return best if best and score(best.cells) else None


def heading(cell: str) -> str:
    """A column's name without its letter case, its punctuation or a unit in brackets."""
    return re.sub(r"[(\[].*|[\W_]", "", cell.casefold())


def columns_named(cells: Sequence[str], spellings: Iterable[str]) -> list[int]:
    """The columns that bear the first of `spellings` that any column bears."""
    headings = [heading(cell) for cell in cells]
    present = next((spelling for spelling in spellings if spelling in headings), None)
    return [column for column, name in enumerate(headings) if name == present]


def named_columns(path: Path, header: Header, roles: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The column of each role that the header has."""
    found = {role: columns_named(header.cells, spellings) for role, spellings in roles.items()}
    for role, columns in found.items():
        if len(columns) > 1:
            raise UserError(f"{path}, line {header.line}: two columns give the {role}. Keep one.")
    return {role: columns[0] for role, columns in found.items() if columns}


class Table:
    """The rows below a header, without blank rows and comments, indexed by their line numbers."""

    def __init__(self, path: Path, text: str, header: Header, number_columns: Sequence[int]):
        self.path, self.header = path, header
        width = len(header.cells)
        if text.count("\n") * width > 2 * MAX_TRAFFIC_VALUES:
            raise UserError(f"{path}: more than the limit of {MAX_TRAFFIC_VALUES:,} values.")
        # Lines are emptied rather than removed, so that pandas' line numbers stay true. A blank
        # line 0 also keeps it from taking the start of an overlong first row for an index.
        body = "".join(text.split("\n", header.line)[header.line :])
        body = re.sub(r"(?m)^#(?: .*)?$", "", body) if "#" in body else body
        content = ("\n" * (header.line + 1) + body).encode()

        sample = self._parse(content, dtype=object, nrows=header.line + SAMPLE_CELLS // width + 10)
        self.decimal = self._decimal_mark(sample[list(number_columns)])
        text_columns = dict.fromkeys(set(range(width + 1)) - set(number_columns), object)
        self.rows = self._parse(content, dtype=text_columns, decimal=self.decimal)
        if self.rows.empty:
            raise UserError(f"{path}: there are no rows below the header on line {header.line}.")
        named = max(column for column, cell in enumerate(header.cells) if cell) + 1
        if (surplus := self.rows.iloc[:, named:].notna().any(axis=1)).any():
            raise self._too_many_cells(surplus.idxmax())

    def _parse(self, content: bytes, **options: Any) -> pd.DataFrame:
        try:
            rows = pd.read_csv(
                io.BytesIO(content),
                sep=r"\s+" if self.header.delimiter == " " else self.header.delimiter,
                # One more than the header's, since rows may end with a delimiter.
                names=range(len(self.header.cells) + 1),
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                **options,
            )
        except pd.errors.ParserError as error:
            if surplus := re.search(r"fields in line (\d+)", str(error)):
                raise self._too_many_cells(int(surplus[1]) - 1) from None
            if unclosed := re.search(r"string starting at row (\d+)", str(error)):
                raise self.error(int(unclosed[1]), "a quotation mark is not closed") from None
            raise UserError(f"{self.path}: not a table: {clean(error)}") from None
        return rows.dropna(how="all")

    def error(self, line: int, problem: str) -> UserError:
        return UserError(f"{self.path}, line {line}: {problem}.")

    def _too_many_cells(self, line: int) -> UserError:
        return self.error(
            line, "more cells than there are columns. Quote any cell that holds the delimiter"
        )

    def _decimal_mark(self, sample: pd.DataFrame) -> str:
        """The mark that the numbers themselves prove; 1.234 and 1,234 prove nothing."""
        doubtful = None
        for line, cells in zip(sample.index, sample.to_numpy(), strict=True):
            for cell in (clean(cell) for cell in cells if isinstance(cell, str)):
                marks = [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(cell)]
                if len(marks) == 1:
                    return marks[0]
                if marks and ("," in cell or ("." in cell and self.header.delimiter in ";\t")):
                    doubtful = doubtful or (line, cell)
        if doubtful:
            line, cell = doubtful
            whole, fraction = re.sub("[.,]", "", cell), cell.replace(",", ".")
            raise self.error(
                line, f"{cell} may mean {whole} or {fraction}. Write {whole} or {fraction}0"
            )
        return "."

    def words(self, column: int) -> pd.Series:
        """A text column that has a value in every row."""
        cells = self.rows[column]
        cells = cells.map({word: clean(word) for word in cells.dropna().unique()})
        if (missing := cells.isna() | (cells == "")).any():
            raise self._missing(missing.idxmax(), column)
        return cells

    def numbers(self, columns: Sequence[int], blank: float | None = None) -> Array:
        """[rows, columns] of non-negative numbers. Empty cells become `blank`, or are refused."""
        values = np.column_stack([self._numbers(self.rows[column]) for column in columns])
        empty = np.isnan(values)
        if blank is None and empty.any():
            row, position = np.argwhere(empty)[0]
            raise self._missing(self.rows.index[row], columns[position])
        if (wrong := (values < 0) | (values > LARGEST_NUMBER)).any():
            row, position = np.argwhere(wrong)[0]
            value, name = values[row, position], self.header.cells[columns[position]]
            problem = "negative" if value < 0 else "too large"
            raise self.error(
                self.rows.index[row],
                f"{name} is {problem} ({value:g}). Give a number from 0 to {LARGEST_NUMBER:g}",
            )
        values[empty] = blank
        return values

    def _numbers(self, cells: pd.Series) -> Any:
        if cells.dtype.kind in "iuf":
            return cells.to_numpy(float)
        words = cells.dropna().map(clean)
        if (wrong := words.map(NUMBER[self.decimal].fullmatch).isna()).any():
            line, name = wrong.idxmax(), self.header.cells[cells.name]
            raise self.error(
                line,
                f"{name} is {words[line]!r:.40}, which is not a number. "
                f"Write a plain one, such as 12{self.decimal}5",
            )
        plain = words.str.replace(rf"[^\d{self.decimal}eE+-]", "", regex=True).str.replace(",", ".")
        return plain.astype(float).reindex(cells.index).to_numpy()

    def _missing(self, line: int, column: int) -> UserError:
        name = self.header.cells[column] or "the first column"
        return self.error(line, f"no value for {name}. Fill it in, or remove the row")
