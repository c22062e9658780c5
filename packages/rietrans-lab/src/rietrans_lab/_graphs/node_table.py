"""Finds the rows of a graph's nodes in a table."""

from collections.abc import Sequence
from pathlib import Path

from rietrans_lab._formats.cells import as_whole, is_index_heading, is_number
from rietrans_lab._formats.sheet import having, open_sheet
from rietrans_lab._formats.source import Gaps, Note, Source
from rietrans_lab._formats.table import Table


def open_node_table(path: Path, nodes: set[str], named: Sequence[str], note: Note) -> Table:
    """A header is optional, unless columns are `named`."""
    heads = having(named)
    sheet = open_sheet(
        path,
        note,
        None,
        None,
        lambda cells: heads(cells) or bool(nodes & {*cells[:2]}),
        named_rows=True,
    )
    if sheet.named or not all(map(str.isdecimal, named)):
        return Table(sheet, sheet.header_with(named))
    rows = [row for row in sheet.top() if len(row.cells) > 1]
    starts = (
        index
        for index, (_, cells) in enumerate(rows)
        if not is_index_heading(cells[0]) and any(map(is_number, cells[1:]))
    )
    if (start := next(starts, None)) is None:
        raise ValueError(f"{path} must have a node's name and then its numbers in each row")
    if start:
        return Table(sheet, rows[start - 1])
    # A first row with numbers is a header if it names no node, or is pandas' 0, 1, 2 and so on.
    line, first = rows[0]
    counts = first == list(map(str, range(len(first)))) and any(
        r.cells[0] == "0" for r in sheet.rows() if r.line > line
    )
    return Table(
        sheet, None, line + (counts or nodes.isdisjoint(first[:2] if named else first[:1]))
    )


def node_rows(
    table: Table, nodes: set[str], apart: set[int], source: Source
) -> tuple[int, dict[str, int]]:
    """The column that names the nodes, and each name's row.

    It is the first that the user has not named, or the next after a saved index.
    """
    sheet, headings, plain = table.sheet, table.header.cells, set(map(as_whole, nodes))

    def names_all(column: int) -> bool:
        if as_whole(min(nodes)) not in (found := set(map(as_whole, table.texts(column)))):
            return False
        return len(found) == len(table.lines) and plain <= found

    free = [column for column in range(len(headings)) if column not in apart] or [0]
    own = next((column for column in free if not is_index_heading(headings[column])), free[0])
    own = own if names_all(own) else free[0]
    rival = next((column for column in free if column > own), None)
    if rival and names_all(rival) and (table.texts(rival) != table.texts(own)).any():
        first, second = (headings[column].removeprefix("column ") for column in (own, rival))
        if second not in source.keep:
            raise ValueError(
                f"{sheet.path}: the columns {first!r} and {second!r} both name every node; say "
                f"--ignore {first!r} if the second holds their names, or --keep {second!r} if it "
                "is a feature"
            )
    rows: dict[str, int] = {}
    for index, name in enumerate(table.names(own, Gaps())):
        if rows.setdefault(name, index) != index:
            raise sheet.fault(table.lines[index], f"the node {name!r} has a second row")
    if missing := sorted(nodes - rows.keys()):
        raise ValueError(
            f"{sheet.path} has no row for the node {missing[0]!r} ({len(missing)} of {len(nodes)} "
            "are missing); its first column must name every node of the edge list"
        )
    return own, rows
