"""From edges to points: packing, training where that gains, and the scores."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

import rietrans
from rietrans.kernels.checks import as_count
from rietrans_hierarchy._embedding import HierarchyEmbedding
from rietrans_hierarchy._graph import Array, Edges, hierarchy_of
from rietrans_hierarchy._packing import pack
from rietrans_hierarchy._scores import score
from rietrans_hierarchy._training import train
from rietrans_hyperbolic import Hyperboloid

MOST_DIM, _MOST_NUMBERS = 1024, 1 << 28


def embed_hierarchy(
    edges: Edges,
    dim: int = 10,
    seed: int = 0,
    *,
    progress: Callable[[str, int, int], object] = lambda stage, done, total: None,
) -> HierarchyEmbedding:
    """Points of the hyperboloid, such that the nearest to each node are its ancestors.

    On a tree or forest that holds without exception, from two dimensions on. Where nodes have
    several parents it holds nearly, and better in five or ten. A cycle raises `ValueError`, as
    does a hierarchy too deep for float64.

    Args:
        edges: Pairs (child, parent) of names, which are strings or whole numbers. Their order,
            repeats and pairs that others imply change nothing. A node paired with itself is only
            named, so it may stand alone. Headings such as `parent` pick a data frame's columns.
        dim: The dimension, from 2 to 1,024.
        seed: On one kind of CPU, the same seed gives the same bits.
        progress: Is told of each stage's name, and of how many of its steps are done.

    Examples:
        >>> from rietrans_hierarchy import embed_hierarchy
        >>> found = embed_hierarchy([("dog", "mammal"), ("cat", "mammal")], dim=2)
        >>> indices = found.manifold.topk(found.points[0], found.points, 2)[1]
        >>> [found.names[i] for i in indices], found.scores["map"]
        (['cat', 'mammal'], 1.0)
    """
    dim, seed = as_count("dim", dim, 2), as_count("seed", seed, 0)
    hierarchy, random = hierarchy_of(edges), np.random.default_rng(seed)
    if dim > (most := min(MOST_DIM, _MOST_NUMBERS // len(hierarchy.names))):
        raise ValueError(f"dim can be at most {most:,} for these nodes, got {dim:,}")
    m = Hyperboloid(dim)

    progress("packing", 0, 1)
    centres, radii = pack(hierarchy, dim - 1, random)
    rows = np.column_stack([radii**2, centres])
    points = _on_hyperboloid(rows)
    scores = score(hierarchy, points, m, progress=functools.partial(progress, "scoring"))

    if scores["map"] < 1 and dim > 2:  # on a line, branches can't pass each other
        rows = train(
            hierarchy, rows, scores["map"], random, functools.partial(progress, "training")
        )
        moved = _on_hyperboloid(rows)
        again = score(hierarchy, moved, m, progress=functools.partial(progress, "scoring again"))
        if again["map"] > scores["map"]:
            points, scores = moved, again

    progress(stage := "comparing with Euclidean space", 0, 1)
    flat = torch.from_numpy(pack(hierarchy, dim, random)[0]), rietrans.manifold("euclidean", dim)
    baseline = score(hierarchy, *flat, progress=functools.partial(progress, stage))
    scores |= {f"euclidean_{key}": baseline[key] for key in ("map", "mean_rank")}

    numbers, pairs = hierarchy.places.argsort(), np.column_stack(hierarchy.parents.nonzero())
    return HierarchyEmbedding(
        hierarchy.names,
        points[numbers],
        m,
        torch.from_numpy(hierarchy.places[pairs]),
        torch.from_numpy(hierarchy.depths[numbers]),
        scores,
    )


def _on_hyperboloid(rows: Array) -> Tensor:
    """From rows (h, x). The origin is put above their middle, where they spread all around it."""
    rows = rows - np.append(0, rows[:, 1:].mean(0))
    rows /= np.sqrt((rows[:, 1:] ** 2).sum(1).mean())
    h, square = rows[:, :1], (rows**2).sum(1, keepdims=True)
    return torch.from_numpy(np.hstack([(square + 1) / 2, rows[:, 1:], (square - 1) / 2]) / h)
