"""Convolution on a graph."""

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans._torch.precision import full_precision
from rietrans.nn._base.indices import as_edges
from rietrans.nn._base.layer import Device, as_manifold, expect_points_axis
from rietrans.nn._base.limits import Fade, MaxNorm
from rietrans.nn._base.points import Points
from rietrans.nn._dense.linear import Dense


class GraphConv(Dense):
    """exp0(Σⱼ aᵢⱼ response(xⱼ)) over the neighbours j of each node i.

    As in the other convolutions, the responses within a receptive field add. The coefficients are
    those of Kipf and Welling's GCN, with the options of PyTorch Geometric's `GCNConv`.

    Args:
        source: The input's manifold.
        target: The output's manifold, which may be of another geometry.
        bias: Whether to learn γ. Without it the layer is linear in the tangent space at the origin.
        add_self_loops: Give each node that has no edge to itself one of weight 1. Unlike
            `GCNConv`, it does so also without `normalize`.
        normalize: Divide each edge's weight by √(dᵢ dⱼ), where d sums the weights into a node.
            Weights may be negative, and a negative sum counts by its size.
        max_norm: As for `Linear`, and so is `fade`.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        `x` [..., nodes, *point] to the same on `target`. `edge_index` [2, edges] has the senders in
        its first row and the receivers in its second, so an undirected edge is listed twice.
        `edge_weight` is [edges].

    Attributes:
        weight: [target.dim, 1, source.dim], as for `Linear`.
        bias: γ, [target.dim, 1].

    Examples:
        >>> m = rietrans.manifold("poincare", 4)
        >>> edges = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> rietrans.nn.GraphConv(m, m)(m.random(3), edges).shape
        torch.Size([3, 4])
    """

    target: Manifold
    in_channels = None

    def __init__(
        self,
        source: Manifold,
        target: Manifold,
        *,
        bias: bool = True,
        add_self_loops: bool = True,
        normalize: bool = True,
        max_norm: MaxNorm = "auto",
        fade: Fade = "auto",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(source, as_manifold("target", target), max_norm, fade)
        self.add_self_loops, self.normalize = add_self_loops, normalize
        self._create_parameters((target.dim, 1), bias, device, dtype)

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        expect_points_axis(self, "nodes", x, item)

    def forward_points(
        self, x: Tensor | Points, edge_index: Tensor, edge_weight: Tensor | None = None
    ) -> Points:
        x = self.take_points(x, self.source)
        edges = as_edges(self, edge_index, x)
        if edge_weight is not None and edge_weight.shape != edges.shape[1:]:
            raise ValueError(
                f"{self}: edge_weight must have shape [{edges.shape[1]}], one entry for each edge, "
                f"got {list(edge_weight.shape)}"
            )
        c = self._responses(x)
        weights = c.new_ones(edges.shape[1]) if edge_weight is None else edge_weight.to(c.dtype)
        with full_precision(c):
            return self._output(self._aggregate(c, edges[0], edges[1], weights))

    def _aggregate(self, c: Tensor, senders: Tensor, receivers: Tensor, weights: Tensor) -> Tensor:
        loops = weights.new_zeros(c.shape[-2])
        if self.add_self_loops:
            present = loops.index_add(0, receivers, (senders == receivers).to(loops.dtype))
            loops = (present == 0).to(loops.dtype)
        scale = torch.ones_like(loops)
        if self.normalize:
            degree = loops.index_add(0, receivers, weights).abs()
            scale = (degree != 0) * torch.where(degree == 0, 1, degree).rsqrt()
        c = c * scale.unsqueeze(-1)
        messages = c.index_select(-2, senders) * weights.unsqueeze(-1)
        return (c * loops.unsqueeze(-1)).index_add(-2, receivers, messages) * scale.unsqueeze(-1)

    def extra_repr(self) -> str:
        off = [f"{key}=False" for key in ("add_self_loops", "normalize") if not getattr(self, key)]
        return self._describe(f"{self.source} -> {self.target}", *off)
