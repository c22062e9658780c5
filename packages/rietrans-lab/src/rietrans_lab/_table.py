"""Reads a CSV table with a header: a sample or a node in each row."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from rietrans_lab._csv import TOP, CsvFile, Row, folded, is_number
from rietrans_lab._samples import Array

Note = Callable[[str], object]
"""Tells the user of something that was left out or assumed."""

# A column with such a cell is meant as numbers, so a cell that isn't one is a mistake.
_NUMERIC = re.compile(r"[-+−(]?[$€£]?[.,]?\d|[-+]?(nan|inf)$", re.IGNORECASE)
_WHOLE = re.compile(r"^(-?\d+)[.,]0+$")


def note_lookalikes(what: str, names: Iterable[str], note: Note) -> None:
    """Names are kept as they are, but two that differ only in how they were typed may be one."""
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        plain = _WHOLE.sub(r"\1", folded(name).rstrip("."))
        if (first := spellings.setdefault(plain, name)) != name:
            note(f"{first!r} and {name!r} count as two {what}; if they are one, spell them alike")
            return


class Table:
    """The rows under a header. Columns are found by name, in any letter case."""

    def __init__(self, file: CsvFile, header: Row, rows: list[Row]) -> None:
        self.file, self.header, self.rows = file, header, rows
        if not rows:
            raise file.fault(header.line, "the header has no rows of data below it")
        for line, cells in rows:
            if len(cells) > len(header.cells):
                raise file.fault(
                    line,
                    f"{len(cells)} cells, but the header has {len(header.cells)}; put quotes "
                    f"around a cell that holds {file.delimiter!r}",
                )

    @classmethod
    def with_columns(cls, path: Path, wanted: Sequence[str]) -> "Table":
        """Its header is the top row that has most of these names, so a title above it is none."""
        file, names = CsvFile(path), set(map(folded, wanted))
        rows = list(file.rows())
        merits = [
            (len(names & set(map(folded, cells))), len(cells) > 1, not any(map(is_number, cells)))
            for _, cells in rows[:TOP]
        ]
        start = merits.index(max(merits))
        return cls(file, rows[start], rows[start + 1 :])

    def column(self, name: str) -> int:
        headings = self.header.cells
        found = [i for i, heading in enumerate(headings) if heading == name]
        found = found or [
            i for i, heading in enumerate(headings) if folded(heading) == folded(name)
        ]
        if len(found) > 1:
            raise self.file.fault(self.header.line, f"two columns are named {name!r}; rename one")
        if not found:
            shown = ", ".join(map(repr, headings[:12])) + (", ..." if len(headings) > 12 else "")
            raise self.file.fault(self.header.line, f"no column is named {name!r} among {shown}")
        return found[0]

    def names(self, column: int) -> Array:
        """A column as text, so that 007 and NA stay what they are."""
        for line, cells in self.rows:
            if column >= len(cells) or not cells[column]:
                raise self.file.fault(
                    line,
                    f"the column {self.header.cells[column]!r} is empty; fill it in, or delete "
                    "the row if it is no sample or was cut short",
                )
        return np.array([cells[column] for _, cells in self.rows], dtype=object)

    def numeric(self, apart_from: Sequence[int], note: Note) -> list[str]:
        """The names of the columns that hold measurements."""
        found, left = [], []
        for column, heading in enumerate(self.header.cells):
            values = (cells[column] for _, cells in self.rows if column < len(cells))
            if column in apart_from:
                continue
            if heading and any(map(_NUMERIC.match, values)):
                found.append(heading)
            else:
                left.append(repr(heading) if heading else f"column {column + 1}")
        if not found:
            raise self.file.fault(self.header.line, "no column holds numbers to learn from")
        if left:
            note(f"left out, for lack of numbers or of a name: {', '.join(left)}")
        return found

    def numbers(self, names: Sequence[str], advice: str = "") -> Array:
        return self.file.numbers(self.rows, {self.column(name): name for name in names}, advice)


def read_node_table(path: Path, nodes: Sequence[str], note: Note) -> Array:
    """Features [nodes, d] from a table whose first column names the nodes. A header is optional."""
    file, known = CsvFile(path), set(nodes)
    rows = list(itertools.dropwhile(lambda row: len(row.cells) < 2, file.rows()))
    starts = (
        index
        for index, (_, cells) in enumerate(rows[:TOP])
        if cells[0] and any(map(is_number, cells[1:]))
    )
    if (start := next(starts, None)) is None:
        raise ValueError(f"{path} must have a node's name and then its numbers in each row")
    numbered = Row(rows[0].line, [f"column {i + 1}" for i in range(len(rows[0].cells))])
    # A first row that is no node of the graph may be a header with numbers for names.
    skip = start == 0 and rows[0].cells[0] not in known
    table = Table(file, rows[start - 1] if start else numbered, rows[start + skip :])
    places: dict[str, int] = {}
    for index, name in enumerate(table.names(0)):
        if places.setdefault(name, index) != index:
            raise file.fault(table.rows[index].line, f"the node {name!r} has a second row")
    if missing := [node for node in nodes if node not in places]:
        raise ValueError(
            f"{path} has no row for the node {missing[0]!r} ({len(missing)} of {len(nodes)} are "
            "missing); its first column must name every node of the edge list"
        )
    return table.numbers(table.numeric([0], note))[[places[node] for node in nodes]]
