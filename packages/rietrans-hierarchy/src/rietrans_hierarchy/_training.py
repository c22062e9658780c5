"""Moves packed points, so that the ancestors outside the spanning forest come first too."""

from collections.abc import Callable

import numpy as np

from rietrans.kernels.cpu import buffers
from rietrans.kernels.cpu.lanes import width
from rietrans_hierarchy._graph import Array, Hierarchy, branch_sizes
from rietrans_hierarchy._kernels.ranking import GUESSES, RIVALS, add_gradients, step

_EPOCHS, _SEARCHES = 400, 3  # the first few rounds only look for rivals
_RATE, _LIFT = 0.45, 0.4


def train(
    hierarchy: Hierarchy,
    start: Array,
    packed_map: float,
    random: np.random.Generator,
    progress: Callable[[int, int], object],
) -> Array:
    """From and to rows (h, x) of the upper half-space."""
    (n, dim), lanes, order = start.shape, width(np.float64), _depth_first(hierarchy)
    ancestors, parents = (a[order][:, order] for a in (hierarchy.ancestors, hierarchy.parents))
    neighbours = (parents + parents.T).tocsr()
    lists = (ancestors.indptr, ancestors.indices), (neighbours.indptr, neighbours.indices)
    z, gradients, speeds = all_three = buffers.empty(np.float64, 3, n, -(-dim // lanes))
    all_three[:] = 0
    rows, sums = z.reshape(n, -1)[:, :dim], (gradients, np.zeros((n, 3)))
    rows[:] = _blurred(start[order], packed_map, random)
    rivals = random.integers(n, size=(n, RIVALS), dtype=np.int32)
    most = np.diff(ancestors.indptr).max() + RIVALS + GUESSES + 2
    room = (np.empty(most, np.int32), np.empty(most), np.empty(most)), np.empty(n, np.int32)
    for epoch in range(-_SEARCHES, _EPOCHS):
        progress(max(epoch, 0), _EPOCHS)
        add_gradients(z, *lists, rivals, random.integers(2**64, dtype=np.uint64), sums, *room)
        left = (1 - epoch / _EPOCHS) ** 2 * (epoch >= 0)
        step(z, sums, speeds, _RATE * left, _LIFT * left)
    return rows[order.argsort()]  # type: ignore[no-any-return]


def _depth_first(hierarchy: Hierarchy) -> Array:
    """An order that keeps each branch together, and so in the cache."""
    parents, n = hierarchy.forest, len(hierarchy.names)
    sizes, firsts = np.append(branch_sizes(parents, hierarchy.depths), n), np.zeros(n + 1, int)
    # scipy's search would take time quadratic in a node's children.
    by_parent = parents.argsort(kind="stable")
    before = sizes[by_parent].cumsum() - sizes[by_parent]
    firsts[by_parent] = 1 + before - before[parents[by_parent].searchsorted(parents[by_parent])]
    for depth in range(hierarchy.depths[-1] + 1):
        level = np.flatnonzero(hierarchy.depths == depth)
        firsts[level] += firsts[parents[level]]
    return firsts[:n].argsort()


def _blurred(rows: Array, packed_map: float, random: np.random.Generator) -> Array:
    """Steps are as short as the gaps to near nodes, so what is far from a tree must start loose."""
    blur, x = 0.03 * (1 - packed_map) ** 2 * np.sqrt(rows[:, 0].max()), rows[:, 1:]
    noise = random.normal(scale=blur / np.sqrt(x.shape[1]), size=x.shape)
    return np.column_stack([rows[:, 0] + (0.3 * blur) ** 2, x + noise])
