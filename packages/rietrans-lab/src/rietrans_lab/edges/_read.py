"""Reads a graph's edges from any format that holds them."""

import itertools
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from rietrans_lab._formats.pick import holds_arrays
from rietrans_lab._formats.sheet import TOP, Sheet, having
from rietrans_lab._formats.source import Note, Source
from rietrans_lab.edges._edge_list import EdgeList
from rietrans_lab.edges._layout import end_columns, named_columns, uncommented
from rietrans_lab.edges._rows import read_rows


def _two_kinds(edges: EdgeList, note: Note) -> EdgeList:
    """In a bipartite graph both ends count from 1, and are different nodes all the same."""
    note(f"{edges.path} is bipartite, so its nodes are named as in 'row 1' and 'column 1'")
    used, pairs = np.unique(2 * edges.pairs + [0, 1], return_inverse=True)
    names = [f"{('row', 'column')[key % 2]} {edges.names[key // 2]}" for key in used.tolist()]
    return replace(edges, names=names, pairs=pairs.reshape(-1, 2))


def first_row(path: Path, delimiter: str | None) -> list[str]:
    """The first that has several cells and is no comment, which may be the header."""
    if holds_arrays(path):
        return []
    flags = Source(str(path), delimiter=delimiter)
    sheet = Sheet(flags, lambda message: None, lambda cells: len(end_columns(cells)) > 1)
    rows = itertools.islice(uncommented(sheet, (), 2), TOP)
    return next((cells for _, cells in rows if len(cells) > 1), [])


def read_edges(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    source: str | None = None,
    target: str | None = None,
    weight: str | None = None,
    delimiter: str | None = None,
    keep: Collection[str] = (),
    may_be_empty: str | None = None,
    note: Callable[[str], object] = lambda message: None,
) -> EdgeList:
    """Read an edge list, or a Matrix Market, GML, GraphML or Pajek file.

    Where a file could mean two things, a `ValueError` names the option that settles it, as a flag.

    Args:
        path: Its ending picks the format. It may be packed as `.gz`.
        header: Whether the first row names the columns. None finds out.
        source: The column of each edge's first node, by its name or by its number from 1.
        target: That of the second.
        weight: The column in which 0 means no edge, by default `weight`; or `"none"`.
        delimiter: What separates the cells. None finds out.
        keep: Names that are nodes, however they look.
        may_be_empty: The heading or number of an end that may be left empty, as a root's parent
            is. Such a row joins its other end to itself.
        note: Is told of what was left out.

    Examples:
        >>> import pathlib
        >>> from rietrans_lab.edges import read_edges
        >>> _ = pathlib.Path("ties.csv").write_text("from;to;weight\\na;b;2\\nb;c;0\\nc;a;1\\n")
        >>> edges = read_edges("ties.csv")
        >>> edges.names, edges.pairs.tolist()
        (['a', 'b', 'c'], [[0, 1], [2, 0]])
    """
    if holds_arrays(Path(path)):
        raise ValueError(f"{path} holds arrays, not edges; write two nodes a line, such as a,b")
    if (source is None) != (target is None):
        raise ValueError("--source and --target name the two ends of an edge; give both")
    flags = Source(str(path), header=header, source=source, target=target, delimiter=delimiter)
    flags = flags._replace(weight=weight, keep=frozenset(keep))
    named = having(named_columns(flags))
    sheet = Sheet(flags, note, lambda cells: named(cells) or len(end_columns(cells)) > 1)
    if konect := sheet.about.get("konect"):
        flags = flags._replace(header=bool(header), weight=weight or "3")
    edges = read_rows(sheet, flags, may_be_empty, note)
    if "first_number" in sheet.about:  # such a format has no lines or columns
        edges = replace(edges, lines=None, headings=None, first_number=sheet.about["first_number"])
    edges = replace(edges, first_number=1) if konect and "0" not in edges.names else edges
    return _two_kinds(edges, note) if sheet.about.get("bipartite") else edges
