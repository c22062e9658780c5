"""Checks what was read from an edge list, and stops at a line that may be no edge."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from rietrans_lab._formats.cells import MISSING, is_number
from rietrans_lab._formats.sheet import Row, Sheet
from rietrans_lab._formats.source import Source
from rietrans_lab.edges._edge_list import EdgeList
from rietrans_lab.edges._layout import BULLET, MARKS, Layout, named_columns

_RARE = 0.25  # of the nodes
_MOST_STRAY = 4  # names, a few lines' worth; more are a second kind of node


def _look(name: str) -> str:
    if is_number(name):
        return "number"
    if name.startswith(MARKS):
        return "mark"
    return "remark" if re.search(r"\s[#%]", name) else "text"


def check_names(edges: EdgeList, keep: Collection[str]) -> None:
    """For the traces of brackets, outlines, comments and totals."""
    looks = list(map(_look, edges.names))
    counts, numbers = Counter(looks), np.array(looks) == "number"
    first, second = (np.bincount(end, minlength=len(looks)) for end in edges.pairs.T)
    among_numbers = np.isin(np.arange(len(looks)), edges.pairs[numbers[edges.pairs].all(1)])
    header = edges.pairs[0] if (first + second)[edges.pairs[0]].sum() == 2 else ()  # checked later
    for node, (name, look) in enumerate(zip(edges.names, looks, strict=True)):
        if name in keep or (look == "mark" and name[0] in keep):
            continue
        rare, stray = counts[look] <= _RARE * len(looks), counts[look] <= _MOST_STRAY
        stray = (
            stray and first[node] + second[node] == 1 and (look != "number" or among_numbers[node])
        )
        if name[0] in "([{" and not {*name} & {*")]}"}:
            doubt = "opens a pair in brackets; write two nodes a line, without the brackets"
        elif not second[node] and BULLET.fullmatch(name):
            doubt = "looks like the dash of an outline; write a child and its parent on each line"
        elif not (first[node] and second[node]) and name in (*MISSING, "None", "-1"):
            doubt = "may stand for no node, as above a root; delete such lines"
        elif rare and look == "mark" and not second[node]:
            doubt = "may start a comment; if so, put a space after its mark"
        elif rare and stray and look != "mark" and node not in header:
            doubt = "looks unlike the other nodes; correct or delete the line"
        else:
            continue
        raise ValueError(
            f"{edges.place(node)}: {name!r} {doubt}, or if it is a node, say "
            f"--keep {name[0] if look == 'mark' else name!r}"
        )


def check_spelling(edges: EdgeList) -> None:
    """pandas saves a column of ids that had gaps as 7.0, and Excel a long one as 1.2E+11."""
    pointed = np.array([bool(re.fullmatch(r"\d+[.,]0", name)) for name in edges.names])
    whole, names = pointed[edges.pairs].all(0), set(edges.names)
    for node, name in enumerate(edges.names):
        doubted = re.fullmatch(r"\d\.\d+[eE]\+\d\d", name) or (pointed[node] and whole.sum() == 1)
        if doubted and (plain := f"{float(name.replace(',', '.')):.0f}") in names:
            doubt = "may be one node or two; save both columns as whole numbers"
            raise ValueError(f"{edges.place(node)}: {name!r} and {plain!r} {doubt}")


def _other_reading(edges: EdgeList, zeros: int) -> str | None:
    """What else the first edge may be."""
    names, rest = [edges.names[node] for node in edges.pairs[0]], edges.pairs[1:]
    uses = [int((rest == node).sum()) for node in edges.pairs[0]]
    if not all(map(is_number, names)):
        return None if any(uses) else "a header"
    if not any(uses) and len(rest) and not any(map(is_number, edges.names[2:])):
        return "a header"
    if len(rest) < 3 or not all(re.fullmatch("[0-9]{1,18}", name) for name in names):
        return None
    if names == ["0", "1"]:
        # Many lists begin so, but they go on with one of these nodes, and have more of the first.
        follows = np.isin(edges.pairs[0], rest[0]).any() and (uses[0] or uses[1] < 2)
        return None if follows else "the header that pandas gives to columns without names"
    nodes, distinct = (
        len(edges.names) - uses.count(0),
        np.unique(np.sort(rest, 1) @ [len(edges.names), 1]),
    )
    totals, (a, b) = {len(rest), len(rest) + zeros, len(distinct)}, map(int, names)
    # Nodes without edges are counted, but not listed.
    counts = (b in totals and a >= nodes) or (a in totals and b >= nodes)
    return "the numbers of nodes and edges" if counts or (a == nodes < b and not uses[1]) else None


def check_first_rows(
    sheet: Sheet, edges: EdgeList, above: list[Row], layout: Layout, flags: Source, zeros: int
) -> None:
    """What was taken for a title or a header must name no node, and the first edge must be one."""
    nodes, header = set(edges.names), layout.header
    settle = "say --header or --no-header"
    for line, cells in above:
        named = any(cell in nodes for cell in cells) and not cells[0].startswith(MARKS)
        if len(cells) == 1 and named and not header:
            raise sheet.fault(
                line, "an edge needs two nodes; complete the row, or skip a count with --header"
            )
        if (
            header
            and named
            and flags.header is None
            and not (named_columns(flags) or "" in header.cells)
        ):
            raise sheet.fault(line, f"{', '.join(cells)!r} may be a header or an edge; {settle}")
    if header and header.cells[0].startswith(MARKS):  # which may be a comment above the counts
        settle = "if it is no edge, delete the line"
    elif header or flags.header is False:
        return
    first = [edges.names[node] for node in edges.pairs[0]]
    other = None if all(name in flags.keep for name in first) else _other_reading(edges, zeros)
    if other and not (header and other == "a header"):
        raise ValueError(
            f"{edges.place(0)}: {', '.join(first)!r} may be {other} or an edge; {settle}"
        )
