"""A file of rows and columns, before it is known which row is its header."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rietrans_lab._data.samples import Array, check_size
from rietrans_lab._formats.cells import as_text, is_number, name_key
from rietrans_lab._formats.frames import read_frame
from rietrans_lab._formats.opening import format_of, read_text
from rietrans_lab._formats.source import Note, Source

TOP = 50
"""The header is looked for among this many rows."""

Heads = Callable[[list[str]], bool]
"""Whether these cells could be the row that a reader looks for."""

_KONECT = re.compile(r'"?%[ ,;\t]*(sym|asym|bip)[ ,;\t]+[a-z].*(\s*\n"?%.*)*\s+"?\d+"?[ ,;\t]+"?\d')


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without surrounding spaces, and without empty ones at the end."""


def having(names: Sequence[str]) -> Heads:
    return lambda cells: bool(names) and {*map(name_key, names)} <= {*map(name_key, cells)}


class Sheet:
    """CSV as people save it, or a data frame, whose cells keep their types."""

    def __init__(self, source: Source, note: Note, heads: Heads, named_rows: bool = False) -> None:
        self.path, self.delimiter, self._text = Path(source.path), source.delimiter or "", ""
        self._frame = read_frame(self.path, note, named_rows)
        self.named = self._frame is not None and format_of(self.path) != ".xlsx"
        """Whether the format itself says that the first row is the header."""
        self.about: dict[Any, Any] = {} if self._frame is None else self._frame.attrs
        """What else the format says."""
        if self._frame is None:
            self._text = unicodedata.normalize("NFC", read_text(self.path))
            self.delimiter = self.delimiter or self._usual_delimiter(heads)
        elif source.delimiter or (self.named and source.header is False):
            flag = "--delimiter" if source.delimiter else "--no-header"
            raise ValueError(f"{flag} does not apply to the format of {self.path}")
        if konect := _KONECT.match(self._text):
            self.about = {"konect": True, "bipartite": konect[1] == "bip"}
            if self.delimiter in " \t":  # which they mix
                self._text, self.delimiter = self._text.replace("\t", " "), " "

    def _usual_delimiter(self, heads: Heads) -> str:
        """The one that most lines have. Among several, the header decides."""
        lines = list(itertools.islice(filter(str.strip, self._lines()), 4 * TOP))
        lines = [line for line in lines if not line.startswith(("# ", "% "))] or lines
        unquoted = re.sub(r'"[^"]*"', "x", "".join(lines)).splitlines()

        def usual(pattern: str) -> bool:
            return 2 * sum(bool(re.search(pattern, line.strip(" "))) for line in unquoted) > len(
                unquoted
            )

        marks = [m for m in "\t;,|" if usual(re.escape(m))] or [" " if usual(" ") else ","]
        for mark in marks * (len(marks) > 1):
            if any(
                heads([cell.strip(' "\n') for cell in line.split(mark)]) for line in lines[:TOP]
            ):
                return mark
        # Before a space or between digits, a comma is part of a name or a number.
        rivals = [m for m in marks[1:] if m != "," or usual(r"\D,\S|,[^\d\s]")]
        if rivals and marks[0] != "\t":
            flags = f"--delimiter {rivals[0]!r} or --delimiter {marks[0]!r}"
            raise ValueError(f"{self.path}: two marks may separate the cells; say {flags}")
        return marks[0]

    def _lines(self) -> Iterator[str]:
        return (found[0].rstrip(" \n") + "\n" for found in re.finditer(".*\n?", self._text))

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        if (frame := self._frame) is not None:
            rows = itertools.chain([(1, *frame.columns)] * self.named, frame.itertuples(name=None))
            yield from ((line, list(map(as_text, values))) for line, *values in rows)
            return
        # Strict, so that a file cut short inside quotes is noticed.
        reader = csv.reader(
            self._lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        line = 1
        try:
            for cells in reader:
                yield line, [cell.strip() for cell in cells]
                line = reader.line_num + 1
        except csv.Error as error:
            raise self.fault(line, f"{error}; is a closing quote missing?") from None

    def rows(self) -> Iterator[Row]:
        """Those that are not blank, as text."""
        for line, cells in self._cells():
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells)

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
        below = [row for row in self.top() if row.line > header.line]
        names = [cells[0] for _, cells in below if len(cells) == len(header.cells) + 1]
        if not self._text or 2 * len(names) <= len(below) or len({*names}) < len(names):
            return header
        # Without R's quotes, a longer row may also have a weight or a decimal comma.
        head, *_, first = itertools.islice(self._lines(), header.line - 1, below[0].line)
        counted = all(map(str.isdigit, names))
        plain = (counted and self.delimiter != ",") or not any(map(is_number, names))
        sure = (counted and head[0] == first[0] == '"') or (plain and not only_quoted)
        return (
            Row(header.line, ["", *header.cells]) if sure and head[-2] != self.delimiter else header
        )

    def columns(self, start: int, width: int) -> tuple[Array, list[Array]]:
        """From this line on, the rows' numbers and each column's cells."""
        if (frame := self._frame) is not None and frame.shape[1] <= width:
            frame = frame.loc[start:].dropna(how="all")
            return frame.index.to_numpy(), [_as_array(values) for _, values in frame.items()]
        rows = [row for row in self.rows() if row.line >= start]
        check_size(str(self.path), (len(rows), width))
        grid = np.full((len(rows), width), "", object)
        for index, row in enumerate(rows):
            if len(row.cells) > width:
                raise self.too_long(row, width)
            grid[index, : len(row.cells)] = row.cells
        return np.array([row.line for row in rows]), list(grid.T)

    def place(self, line: int) -> str:
        return f"{self.path}, {'line' if self.delimiter else 'row'} {line}"

    def fault(self, line: int, what: str) -> ValueError:
        return ValueError(f"{self.place(line)}: {what}")

    def too_long(self, row: Row, width: int) -> ValueError:
        quotes = f"put quotes around a cell that holds {self.delimiter!r}, and " * bool(self._text)
        what = f"{len(row.cells)} cells, but the table has {width} columns"
        return self.fault(row.line, f"{what}; {quotes}give each column a heading")


def _as_array(values: pd.Series) -> Array:
    """Whole numbers beside a gap stay whole, as objects."""
    if values.dtype.kind == "f":
        return np.asarray(values.to_numpy(float, na_value=np.nan))
    plain = values.dtype.kind in "biu" and not values.hasnans
    return np.asarray(values) if plain else np.array(values.tolist(), object)
