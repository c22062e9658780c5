"""How well distances give back a hierarchy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from rietrans import Manifold
from rietrans.kernels.checks import as_count
from rietrans_hierarchy._graph import Array, Edges, Hierarchy, hierarchy_of
from rietrans_hierarchy._kernels.counting import count_nearer

_PAIRS, _FEWEST = 400_000_000, 1000  # by default: a few seconds' worth of distances
_BLOCK = 1024
_TIE = 1e-12  # `dist` and `cdist` may round differently

Scores = dict[str, float]


def score_hierarchy(
    edges: Edges, points: Tensor, manifold: Manifold, *, sample: int | None = None
) -> Scores:
    """How well any points, on any geometry, give back a hierarchy.

    Each node that has a parent ranks all other nodes by distance. `map` is the mean average
    precision of its ancestors, and `mean_rank` is 1 plus the number of wrong nodes that are at
    least as near as an ancestor, averaged over the pairs. For `direct_map` and `direct_mean_rank`
    only parents are right. `scored_nodes` says how many nodes ranked the others.

    Args:
        edges: Pairs (child, parent), as for `embed_hierarchy`.
        points: One for each node, in the order of the sorted names.
        manifold: Where they lie.
        sample: How many nodes, drawn in a fixed way, rank the others. By default all of up to
            20,000 do, and 4e8 / nodes of more, but at least 1,000.

    Examples:
        >>> from rietrans_hierarchy import score_hierarchy
        >>> line = torch.tensor([[0.0], [2.0], [3.0]])  # where 1 and 2 are nearest to each other
        >>> score_hierarchy([(1, 0), (2, 0)], line, rietrans.manifold("euclidean", 1))["map"]
        0.5
    """
    hierarchy = hierarchy_of(edges)
    shape = [len(hierarchy.names), *manifold.point_shape]
    if list((points := torch.as_tensor(points).detach().cpu()).shape) != shape:
        raise ValueError(f"points must have the shape {shape}, got {list(points.shape)}")
    manifold.check(points)
    sample = None if sample is None else as_count("sample", sample)
    return score(hierarchy, points[hierarchy.places].double(), manifold, sample)


@torch.no_grad()
def score(
    hierarchy: Hierarchy,
    points: Tensor,
    m: Manifold,
    sample: int | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Scores:
    """Of points in the order of the hierarchy's numbers."""
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(hierarchy.depths))
    nodes = nodes[: sample or max(_FEWEST, _PAIRS // len(points))]
    blocks, scores = [], {}
    for first in range(0, len(nodes), _BLOCK):
        progress(first, len(nodes))
        blocks.append(_rank(hierarchy, points, m, nodes[first : first + _BLOCK]))
    for prefix, parts in zip(("", "direct_"), zip(*blocks, strict=True), strict=True):
        precisions, ranks = map(np.concatenate, zip(*parts, strict=True))
        scores[f"{prefix}map"], scores[f"{prefix}mean_rank"] = precisions.mean(), ranks.mean()
    return {key: float(value) for key, value in scores.items()} | {"scored_nodes": len(nodes)}


class _Tally(NamedTuple):
    """For each right pair, by rows and then by distance: the wrong nodes since the one before."""

    starts: Array
    limits: Array
    counts: Array

    @staticmethod
    def of(right: csr_array, queries: Tensor, points: Tensor, m: Manifold) -> "_Tally":
        rows = np.repeat(np.arange(len(queries)), np.diff(right.indptr))
        cuts = range(_BLOCK, len(rows), _BLOCK)
        pairs = zip(np.split(rows, cuts), np.split(right.indices, cuts), strict=True)
        distances = torch.cat([m.dist(queries[i], points[j]) for i, j in pairs]).numpy()
        limits = distances[np.lexsort((distances, rows))] * (1 + _TIE)
        return _Tally(right.indptr.astype(np.int64), limits, np.zeros(len(rows), np.int64))

    def precisions_and_ranks(self) -> tuple[Array, Array]:
        firsts, sizes, total = self.starts[:-1], np.diff(self.starts), self.counts.cumsum()
        wrong = total - np.repeat((total - self.counts)[firsts], sizes)
        right = np.arange(len(wrong)) + 1 - np.repeat(firsts, sizes)
        return np.add.reduceat(right / (right + wrong), firsts) / sizes, 1 + wrong


def _rank(
    hierarchy: Hierarchy, points: Tensor, m: Manifold, nodes: Array
) -> list[tuple[Array, Array]]:
    """For the ancestors and for the parents: each node's average precision, each pair's rank."""
    queries, ancestors, parents = (
        points[nodes],
        hierarchy.ancestors[nodes],
        hierarchy.parents[nodes],
    )
    tallies = [_Tally.of(right, queries, points, m) for right in (ancestors, parents)]
    columns = ancestors.tocsc(), parents.tocsc()
    for first in range(0, len(points), _BLOCK):
        distances = m.cdist(queries, points[first : first + _BLOCK]).numpy()
        own = np.flatnonzero(nodes // _BLOCK == first // _BLOCK)
        distances[own, nodes[own] - first] = np.inf
        for tally, right in zip(tallies[::-1], columns[::-1], strict=True):  # parents are ancestors
            distances[right[:, first : first + _BLOCK].nonzero()] = np.inf
            count_nearer(distances, *tally)
    return [tally.precisions_and_ranks() for tally in tallies]
