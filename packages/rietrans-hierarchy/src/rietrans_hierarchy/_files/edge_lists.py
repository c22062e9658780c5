"""Reads an edge list with lab's reader, and tells which end is the parent."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from rietrans_hierarchy._files.listing import Listing, Note
from rietrans_hierarchy._graph import Array
from rietrans_lab.edges import EdgeList, read_edges
from rietrans_lab.internal import check_spelling

_KIND = r"[ _-]?(class|categor|type|concept)"
_UPPER = re.compile(rf"parent|ancestor|hypernym|broader|manager|super{_KIND}", re.IGNORECASE)
_LOWER = re.compile(rf"child|descendant|hyponym|narrower|sub{_KIND}", re.IGNORECASE)


def read_edge_list(path: Path, note: Note, parent: str | None, **options: Any) -> Listing:
    def is_parent(heading: str) -> bool:
        return bool(_UPPER.search(heading)) or heading.casefold() == (parent or "").casefold()

    edges = read_edges(path, note=note, may_be_empty=is_parent, **options)
    check_spelling(edges)
    end = _as_told(edges, parent) if parent else _by_headings(edges)
    if end is None:
        end = _by_shape(edges, note)
    last, name = edges.pairs[-1, 0], edges.names[edges.pairs[-1, 0]]
    if edges.pairs[-1, 1] == last and last not in edges.pairs[:-1] and name not in options["keep"]:
        raise ValueError(
            f"{edges.place(last)}: {name!r} has no parent and no child, and may be a total or cut "
            f"short; complete or delete the line, or if it is a node, say --keep {name!r}"
        )
    pairs = edges.pairs[:, [1 - end, end]].tolist()
    return Listing([(edges.names[child], edges.names[above]) for child, above in pairs])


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


def _by_headings(edges: EdgeList) -> int | None:
    heights = [bool(_UPPER.search(h)) - bool(_LOWER.search(h)) for h in edges.headings or "  "]
    return None if heights[0] == heights[1] else int(heights[1] > heights[0])


def _by_shape(edges: EdgeList, note: Note) -> int:
    """The way round in which it is a forest or has one root, if the other way is neither."""
    pairs = np.unique(edges.pairs[edges.pairs[:, 0] != edges.pairs[:, 1]], axis=0)
    if not len(pairs):
        return 1  # either way it is refused
    fits = [_narrows_upwards(pairs[:, 1 - end], pairs[:, end]) for end in (0, 1)]
    first, second = (edges.names[node] for node in pairs[0])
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
