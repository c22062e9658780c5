"""From pairs of names to a checked hierarchy, with its levels and each node's ancestors."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from rietrans_hierarchy._headings import child_and_parent
from rietrans_hierarchy._kernels.closure import close

Array = NDArray[Any]
Name = str | int
Edges = Iterable[tuple[Name, Name]] | Array

DEEPEST = 80
"""Not even a plain chain of this depth can be packed in float64."""
MOST_PAIRS = 1 << 28


class Hierarchy(NamedTuple):
    """Its nodes are numbered from the top, level by level. A matrix has [child, parent] set."""

    names: list[Name]
    """Sorted, so that nothing depends on the order of the edges."""
    places: Array
    """Each node's place among the names."""
    depths: Array
    """The length of each node's longest way to a root."""
    parents: csr_array
    """Without the edges that others imply."""
    ancestors: csr_array
    forest: Array
    """Each node's parent that has the most ancestors; for a root, the number of nodes."""


def branch_sizes(parents: Array, depths: Array) -> Array:
    """The number of nodes from each down, in a forest whose roots have the parent len(parents)."""
    sizes = np.ones(len(parents) + 1, int)
    for depth in range(depths.max(), 0, -1):
        level = np.flatnonzero(depths == depth)
        np.add.at(sizes, parents[level], sizes[level])
    return sizes[:-1]


def hierarchy_of(edges: Edges) -> Hierarchy:
    names, pairs = _numbered(edges)
    if not len(pairs := pairs[pairs[:, 0] != pairs[:, 1]]):
        raise ValueError("a hierarchy needs an edge between two different nodes, and has none")
    given = _matrix(pairs, len(names))
    _refuse_cycle(given, names)
    depths = _depths(given, names)
    places = depths.argsort(kind="stable")
    given = _matrix(places.argsort()[pairs], len(names))
    parents, ancestors = _closure(given)
    forest = _spanning_forest(parents, np.diff(ancestors.indptr))
    return Hierarchy(names, places, depths[places], parents, ancestors, forest)


def _spanning_forest(edges: csr_array, counts: Array) -> Array:
    children, parents = edges.nonzero()
    best_first = np.append(parents[np.lexsort((-counts[parents], children))], len(counts))
    return np.where(counts > 0, best_first[edges.indptr[:-1]], len(counts))


def _numbered(edges: Edges) -> tuple[list[Name], Array]:
    if hasattr(edges, "columns") and (columns := child_and_parent(list(edges.columns))):
        edges = np.asarray(edges, object)[:, columns]
    rows = np.asarray(edges).tolist() if hasattr(edges, "__array__") else edges
    ends: list[Name] = []
    for row in rows:
        pair = row.tolist() if hasattr(row, "tolist") else row
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(
                f"each edge must be a pair (child, parent), got {pair!r:.80}; pass a dict's "
                ".items(), and an edge_index as its transpose"
            )
        for end in pair:
            if type(name := end.item() if hasattr(end, "item") else end) not in (str, int):
                raise ValueError(
                    f"a node's name must be a str or an int, got {name!r:.80} in {pair!r:.160}; "
                    "a root needs no edge of its own"
                )
            ends.append(name)
    names = sorted(set(ends), key=lambda name: (isinstance(name, str), name))
    numbers = {name: number for number, name in enumerate(names)}
    return names, np.array([numbers[end] for end in ends], np.int32).reshape(-1, 2)


def _matrix(pairs: Array, n: int) -> csr_array:
    return csr_array((np.ones(len(pairs), bool), tuple(pairs.astype(np.int32).T)), (n, n))


def _refuse_cycle(given: csr_array, names: list[Name]) -> None:
    count, parts = csgraph.connected_components(given, connection="strong")
    if count == len(names):
        return
    start = (np.bincount(parts)[parts] > 1).argmax()
    reached, before = csgraph.breadth_first_order(given, start)
    way = [reached[np.isin(reached, given[:, [start]].nonzero()[0])][0]]
    while way[-1] != start:
        way.append(before[way[-1]])
    shown = [repr(names[node]) for node in [*way[::-1], start]]
    if len(shown) > 40:
        shown[20:-20] = [f"({len(shown) - 40:,} more)"]
    raise ValueError(
        f"the edges have a cycle, from child to parent: {' → '.join(shown)}; remove one of these"
    )


def _depths(given: csr_array, names: list[Name]) -> Array:
    children, waiting = given.T.tocsr(), np.diff(given.indptr)
    depths, level = np.zeros(len(names), int), np.flatnonzero(waiting == 0)
    for depth in range(DEEPEST):
        depths[level] = depth
        below, counts = np.unique(children[level].indices, return_counts=True)
        waiting[below] -= counts
        if not len(level := below[waiting[below] == 0]):
            return depths
    raise too_deep(names[level[0]], DEEPEST)


def too_deep(name: Name, depth: int) -> ValueError:
    return ValueError(
        f"the hierarchy is too deep for float64 to keep its nodes apart: {name!r} lies {depth} "
        "levels below a root; merge some levels, or embed its branches separately"
    )


def _closure(given: csr_array) -> tuple[csr_array, csr_array]:
    n = given.shape[0]
    spans, found = np.zeros(n + 1, np.int32), np.empty(4 * n, np.int32)
    direct, seen_by, done = np.empty(given.nnz, bool), np.full(n, -1, np.int32), 0
    while (done := close((given.indptr, given.indices), (spans, found), direct, seen_by, done)) < n:
        if spans[done] > MOST_PAIRS:
            raise ValueError(
                f"the hierarchy has more than the limit of {MOST_PAIRS:,} pairs of a node and an "
                "ancestor; embed a part of it"
            )
        found = np.resize(found, min(2 * len(found), MOST_PAIRS + n))
    parents = csr_array((direct, given.indices, given.indptr), (n, n))
    parents.eliminate_zeros()
    return parents, csr_array((np.ones(spans[n], bool), found[: spans[n]], spans), (n, n))
