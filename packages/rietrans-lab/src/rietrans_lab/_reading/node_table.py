"""Takes the nodes of a graph from a table."""

from rietrans_lab._data.labelled import Labelled
from rietrans_lab._formats.cells import as_whole, is_index_heading, is_number
from rietrans_lab._formats.sheet import Sheet, having
from rietrans_lab._formats.source import Note, Source
from rietrans_lab._formats.table import Table
from rietrans_lab._reading.from_table import from_table, names_in
from rietrans_lab._reading.wanted import Wanted


def _table(source: Source, nodes: set[str], named: list[str], note: Note) -> Table:
    """Unless columns are named, the header is the row above the first node, if there is one."""
    sheet = Sheet(
        source,
        note,
        lambda cells: having(named)(cells) or bool(nodes & {*cells[:2]}),
        named_rows=True,
    )
    if sheet.named or not all(map(str.isdecimal, named)):
        return Table(sheet, sheet.header_with(named))
    rows = [row for row in sheet.top() if len(row.cells) > 1] or sheet.top()
    data = (
        i
        for i, (_, (name, *rest)) in enumerate(rows)
        if not is_index_heading(name) and any(map(is_number, rest))
    )
    if start := next(data, 1):
        return Table(sheet, rows[start - 1])
    # A first row with numbers is a header if it names no node, or is pandas' 0, 1, 2 and so on.
    line, first = rows[0]
    counts = first == list(map(str, range(len(first))))
    counts = counts and any(row.cells[0] == "0" for row in sheet.rows() if row.line > line)
    return Table(sheet, None, line + (counts or nodes.isdisjoint(first[: 1 + bool(named)])))


def _names_column(table: Table, nodes: set[str], free: list[int], source: Source) -> int:
    """The first of the `free` ones that names every node. A saved index yields to the next."""
    headings, plain = table.header.cells, set(map(as_whole, nodes))

    def names_all(column: int) -> bool:
        found = set(map(as_whole, table.texts(column)))
        return len(found) == len(table.lines) and plain <= found

    own = next((column for column in free if not is_index_heading(headings[column])), free[0])
    own = next(filter(names_all, (own, *free)), free[0])
    rival = next((column for column in free if column > own), own)
    first, second = (headings[column].removeprefix("column ") for column in (own, rival))
    if (
        (table.texts(rival) != table.texts(own)).any()
        and names_all(rival)
        and second not in source.keep
    ):
        raise ValueError(
            f"{source.path}: the columns {first!r} and {second!r} both name every node; say "
            f"--ignore {first!r} if the second holds their names, or else --keep {second!r}"
        )
    return own


def read_node_table(
    source: Source, linked: set[str], wanted: Wanted, isolated: bool, note: Note
) -> tuple[list[str], Labelled]:
    """The nodes are sorted, so that the order of the rows doesn't matter."""
    table = _table(source, linked, named := names_in(source, wanted), note)
    free = sorted({*range(len(table.header.cells))} - {*map(table.column, named)}) or [0]
    own, rows = _names_column(table, linked, free, source), dict[str, int]()
    for index, name in enumerate(table.texts(own)):
        if not name or rows.setdefault(name, index) != index:
            raise table.sheet.fault(
                table.lines[index], f"the node {name!r} has a second row or no name"
            )
    if missing := sorted(linked - rows.keys()):
        raise ValueError(
            f"{source.path} has no row for the node {missing[0]!r} ({len(missing)} of "
            f"{len(linked)} are missing); its first column must name every node of the edge list"
        )
    if isolated and (lone := [name for name in rows if name not in linked]):
        more = f", as are {len(lone) - 1:,} more" * (len(lone) > 1)
        where = table.sheet.place(table.lines[rows[lone[-1]]])
        note(f"{where}: {lone[-1]!r} is a node without edges{more}")
    nodes = sorted(rows if isolated else linked)
    data = from_table(table, source, wanted, note, [own])
    return nodes, data.at([rows[node] for node in nodes])
