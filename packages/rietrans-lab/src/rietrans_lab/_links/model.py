"""A trained embedding of a graph."""

import functools
import unicodedata
from collections.abc import Iterable, Sequence

import pandas as pd
import torch

from rietrans import Manifold
from rietrans_lab._data.samples import Array
from rietrans_lab.training._link_prediction import PAIRS_AT_ONCE, edge_logits


class LinkModel:
    """A point for each node of a graph. `rietrans_lab.load` gives one for a run on an edge list.

    The arguments are kept as attributes.

    Args:
        manifold: Where the points lie.
        nodes: The nodes' names.
        coordinates: [nodes, manifold.dim]; the points are their `manifold.exp0`.

    Shape:
        `transform` takes N nodes to [N, manifold.dim], and `predict_proba` N pairs to [N].

    Examples:
        >>> import numpy as np
        >>> from rietrans_lab import LinkModel
        >>> coordinates = np.array([[0.0, 0], [1, 0], [0, 3]])
        >>> model = LinkModel(rietrans.manifold("poincare", 2), ["a", "b", "c"], coordinates)
        >>> model.predict_proba([("a", "b"), ("a", "c")]).round(2)
        array([0.73, 0.  ])
    """

    manifold: Manifold
    nodes: list[str]
    coordinates: Array

    def __init__(self, manifold: Manifold, nodes: list[str], coordinates: Array) -> None:
        self.manifold, self.nodes, self.coordinates = manifold, nodes, coordinates

    def transform(self, nodes: Iterable[object]) -> Array:
        """The coordinates of the named nodes, [len(nodes), manifold.dim]."""
        if isinstance(nodes, str):  # its letters might be nodes too
            raise ValueError(f"transform takes a list of nodes, such as [{nodes!r}]")
        if isinstance(nodes, pd.DataFrame):  # and so might its headings
            raise ValueError("transform takes a list of nodes; pass one column of the table")
        names = [unicodedata.normalize("NFC", str(node)) for node in nodes]
        if unknown := [name for name in names if name not in self._places]:
            raise ValueError(f"the node {unknown[0]!r} is not in the graph that the model embeds")
        return self.coordinates[[self._places[name] for name in names]]

    def predict_proba(self, pairs: Iterable[Sequence[object]]) -> Array:
        """The probability of an edge between the two nodes of each pair, [len(pairs)].

        It is that of a sample with as many edges as non-edges, so use it to rank pairs.
        """
        listed = list(pairs.itertuples(index=False) if isinstance(pairs, pd.DataFrame) else pairs)
        for index, pair in enumerate(listed):
            if isinstance(pair, str) or len(pair) != 2:
                raise ValueError(f"pairs[{index}] is {pair!r}, not two nodes such as ('a', 'b')")
        ends = (torch.tensor(self.transform(pair[end] for pair in listed)) for end in (0, 1))
        logits = [
            edge_logits(self.manifold, *(self.manifold.exp0(c.double()) for c in both))
            for both in zip(*(end.split(PAIRS_AT_ONCE) for end in ends), strict=True)
        ]
        return torch.cat(logits).sigmoid().numpy()

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.nodes)}

    def __repr__(self) -> str:
        return f"LinkModel({self.manifold}, {len(self.nodes):,} nodes)"
