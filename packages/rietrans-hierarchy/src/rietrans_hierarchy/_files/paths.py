"""Reads lines such as `Animals > Birds > Owls`. A node is named by its whole path."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from rietrans_hierarchy._files.listing import Listing, Note
from rietrans_lab.internal import format_of, read_text

_STEP = re.compile(r"(?<![-=])>")  # an arrow is none
_ID = re.compile(r"\d+ - ")
_CELLS = re.compile(r"\t|;\S|,\S|[,;] +\d+$")  # in a name, a space and a word follow a comma
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def _lines(path: Path) -> Iterator[tuple[int, str, bool]]:
    """Each one's number, its text without what a spreadsheet adds, and whether it has cells."""
    for number, found in enumerate(re.finditer(".*\n?", read_text(path)), 1):
        line = unicodedata.normalize("NFC", found[0]).strip().strip(",;\t ")
        if quoted := _QUOTED.fullmatch(line):
            line = quoted[1].replace('""', '"').strip()
        if line and not (line[0] == "#" and (line[1:2] == " " or not _STEP.search(line))):
            yield number, line, not quoted and bool(_CELLS.search(line))


def holds_paths(path: Path) -> bool:
    if not path.is_file() or format_of(path) not in ("", ".txt", ".csv", ".tsv"):
        return False
    lines = list(_lines(path))
    paths = [(_STEP.split(line), cells) for _, line, cells in lines if _STEP.search(line)]
    if not paths or 4 * len(paths) < len(lines) or paths[-1][0][0].startswith("<"):  # as in RDF
        return False
    tops, seconds = ({_ID.sub("", parts[at], 1).strip() for parts, _ in paths} for at in (0, 1))
    if 2 * sum(cells for _, cells in paths) > len(paths):
        doubt = "has paths beside other cells; keep only their column, or say --format edges"
    elif tops & seconds and all(len(parts) == 2 for parts, _ in paths):
        doubt = "may hold edges, with > between their ends; say --delimiter '>'"
    elif len(tops) == len(lines) > 2:
        doubt = "has no two paths that begin alike; delete any ids before them"
    else:
        return True
    raise ValueError(f"{path} {doubt}, or if each whole line is a path, say --format paths")


def read_paths(path: Path, note: Note, header: bool | None, keep: Collection[str]) -> Listing:
    lines = {number: line for number, line, _ in itertools.islice(_lines(path), bool(header), None)}
    with_steps = [number for number, line in lines.items() if _STEP.search(line)]
    if not with_steps:
        raise ValueError(f"{path} holds no paths; write one a line, such as Animals > Birds > Owls")
    numbered = 2 * sum(bool(_ID.match(lines[number])) for number in with_steps) > len(with_steps)
    rows, sure = {}, {*keep}
    for number, line in lines.items():
        bare = _ID.sub("", line, 1) if numbered and _ID.match(line) else line
        rows[number] = [" ".join(part.split()) for part in _STEP.split(bare)]
        if bare != line or len(rows[number]) > 1:
            sure.add(rows[number][0])
        if not all(rows[number]):
            raise ValueError(f"{path}, line {number}: a level has no name; complete or delete it")
    edges, labels = [], {}
    for number, parts in rows.items():
        above, below = number < with_steps[0], number > with_steps[-1]
        if parts[0] not in sure and (below or (above and header is not False)):
            first = number == min(rows) and not header
            way = "say --header or --no-header" if first else "delete the line"
            raise ValueError(
                f"{path}, line {number}: {parts[0]!r} may be a title, a total or a node without "
                f"children; {way}, or if it is a node, say --keep {parts[0]!r}"
            )
        names = list(itertools.accumulate(parts, "{} > {}".format))
        for name, parent, label in zip(names, [names[0], *names], parts, strict=False):
            if name not in labels:
                edges.append((name, parent))
                labels[name] = label
    if numbered:
        note(f"{path}: the numbers before the paths are left out")
    return Listing(edges, labels)
