"""Writes CSV that a spreadsheet can safely open."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rietrans_lab._data.samples import Array
from rietrans_lab._formats.cells import is_number
from rietrans_lab.files import atomic_write

Record = dict[str, Any]


def class_records(
    classes: Array, probabilities: Array, nodes: Sequence[str] = ()
) -> Iterator[Record]:
    """For each sample or node, the most probable label and every class's probability."""
    labels = classes.tolist()
    names = [f"p({label})" for label in labels]
    for index, row in enumerate(probabilities):
        start = {"node": nodes[index]} if nodes else {}
        yield start | {"label": labels[row.argmax()]} | dict(zip(names, row.tolist(), strict=True))


def record_rows(records: Iterator[Record]) -> Iterator[list[object]]:
    """A header, and each record's values."""
    yield list(first := next(records))
    yield from (list(record.values()) for record in itertools.chain([first], records))


def _as_text(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    risky = isinstance(cell, str) and re.match(r"\s*[=+\-@＝＋－＠]|[\t\r\n]", cell)
    return f"'{cell}" if risky and not is_number(str(cell)) else cell


def csv_text(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """A line for each row. Text is always quoted, so that no separator can start a new cell."""
    for row in rows:
        line = io.StringIO()
        writer = csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(map(_as_text, row))
        yield line.getvalue()


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with atomic_write(path) as file:
        file.writelines(map(str.encode, csv_text(rows)))
