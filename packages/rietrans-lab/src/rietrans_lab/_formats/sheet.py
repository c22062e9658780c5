"""A file of rows and columns, before it is known which row is its header."""

import csv
import itertools
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rietrans_lab._data.samples import Array, check_size
from rietrans_lab._formats.cells import as_text, is_number, name_key
from rietrans_lab._formats.frames import read_arff, read_parquet, read_workbook
from rietrans_lab._formats.opening import format_of, read_text
from rietrans_lab._formats.source import Note

TOP = 50
"""The header is looked for among this many rows."""

Heads = Callable[[list[str]], bool]
"""Whether these cells could be the row that a reader looks for."""


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without surrounding spaces, and without empty ones at the end."""


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def having(names: Sequence[str]) -> Heads:
    return lambda cells: bool(names) and {*map(name_key, names)} <= {*map(name_key, cells)}


class Sheet(ABC):
    path: Path
    delimiter: str | None = None
    named = False
    """Whether the format itself says that the first row is the header."""
    numeric: frozenset[str] = frozenset()
    """The columns that the format declares to be quantities."""

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Those that are not blank, as text."""

    @abstractmethod
    def columns(self, start: int, width: int) -> tuple[Array, list[Array]]:
        """From this line on, the rows' numbers and each column's cells, in their own types."""

    def top(self) -> list[Row]:
        if not (rows := list(itertools.islice(self.rows(), TOP))):
            raise ValueError(f"{self.path} is empty")
        return rows

    def header_with(self, names: Sequence[str]) -> Row:
        """The top row that has most of these names, so that a title above it is none."""
        keys, top = set(map(name_key, names)), self.top()

        def merit(row: Row) -> tuple[int, bool, bool]:
            found = keys & set(map(name_key, row.cells))
            return len(found), len(row.cells) > 1, not any(map(is_number, row.cells))

        return top[0] if self.named else max(top, key=merit)

    def with_row_names(self, header: Row, only_quoted: bool = False) -> Row:
        """With an empty first heading, where R has left that cell out."""
        return header

    def place(self, line: int) -> str:
        return f"{self.path}, {'line' if self.delimiter else 'row'} {line}"

    def fault(self, line: int, what: str) -> ValueError:
        return ValueError(f"{self.place(line)}: {what}")

    def too_long(self, row: Row, width: int) -> ValueError:
        quotes = f"put quotes around a cell that holds {self.delimiter!r}, and "
        return self.fault(
            row.line,
            f"{len(row.cells)} cells, but the table has {width} columns; "
            f"{quotes * bool(self.delimiter)}give each column a heading",
        )


class TextSheet(Sheet):
    """CSV as people save it."""

    delimiter: str

    def __init__(self, path: Path, delimiter: str | None, heads: Heads) -> None:
        self.path, self._text = path, unicodedata.normalize("NFC", read_text(path))
        self.delimiter = delimiter or self._usual_delimiter(heads)

    def _usual_delimiter(self, heads: Heads) -> str:
        """The one that most lines have. Among several, the header decides."""
        unquoted = re.sub(r'"[^"]*"', "x", self._text[: 1 << 20])
        lines = [line.strip(" ") for line in unquoted.splitlines() if line.strip()][: 4 * TOP]
        lines = [line for line in lines if not line.startswith(("# ", "% "))] or lines

        def usual(pattern: str) -> bool:
            return 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)

        marks = [m for m in "\t;,|" if usual(re.escape(m))] or [" " if usual(" ") else ","]
        for mark in marks * (len(marks) > 1):
            top = (line for line in itertools.islice(self._lines(), TOP) if line[:2] != "# ")
            cells = csv.reader(top, delimiter=mark)
            if any(heads([cell.strip() for cell in row]) for row in cells):
                return mark
        # Before a space or between digits, a comma is part of a name or a number.
        rivals = [m for m in marks[1:] if m != "," or usual(r"\D,\S|,[^\d\s]")]
        if rivals and marks[0] != "\t":
            raise ValueError(
                f"{self.path}: {marks[0]!r} or {rivals[0]!r} may separate the cells; say "
                f"--delimiter {rivals[0]!r} or --delimiter {marks[0]!r}"
            )
        return marks[0]

    def split_at_any_space(self) -> None:
        self._text, self.delimiter = self._text.replace("\t", " "), " "

    def raw(self, line: int) -> str:
        """One of the top lines as it is written."""
        return next(itertools.islice(self._lines(), line - 1, None)).strip(" \n")

    def _lines(self) -> Iterator[str]:
        return (found[0].rstrip(" \n") + "\n" for found in re.finditer(".*\n?", self._text))

    def rows(self) -> Iterator[Row]:
        # Strict, so that a file cut short inside quotes is noticed.
        reader = csv.reader(
            self._lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        line = 1
        try:
            for raw in reader:
                if cells := _trimmed([cell.strip() for cell in raw]):
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise self.fault(line, f"{error}; is a closing quote missing?") from None

    def columns(self, start: int, width: int) -> tuple[Array, list[Array]]:
        rows = [row for row in self.rows() if row.line >= start]
        check_size(str(self.path), (len(rows), width))
        grid = np.full((len(rows), width), "", object)
        for index, row in enumerate(rows):
            if len(row.cells) > width:
                raise self.too_long(row, width)
            grid[index, : len(row.cells)] = row.cells
        return np.array([row.line for row in rows]), list(grid.T)

    def with_row_names(self, header: Row, only_quoted: bool = False) -> Row:
        # Without R's quotes, a longer row may also have a weight or a decimal comma.
        below = [row for row in self.top() if row.line > header.line]
        longer = [cells[0] for _, cells in below if len(cells) == len(header.cells) + 1]
        if 2 * len({*longer}) <= len(below) or self.raw(header.line).endswith(self.delimiter):
            return header
        counted = all(map(str.isdigit, longer))
        quoted = counted and all(self.raw(row.line).startswith('"') for row in (header, below[0]))
        plain = (counted and self.delimiter != ",") or not any(map(is_number, longer))
        if len({*longer}) == len(longer) and (quoted or (plain and not only_quoted)):
            return Row(header.line, ["", *header.cells])
        return header


class FrameSheet(Sheet):
    """A format whose cells have types."""

    def __init__(self, path: Path, frame: pd.DataFrame, named: bool) -> None:
        self.path, self._frame, self.named = path, frame, named
        self.numeric = frozenset(frame.attrs.get("numeric", ()))

    def rows(self) -> Iterator[Row]:
        if self.named:
            yield Row(1, list(map(as_text, self._frame.columns)))
        for line, *values in self._frame.itertuples(name=None):
            if cells := _trimmed(list(map(as_text, values))):
                yield Row(line, cells)

    def columns(self, start: int, width: int) -> tuple[Array, list[Array]]:
        frame = self._frame.loc[start:].dropna(how="all")
        beyond = FrameSheet(self.path, frame.iloc[:, width:], named=False).rows()
        if frame.shape[1] > width and (row := next(beyond, None)):
            raise self.too_long(Row(row.line, [""] * width + row.cells), width)
        return frame.index.to_numpy(), [_as_array(values) for _, values in frame.items()][:width]


def _as_array(values: Any) -> Array:
    """Whole numbers beside a gap stay whole, as objects."""
    plain = values.dtype.kind == "f" or (values.dtype.kind in "biu" and not values.hasnans)
    return np.asarray(
        values.to_numpy(
            getattr(values.dtype, "numpy_dtype", None) if plain else object,
            na_value=np.nan if plain else None,
        )
    )


def open_sheet(
    path: Path,
    note: Note,
    delimiter: str | None,
    header: bool | None,
    heads: Heads,
    named_rows: bool = False,
) -> Sheet:
    """Any name but those of the formats with types is text."""
    if (form := format_of(path)) not in (".xlsx", ".parquet", ".arff"):
        return TextSheet(path, delimiter, heads)
    if delimiter:
        raise ValueError(f"--delimiter applies only to CSV files, which {path} is not")
    if form == ".xlsx":
        return FrameSheet(path, read_workbook(path, note), named=False)
    if header is False:
        raise ValueError(f"--no-header does not apply to {path}, whose columns have names")
    frame = read_arff(path) if form == ".arff" else read_parquet(path, named_rows)
    return FrameSheet(path, frame, named=True)
