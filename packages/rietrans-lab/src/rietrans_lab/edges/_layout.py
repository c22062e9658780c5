"""Tells from the top of an edge list what its comments, its header and its columns are."""

import itertools
import re
import statistics
from collections.abc import Collection, Iterator
from typing import NamedTuple

from rietrans_lab._formats.cells import is_index_heading, is_number, name_key
from rietrans_lab._formats.sheet import TOP, Row, Sheet
from rietrans_lab._formats.source import Source
from rietrans_lab._formats.table import Headings

MARKS = "#", "%"
BULLET = re.compile(r"[-+*|>`\\.·•◦–—─│├└]+")

_COMMENT = re.compile(r"[#%]+(\s|$)")
_AFTER_NUMBER = re.compile(r"([-\d.]+)(\s+[#%]|#(?!\d)).*", re.DOTALL)
_END_HEADING = re.compile(
    r"(source|target|from|to|src|dst|dest|destination|parent|child|head|tail|start|end|node|id)"
    r"( ?(node|id|name|code|[12ab]))*"
)


class Layout(NamedTuple):
    start: int
    """The first line that may be an edge."""
    header: Row | None
    ends: list[int]
    weight: int | None
    width: int
    """Of a usual row."""


def named_columns(flags: Source) -> list[str]:
    """Those that are not given by number."""
    given = flags.source, flags.target, None if flags.weight == "none" else flags.weight
    return [name for name in given if name and not name.isdecimal()]


def end_columns(cells: list[str]) -> list[int]:
    """Those that are headed as the ends of an edge usually are."""
    return [i for i, cell in enumerate(cells) if _END_HEADING.fullmatch(name_key(cell))]


def uncommented(sheet: Sheet, keep: Collection[str], width: int) -> Iterator[Row]:
    """Without what is certainly a comment. A mark may start one after `width` cells."""
    for row in sheet.rows():
        line, cells = row
        if sheet.named or not any(map("".join(cells).count, MARKS)):
            yield row
        elif cells[0] in keep or not _COMMENT.match(cells[0]):
            found = is_number(cells[0]) and _AFTER_NUMBER.fullmatch("".join(cells[1:2]))
            if found and cells[1] not in keep:
                cells = [cells[0], found[1]]
            cut = (i for i, cell in enumerate(cells) if i >= width and cell.startswith(MARKS))
            yield Row(line, cells[: None if cells[0].startswith(MARKS) else next(cut, None)])


def _header(top: list[Row]) -> Row | None:
    """A row with the usual names or a saved index, or the last text above numbers."""
    for row in top[:5]:
        if len(end_columns(row.cells)) > 1 and not any(map(is_number, row.cells)):
            return row
    if len(top[0].cells) > 2 and is_index_heading(top[0].cells[0]):
        return top[0]
    top = [row for row in top if not row.cells[0].startswith(MARKS)]
    texts = list(itertools.takewhile(lambda row: not any(map(is_number, row.cells)), top))
    below = [cells for _, cells in top[len(texts) :] if texts and cells != texts[-1].cells]
    return texts[-1] if below and all(is_number(c) for cells in below for c in cells) else None


def _find_header(sheet: Sheet, flags: Source, rows: list[Row], top: list[Row]) -> Row | None:
    if (names := named_columns(flags)) or sheet.named:
        line, cells = sheet.header_with(names)
        return Row(line, cells[cells[0] in MARKS :])
    if flags.header is False:
        return None
    count = next((row for row in rows if row.line < top[0].line and row.cells[0].isdecimal()), None)
    return _header(top) or ((count or top[0]) if flags.header else None)


def _usual_ends(header: Row | None) -> list[int]:
    """The two that a wider header shows to be the ends, if it does."""
    cells = header.cells if header and len(header.cells) > 2 else []
    if len(cells) == 3 and is_index_heading(cells[0]):
        return [1, 2]
    ends = [column for column in end_columns(cells) if name_key(cells[column]) != "id"]
    return ends if len(ends) == 2 else []


def find_layout(sheet: Sheet, flags: Source) -> Layout:
    rows = list(itertools.islice(uncommented(sheet, flags.keep, 2), TOP)) or sheet.top()
    firsts = [next(filter(None, cells)).split()[0] for _, cells in rows]
    if 2 * sum(w not in flags.keep for w in filter(BULLET.fullmatch, firsts)) > len(rows):
        raise ValueError(
            f"{sheet.path} is an outline, whose dashes or indentation are not read; write a child "
            "and its parent on each line, such as cat,animal"
        )
    top = list(itertools.dropwhile(lambda row: len(row.cells) < 2, rows)) or rows  # after a title
    if header := _find_header(sheet, flags, rows, top):
        header = sheet.with_row_names(header, only_quoted=True)
    headings = Headings(sheet, header or Row(top[0].line, []))

    def column(name: str) -> int:
        if name.isdecimal() and not int(name):
            raise ValueError("--source, --target and --weight take a name, or a number from 1")
        return int(name) - 1 if name.isdecimal() else headings.column(name)

    start = header.line + 1 if header else top[0].line
    weight = flags.weight or ("weight" if headings.has("weight") else "none")
    ends = [column(name) for name in (flags.source, flags.target) if name] or _usual_ends(header)
    if not (
        ends := ends or [0, 1] * (flags.weight not in (None, "none") or "konect" in sheet.about)
    ):
        return Layout(start, header, [0, 1], None, 2)
    if ends[0] == ends[1]:
        raise ValueError("--source and --target name the same column; an edge has two ends")
    widths = [len(cells) for line, cells in top if line >= start] or [2]
    width = max(statistics.mode(widths[::-1]), len(headings.header.cells))
    if max(ends) >= max(width, *widths):
        raise ValueError(f"{sheet.path} has {width} columns, so there is no column {max(ends) + 1}")
    if header and (named_columns(flags) or not flags.source):
        width = len(header.cells)
    return Layout(start, header, ends, None if weight == "none" else column(weight), width)
