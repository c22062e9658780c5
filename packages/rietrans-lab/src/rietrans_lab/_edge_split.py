"""Splits a graph's edges, and samples pairs of nodes that are not edges."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

_FEWEST_EDGES = 20  # so that 5% is at least one
_NEAR = 0.8


class Pairs(NamedTuple):
    """Edges and as many non-edges, each [count, 2]."""

    edges: Tensor
    non_edges: Tensor


def _checked(edges: Tensor, nodes: int) -> Tensor:
    edges = torch.as_tensor(edges)
    if edges.shape[1:] != (2,) or edges.is_floating_point():
        raise ValueError(
            f"edges must be integers of shape [E, 2], got {edges.dtype} of shape "
            f"{list(edges.shape)}; transpose an edge_index"
        )
    edges = edges.long()
    if len(outside := edges[(edges < 0) | (edges >= nodes)]):
        raise ValueError(f"an edge names node {int(outside[0])}, but they are 0 to {nodes - 1}")
    return edges


def _keys(pairs: Tensor, nodes: int) -> Tensor:
    """One number for each pair, the same in both directions."""
    return pairs.amin(1) * nodes + pairs.amax(1)


def distinct(pairs: Tensor, nodes: int) -> Tensor:
    """Each edge once, with the smaller node first, sorted, and without loops."""
    keys = _keys(pairs[pairs[:, 0] != pairs[:, 1]], nodes).unique()
    return torch.stack([keys // nodes, keys % nodes], 1)


class EdgeSplit:
    """A graph's edges in three parts, and non-edges to score the last two against.

    The held-out pairs, edges and non-edges alike, are never drawn as training negatives.

    With `reconstruct`, the aim is to keep a known graph: no non-edge is held out, and most drawn
    pairs are two training edges apart, like siblings, since random ones are too easy.
    """

    training: Tensor
    validation: Pairs
    testing: Pairs

    def __init__(
        self,
        training: Tensor,
        validation: Tensor,
        testing: Tensor,
        nodes: int,
        seed: int,
        *,
        reconstruct: bool = False,
    ) -> None:
        parts = [_checked(edges, nodes) for edges in (training, validation, testing)]
        self.training, self._nodes, self._reconstruct = parts[0], nodes, reconstruct
        if not len(self.training):
            raise ValueError("there are no edges to train on")
        keys = torch.cat([_keys(edges, nodes).unique() for edges in parts])
        self._taken, counts = keys.unique(return_counts=True)
        if not reconstruct and len(shared := self._taken[counts > 1]):
            raise ValueError(
                f"the edge {divmod(int(shared[0]), nodes)} is in two parts, perhaps in opposite "
                "directions, so it is not held out; split_edges keeps them apart"
            )
        if 2 * len(self._taken) > nodes * (nodes - 1) // 2:
            raise ValueError(
                "more than half of all pairs of nodes are edges, which leaves too few non-edges to "
                "compare them with; keep only the strongest edges"
            )
        generator = torch.Generator().manual_seed(seed)
        self.validation, self.testing = (self._hold_out(edges, generator) for edges in parts[1:])

    def _hold_out(self, edges: Tensor, generator: torch.Generator) -> Pairs:
        non_edges = self.negatives(len(edges), generator)
        if not self._reconstruct:
            self._taken = torch.cat([self._taken, _keys(non_edges, self._nodes)]).sort().values
        return Pairs(edges, non_edges)

    @functools.cached_property
    def _arcs(self) -> tuple[Tensor, Tensor]:
        """The training edges in both directions, by their first node; and where each node's are."""
        arcs = torch.cat([self.training, self.training.flip(1)])
        arcs = arcs[arcs[:, 0].argsort(stable=True)]
        return arcs, torch.searchsorted(arcs[:, 0].contiguous(), torch.arange(self._nodes + 1))

    def _candidates(self, count: int, generator: torch.Generator | None) -> Tensor:
        pairs = torch.randint(self._nodes, (count, 2), generator=generator)
        if not self._reconstruct:
            return pairs
        arcs, starts = self._arcs
        middle, first = arcs[torch.randint(len(arcs), (count,), generator=generator)].T
        degrees = starts[middle + 1] - starts[middle]
        second = arcs[starts[middle] + pairs[:, 0] % degrees, 1]
        near = torch.rand(count, 1, generator=generator) < _NEAR
        return torch.where(near, torch.stack([first, second], 1), pairs)

    def negatives(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """Random pairs [count, 2] that are neither edges nor held out."""
        found = torch.empty(0, 2, dtype=torch.long)
        while len(found) < count:
            pairs = self._candidates(count + 16, generator).sort(1).values
            keys = _keys(pairs, self._nodes)
            nearest = torch.searchsorted(self._taken, keys).clamp_max(len(self._taken) - 1)
            free = (self._taken[nearest] != keys) & (pairs[:, 0] != pairs[:, 1])
            found = torch.cat([found, pairs[free]])
        return found[:count]


def shuffled(edges: Tensor, seed: int) -> Tensor:
    if len(edges) < _FEWEST_EDGES:
        raise ValueError(
            f"the graph has {len(edges)} distinct edges, too few to hold out a validation and "
            f"a test set; it needs at least {_FEWEST_EDGES}"
        )
    return edges[np.random.default_rng(seed).permutation(len(edges))]


def split_edges(edges: Tensor, nodes: int, seed: int = 0) -> EdgeSplit:
    """Of the edges [E, 2], 85% train, 5% validate and 10% test.

    Direction, repeats and loops are ignored.
    """
    edges = distinct(_checked(edges, nodes), nodes)
    counts = [len(edges) // 20, len(edges) // 10]
    *held_out, training = shuffled(edges, seed).split([*counts, len(edges) - sum(counts)])
    return EdgeSplit(training, held_out[0], held_out[1], nodes, seed)


def in_spanning_forest(edges: Tensor, nodes: int) -> Tensor:
    """Marks the earliest edges that connect all that the graph connects."""
    ranks = np.arange(1.0, len(edges) + 1)
    graph = scipy.sparse.csr_matrix((ranks, tuple(edges.T.numpy())), shape=(nodes, nodes))
    marked = torch.zeros(len(edges), dtype=torch.bool)
    marked[scipy.sparse.csgraph.minimum_spanning_tree(graph).data.astype(int) - 1] = True
    return marked
