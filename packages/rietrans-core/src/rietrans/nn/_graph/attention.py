"""Attention on a graph."""

import math

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans._torch.precision import full_precision
from rietrans.kernels.checks import as_count
from rietrans.nn._attention.heads import Attention, signed
from rietrans.nn._base.indices import as_edges
from rietrans.nn._base.layer import Device, as_manifold, expect_points_axis
from rietrans.nn._base.points import Points


class GraphAttention(Attention):
    """`MultiheadAttention` in which each node sees itself and its neighbours.

    A node counts once for itself, whether or not it has a loop. Time and memory are linear in the
    edges.

    Args:
        source: The input's manifold.
        target: The output's manifold, which may be of another geometry.
        heads: H, which need not divide the dimension.
        dropout: The probability of leaving a value out of an average.
        head_manifold: That of each head; by default `target.with_dim(⌈dim / H⌉)`.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        `x` [..., nodes, *point] to the same on `target`. `edge_index` [2, edges] has the senders in
        its first row and the receivers in its second, so an undirected edge is listed twice.

    Examples:
        >>> m = rietrans.manifold("poincare", 8)
        >>> edges = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> rietrans.nn.GraphAttention(m, m, heads=2)(m.random(3), edges).shape
        torch.Size([3, 8])
    """

    def __init__(
        self,
        source: Manifold,
        target: Manifold,
        heads: int = 1,
        *,
        dropout: float = 0.0,
        head_manifold: Manifold | None = None,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        target, heads = as_manifold("target", target), as_count("heads", heads)
        super().__init__(source, target, heads, dropout, head_manifold, device, dtype)
        self.source, self.target, self.heads = source, target, heads

    def _ends(self) -> tuple[Manifold, Manifold]:
        return self.source, self.target

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        expect_points_axis(self, "nodes", x, item)

    def forward_points(self, x: Tensor | Points, edge_index: Tensor) -> Tensor | Points:
        x = self.take_points(x, self.source)
        edges = as_edges(self, edge_index, x)
        own = torch.arange(x._batch[-1], device=edges.device)
        senders, receivers = torch.cat([edges, own.expand(2, -1)], 1)
        repeated = torch.cat([edges[0] == edges[1], torch.zeros_like(own, dtype=torch.bool)])
        with full_precision(x._tensor):
            a, (q, k, v) = self._embedded(x, x, x)
            chords = q.index_select(-3, receivers) - k.index_select(-3, senders)
            scores = (signed(a, chords) * chords).sum(-1) * (self._scale(q) / -2)
            scores = scores.masked_fill(repeated.unsqueeze(-1), -math.inf)
            weights = _softmax_by_receiver(scores, receivers, q[..., 0])
            weights = torch.nn.functional.dropout(weights, self.dropout, self.training)
            messages = weights.unsqueeze(-1) * v.index_select(-3, senders)
            return self._combined(a, torch.zeros_like(v).index_add(-3, receivers, messages))

    def extra_repr(self) -> str:
        return f"{self.source} -> {self.target}, heads={self.heads}, {self._settings()}"


def _softmax_by_receiver(scores: Tensor, receivers: Tensor, per_node: Tensor) -> Tensor:
    """`scores` is [..., edges, heads], and `per_node` has the shape [..., nodes, heads]."""
    index = receivers.unsqueeze(-1).expand_as(scores)
    top = torch.full_like(per_node, -math.inf).scatter_reduce(-2, index, scores.detach(), "amax")
    weights = (scores - top.index_select(-2, receivers)).exp()
    sums = torch.zeros_like(per_node).index_add(-2, receivers, weights)
    return weights / sums.index_select(-2, receivers)
