"""Takes the edges from the rows of an edge list."""

import itertools
import re

import numpy as np
import pandas as pd

from rietrans_lab._formats.cells import is_index_heading, is_number, name_key
from rietrans_lab._formats.sheet import Row, Sheet
from rietrans_lab._formats.source import Note, Source
from rietrans_lab.edges._checks import check_first_rows, check_names
from rietrans_lab.edges._edge_list import EdgeList
from rietrans_lab.edges._layout import Layout, find_layout, named_columns, uncommented

_MARKED = re.compile(r"(?!#N/A$|#[A-Z/0]+[!?]$)[#%]")  # but for a spreadsheet's errors
_ZERO = re.compile(r"([-+]?(0+[.,]?0*|[.,]0+)(e[-+]?\d+)?|false)[,}]*", re.IGNORECASE)


def _check_width(sheet: Sheet, row: Row, layout: Layout, picked: bool) -> None:
    """Of a row that is longer than usual. A delimiter within a name would move its ends."""
    if not picked and layout.width == 2:
        raise sheet.fault(
            row.line,
            f"{len(row.cells)} cells, but an edge is two nodes; pick their columns by name or "
            "number, as in --source 1 --target 2, skip a first line of counts with --header, or if "
            "this is a table of samples, give `rietrans train` its --label COLUMN",
        )
    further = itertools.takewhile(lambda cell: cell[:1] != "{", row.cells[max(layout.ends) + 1 :])
    if not (picked and all(map(is_number, further))):
        raise sheet.too_long(row, layout.width)


def _weighs_nothing(sheet: Sheet, row: Row, layout: Layout, flags: Source) -> bool:
    """A zero in a column that may be the weight is for the user to settle."""
    zeros = [
        i for i, cell in enumerate(row.cells) if i not in layout.ends and _ZERO.fullmatch(cell)
    ]
    if flags.weight or layout.weight is not None:
        return layout.weight in zeros
    for column in zeros:
        name = dict(enumerate(layout.header.cells if layout.header else ())).get(column)
        if name is None or not (is_index_heading(name) or name_key(name) in ("id", "index")):
            name = name or str(column + 1)
            raise sheet.fault(
                row.line,
                f"the column {name!r} holds {row.cells[column]!r}; say --weight {name!r} if that "
                "means no edge, or --weight none if every row is one",
            )
    return False


def read_rows(sheet: Sheet, flags: Source, may_be_empty: str | None, note: Note) -> EdgeList:
    layout = find_layout(sheet, flags)
    start, header, (first, second), _, width = layout
    repeated = header and not any(map(is_number, header.cells)) and [c for c in header.cells if c]
    picked, known = (
        bool(flags.source or flags.weight) and not named_columns(flags),
        dict[str, str](),
    )
    titles = dict(enumerate(header.cells if header else ()))
    headings = (titles[first], titles[second]) if {first, second} <= titles.keys() else None
    both = (first, second), (second, first)
    optional = [(a, b) for a, b in both if may_be_empty in (str(a + 1), titles.get(a, ""))]
    above, lines, ends, marked, comments, zeros = [], [], list[str](), [], [], 0
    for row in uncommented(sheet, flags.keep, max(width, first + 1, second + 1)):
        line, cells = row
        if line < start:
            above.append(row)
            continue
        if header and cells in (repeated, repeated and header.cells):  # as in joined files
            continue
        doubted = bool(_MARKED.match(cells[0])) and not (sheet.named or cells[0] in flags.keep)
        if doubted and not max(first, second) < len(cells) <= width:
            comments.append(line)
            continue
        if len(cells) > width:
            _check_width(sheet, row, layout, picked)
        for end, other in optional:
            cells = cells + [""] * (max(first, second) + 1 - len(cells))
            cells[end] = cells[end] or cells[other]
        if len(cells) <= max(first, second) or not (cells[first] and cells[second]):
            raise sheet.fault(line, "an edge needs two nodes; complete the row or delete it")
        if len(cells) > 2 and _weighs_nothing(sheet, row, layout, flags):
            zeros += 1
            continue
        lines.append(line)
        marked.append(doubted)
        ends += (known.setdefault(cells[end], cells[end]) for end in (first, second))
    # Among numbers, a mark starts a comment. Among names it may be part of one, as in a hashtag.
    kept, named = ~np.array(marked, bool), np.array(ends, object).reshape(-1, 2)
    if kept.all() or not (kept.any() and all(map(is_number, set(named[kept].flat)))):
        kept[:] = True
    if comments := sorted([*comments, *np.array(lines)[~kept].tolist()]):
        listing = ", ".join(f"line {line}" for line in comments[:5]) + ", ..." * (len(comments) > 5)
        note(f"{sheet.path}: left out as comments: {listing}")
    if zeros:
        note(f"{sheet.path}: {zeros:,} rows have the weight 0, and are no edges")
    if width > 2 and "first_number" not in sheet.about:
        note(f"{sheet.path}: only the columns {first + 1} and {second + 1} count as the edges")
    if not lines:
        raise ValueError(f"{sheet.path} holds no edges; write two nodes a line, such as a,b")
    pairs, names = pd.factorize(named[kept].ravel())
    places = sheet.path, np.array(lines)[kept], headings, (first + 1, second + 1)
    edges = EdgeList(names.tolist(), pairs.reshape(-1, 2), *places)
    if not sheet.named:
        check_names(edges, flags.keep)
        check_first_rows(sheet, edges, above, layout, flags, zeros)
    return edges
