"""Reads a graph's edges from any format that holds them."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from rietrans_lab._formats.cells import is_number
from rietrans_lab._formats.matrix_market import read_mtx
from rietrans_lab._formats.networks import NETWORKS, read_network
from rietrans_lab._formats.opening import format_of
from rietrans_lab._formats.pick import holds_arrays
from rietrans_lab._formats.sheet import Sheet, TextSheet, having, open_sheet
from rietrans_lab._formats.source import Note
from rietrans_lab.edges._edge_list import EdgeList, numbered
from rietrans_lab.edges._layout import EdgeFlags, end_columns
from rietrans_lab.edges._rows import no_edges, read_rows

GRAPH_FORMATS = ".mtx", *NETWORKS
_KONECT = re.compile(r'"?%[ ,;\t]*(sym|asym|bip)[ ,;\t]+[a-z]+')


def _two_kinds(edges: EdgeList, note: Note) -> EdgeList:
    """In a bipartite graph both ends count from 1, and are different nodes all the same."""
    note(f"{edges.path} is bipartite, so its nodes are named as in 'row 1' and 'column 1'")
    used, pairs = np.unique(2 * edges.pairs + [0, 1], return_inverse=True)
    names = [f"{('row', 'column')[key % 2]} {edges.names[key // 2]}" for key in used.tolist()]
    return replace(edges, names=names, pairs=pairs.reshape(-1, 2))


def _from_matrix(path: Path, note: Note) -> EdgeList:
    matrix = read_mtx(path)
    used, pairs = np.unique(np.stack([matrix.row, matrix.col], 1), return_inverse=True)
    names = [str(node + 1) for node in used.tolist()]
    edges = EdgeList(names, pairs.reshape(-1, 2), path, first_number=1)
    return edges if matrix.shape[0] == matrix.shape[1] else _two_kinds(edges, note)


def _from_network(path: Path, weighted: bool, note: Note) -> EdgeList:
    listed = read_network(path)
    kept = [ends for *ends, zero in listed if not (zero and weighted)]
    if len(kept) < len(listed):
        note(f"{path}: {len(listed) - len(kept):,} edges have the weight 0, and are left out")
    return EdgeList(
        *numbered(end for ends in kept for end in ends),
        path,
        first_number=int(format_of(path) in (".net", ".paj")),
    )


def _konect_form(sheet: Sheet) -> str | None:
    """sym, asym or bip, if the first line is that of KONECT's files, and numbers follow."""
    if not (isinstance(sheet, TextSheet) and (found := _KONECT.match(sheet.raw(1)))):
        return None
    rows = [" ".join(cells).split() for _, cells in sheet.top() if not cells[0].startswith("%")]
    if not all(is_number(cell) for row in rows for cell in row[:2]):
        return None
    if sheet.delimiter in " \t":  # which they mix
        sheet.split_at_any_space()
    return found[1]


def _from_sheet(path: Path, flags: EdgeFlags, delimiter: str | None, note: Note) -> EdgeList:
    named = having(flags.names)
    sheet = open_sheet(
        path,
        note,
        delimiter,
        flags.header,
        lambda cells: named(cells) or len(end_columns(cells)) > 1,
    )
    if not (konect := _konect_form(sheet)):
        return read_rows(sheet, flags, note)
    usual = EdgeFlags(bool(flags.header), flags.ends or ("1", "2"), flags.weight or "3", flags.keep)
    edges = read_rows(sheet, usual, note)
    edges = replace(edges, first_number=int("0" not in edges.names))
    return _two_kinds(edges, note) if konect == "bip" else edges


def read_edges(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    source: str | None = None,
    target: str | None = None,
    weight: str | None = None,
    delimiter: str | None = None,
    keep: Collection[str] = (),
    note: Callable[[str], object] = lambda message: None,
) -> EdgeList:
    """Read an edge list, or a Matrix Market, GML, GraphML, GEXF or Pajek file.

    Where a file could mean two things, a `ValueError` names the option that settles it, as a flag.

    Args:
        path: Its ending picks the format. It may be packed as `.gz`.
        header: Whether the first row names the columns. None finds out.
        source: The column of each edge's first node, by its name or by its number from 1.
        target: That of the second.
        weight: The column in which 0 means no edge, by default `weight`; or `"none"`.
        delimiter: What separates the cells. None finds out.
        keep: Names that are nodes, however they look.
        note: Is told of what was left out.

    Examples:
        >>> import pathlib
        >>> from rietrans_lab.edges import read_edges
        >>> _ = pathlib.Path("ties.csv").write_text("from;to;weight\\na;b;2\\nb;c;0\\nc;a;1\\n")
        >>> edges = read_edges("ties.csv")
        >>> edges.names, edges.pairs.tolist()
        (['a', 'b', 'c'], [[0, 1], [2, 0]])
    """
    path = Path(path)
    if holds_arrays(path):
        raise ValueError(f"{path} holds arrays, not edges; write two nodes a line, such as a,b")
    if (source is None) != (target is None):
        raise ValueError("--source and --target name the two ends of an edge; give both")
    if format_of(path) not in GRAPH_FORMATS:
        ends = () if source is None else (str(source), str(target))
        return _from_sheet(path, EdgeFlags(header, ends, weight, frozenset(keep)), delimiter, note)
    given = {
        "header": header,
        "source": source,
        "delimiter": delimiter,
        "weight": None if weight == "none" else weight,
    }
    if flags := [name for name, value in given.items() if value is not None]:
        raise ValueError(f"--{flags[0]} does not apply to {path}, which has no columns")
    edges = (
        _from_matrix(path, note)
        if format_of(path) == ".mtx"
        else _from_network(path, weight is None, note)
    )
    if not len(edges.pairs):
        raise no_edges(path)
    return edges
