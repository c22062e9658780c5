"""Reads an edge list with lab's reader, and tells which end is the parent."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rietrans_hierarchy._files.listing import Listing, Note
from rietrans_hierarchy._graph import Array
from rietrans_hierarchy._headings import child_and_parent
from rietrans_lab.edges import EdgeList, read_edges
from rietrans_lab.internal import MISSING, check_spelling, first_row

_NULLS = MISSING | {"\\N", "(null)", "None", "nil", "-", "-1"}
_WHOLE = re.compile(r"(-?\d{1,18})([.,]0+)?")


def read_edge_list(path: Path, note: Note, parent: str | None, **options: Any) -> Listing:
    keep, named = options["keep"], parent if parent and not parent.isdecimal() else None
    row = [options["source"], options["target"]]
    if guessed := not any(row) and options["header"] is not False and path.is_file():
        row = first_row(path, options["delimiter"])
    if headings := [row[column] for column in child_and_parent(row, named)]:
        options["source"], options["target"] = headings
    if upper := headings[1] if headings else parent:
        options["keep"] = {*keep, *_NULLS}
    edges = read_edges(path, note=note, may_be_empty=upper, **options)
    if guessed and not (options["header"] or named) and {*headings} & {*edges.names}:
        doubt = "may be a header or an edge; say --header or --no-header"
        raise ValueError(f"{path}: {', '.join(row)!r} {doubt}")

    if not upper and edges.headings and (ends := child_and_parent(edges.headings)):
        upper = edges.headings[ends[1]]
    if (_as_told(edges, upper) if upper else _by_shape(edges, note)) == 0:
        edges = replace(edges, pairs=edges.pairs[:, ::-1])
    edges = _with_roots(_spelled_alike(edges, note), keep, note)
    check_spelling(edges)
    last, name = edges.pairs[-1, 0], edges.names[edges.pairs[-1, 0]]
    if (edges.pairs[-1] == last).all() and last not in edges.pairs[:-1] and name not in keep:
        raise ValueError(
            f"{edges.place(last)}: {name!r} has no parent and no child, and may be a total or cut "
            f"short; complete or delete the line, or if it is a node, say --keep {name!r}"
        )
    return Listing([(edges.names[a], edges.names[b]) for a, b in edges.pairs.tolist()])


def _as_told(edges: EdgeList, parent: str) -> int:
    for names in (edges.headings or (), map(str, edges.columns)):
        if parent.casefold() in (keys := [name.casefold() for name in names]):
            return keys.index(parent.casefold())
    raise ValueError(
        f"--parent {parent} is neither end of the edges in {edges.path}; say "
        f"{_flag(edges, 0)} or {_flag(edges, 1)}, or pick other ends with --source and --target"
    )


def _flag(edges: EdgeList, end: int) -> str:
    named = edges.headings and edges.headings[0].casefold() != edges.headings[1].casefold()
    return f"--parent {(named and edges.headings and edges.headings[end]) or edges.columns[end]!r}"


def _by_shape(edges: EdgeList, note: Note) -> int:
    """The way round in which it is a forest or has one root, if the other way is neither."""
    proper = edges.pairs[edges.pairs[:, 0] != edges.pairs[:, 1]]
    if not len(pairs := np.unique(proper, axis=0)):
        return 1  # either way it is refused
    fits = [_narrows_upwards(pairs[:, 1 - end], pairs[:, end]) for end in (0, 1)]
    first, second = (edges.names[node] for node in proper[0])
    if fits[0] == fits[1]:
        raise ValueError(
            f"which column of {edges.path} is the parent? Say {_flag(edges, 0)} if {first!r} is "
            f"above {second!r}, or {_flag(edges, 1)} if it is below"
        )
    end = int(fits[1])
    note(
        f"{edges.path} is read as if with {_flag(edges, end)}, so {first!r} is "
        f"{('above', 'below')[end]} {second!r}; the other way round, it would widen upwards"
    )
    return end


def _narrows_upwards(children: Array, parents: Array) -> bool:
    return len(np.unique(children)) == len(children) or len(np.setdiff1d(parents, children)) == 1


def _tops(edges: EdgeList) -> list[int]:
    """The parents that have no row of their own."""
    return np.setdiff1d(edges.pairs[:, 1], edges.pairs[:, 0]).tolist()  # type: ignore[no-any-return]


def _spelled_alike(edges: EdgeList, note: Note) -> EdgeList:
    """A column of ids with a gap is often saved as numbers, so that 7 or 007 is 7.0 there."""
    whole = {i: int(found[1]) for i, n in enumerate(edges.names) if (found := _WHOLE.fullmatch(n))}
    children = {*edges.pairs[:, 0].tolist()} & whole.keys()
    nodes, counts = {whole[i]: i for i in children}, Counter(whole[i] for i in children)
    twins = np.arange(len(edges.names))
    for top in (top for top in _tops(edges) if whole.get(top) in nodes):
        twins[top] = nodes[whole[top]]
    own = edges.pairs[twins[edges.pairs[:, 1]] == edges.pairs[:, 0], 1]
    twins[own] = own  # as the code 250.0 lies below 250
    for top in (changed := np.flatnonzero(twins != np.arange(len(twins))).tolist()):
        if counts[whole[top]] > 1:
            doubt = "could stand for several nodes; spell each id in one way"
            raise ValueError(f"{edges.place(top)}: the parent {edges.names[top]!r} {doubt}")
    if changed:
        written, meant = (edges.names[node] for node in (changed[0], twins[changed[0]]))
        note(f"{edges.path}: parents such as {written!r} are read as {meant!r}")
    used, pairs = np.unique(twins[edges.pairs], return_inverse=True)
    return replace(edges, names=[edges.names[node] for node in used], pairs=pairs.reshape(-1, 2))


def _with_roots(edges: EdgeList, keep: Collection[str], note: Note) -> EdgeList:
    """A null marks the roots if every other parent has a row of its own."""
    tops, pairs = _tops(edges), edges.pairs.copy()
    for top in (top for top in tops if edges.names[top] in _NULLS.difference(keep)):
        way = f"if it is a node, say --keep {edges.names[top]!r}"
        if len(tops) > 1:
            doubt = "may stand for no parent; if so, leave such cells empty"
            raise ValueError(f"{edges.place(top)}: {edges.names[top]!r} {doubt}, or {way}")
        note(f"{edges.path}: {edges.names[top]!r} is read as no parent; {way}")
        pairs[:, 1] = np.where(pairs[:, 1] == top, *pairs.T)
    return replace(edges, pairs=pairs)
