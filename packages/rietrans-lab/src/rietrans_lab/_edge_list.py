"""Reads a CSV edge list, whose nodes are names."""

import itertools
import re
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rietrans_lab._csv import TOP, CsvFile, Row, folded, is_number
from rietrans_lab._samples import Array
from rietrans_lab._table import Note

_END = re.compile(
    r"(source|target|from|to|src|dst|dest|destination|parent|child|head|tail|start|end|node|id)"
    r"( ?(node|id|name|code|[12ab]))*"
)


class EdgeList(NamedTuple):
    names: list[str]
    """The nodes, in order of appearance."""
    pairs: Array
    """Indices into `names`, [rows, 2]."""
    lines: Array

    def first_line(self, node: int) -> int:
        return int(self.lines[(self.pairs == node).any(1).argmax()])


def _ends(row: Row) -> list[int]:
    """The columns that are headed as the ends of an edge usually are."""
    return [i for i, cell in enumerate(row.cells) if _END.fullmatch(folded(cell))]


def _is_comment(cells: list[str]) -> bool:
    return cells[0] == "#" or cells[0].startswith("# ")


def _is_title(row: Row) -> bool:
    return len(row.cells) < 2 or _is_comment(row.cells)


def _layout(file: CsvFile, header: bool | None, known: Container[str]) -> tuple[int, Row | None]:
    """The first line of edges, and the header."""
    top = list(itertools.islice(file.rows(), TOP))
    top = list(itertools.dropwhile(_is_title, top)) or top
    if header is False:
        return top[0].line, None
    # Names that occur again are nodes, whatever they are called.
    doubted = {cell for row in top for cell in row.cells}
    seen: dict[str, int] = {}
    numbers_from = 0
    for line, cells in file.rows():
        seen.update((cell, line) for cell in cells if cell in doubted)
        if not (_is_comment(cells) or all(map(is_number, cells))):
            numbers_from = line + 1

    def is_edge(row: Row) -> bool:
        return any(seen[cell] > row.line or cell in known for cell in row.cells if cell)

    for row in itertools.takewhile(lambda row: not any(map(is_number, row.cells)), top):
        if len(_ends(row)) >= 2 and not is_edge(row):
            return row.line + 1, row
        if row.line + 1 == numbers_from and row is not top[-1] and not is_edge(row):
            return numbers_from, row
        if is_edge(row):
            break
    first = top[0]
    if header:
        return first.line + 1, first
    numbered = first.cells == ["0", "1"] and numbers_from > first.line  # by pandas, above text
    if len(first.cells) != 2 or (all(map(is_number, first.cells)) and not numbered):
        return first.line, None
    if is_edge(first) and len(_ends(first)) < 2:
        return first.line, None
    raise file.fault(
        first.line,
        f"{', '.join(first.cells)!r} may be a header or an edge; say --header or --no-header",
    )


def read_edge_list(
    path: Path, header: bool | None, note: Note, known: Container[str] = ()
) -> EdgeList:
    """`header` says whether there is one, if the user has; `known` names are certainly nodes."""
    file = CsvFile(path)
    start, heading = _layout(file, header, known)
    columns, width = [0, 1], 2
    if heading and len(heading.cells) > 2:
        ends = [i for i in _ends(heading) if folded(heading.cells[i]) != "id"]
        if len(ends) == 2:
            columns, width = ends, len(heading.cells)
            note(
                f"only the columns {heading.cells[ends[0]]!r} and {heading.cells[ends[1]]!r} count"
            )
    numbers: dict[str, int] = {}
    flat: list[int] = []
    above: dict[str, int] = {}
    comments: list[int] = []
    for line, cells in file.rows():
        if line < start:
            above |= {cells[0]: line} if len(cells) == 1 and not heading else {}
            continue
        if _is_comment(cells):
            comments.append(line)
            continue
        if len(cells) > width:
            raise file.fault(
                line,
                f"{len(cells)} cells, but an edge is two nodes; head their columns source and "
                "target, or if this is a table of samples, name its --label COLUMN",
            )
        if len(cells) <= columns[1] or not all(cells[column] for column in columns):
            raise file.fault(line, "an edge needs two nodes; complete the row or delete it")
        flat += (line, *(numbers.setdefault(cells[column], len(numbers)) for column in columns))
    if lone := [line for name, line in above.items() if name in numbers]:
        raise file.fault(lone[0], "an edge needs two nodes; complete the row or delete it")
    if comments:
        note(f"lines that start with '# ' are taken for comments, such as line {comments[0]}")
    if not flat:
        raise ValueError(f"{path} holds no edges; write two nodes a line, such as a,b")
    table = np.array(flat).reshape(-1, 3)
    return EdgeList(list(numbers), table[:, 1:], table[:, 0])
