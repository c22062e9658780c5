"""What attention in sequences and in graphs shares: the heads, in and out of their embedding."""

import math

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.manifold import Manifold
from rietrans.kernels.checks import as_probability
from rietrans.nn._base.layer import Device, OnManifold, as_manifold, new_parameter
from rietrans.nn._base.limits import points_within
from rietrans.nn._base.points import Points, hand_to
from rietrans.nn._dense.linear import Linear


class Attention(OnManifold):
    """Heads are the output channels of three `Linear` layers, and the input channels of a fourth.

    A score is −½ chord²(q, k) times the head's learned scale, and the result is the centroid of
    the values. Subclasses choose the pairs.
    """

    def __init__(
        self,
        source: Manifold,
        target: Manifold,
        heads: int,
        dropout: float,
        head_manifold: Manifold | None,
        device: Device,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.dropout = as_probability("dropout", dropout)
        if head_manifold is None:
            head_manifold = target.with_dim(-(-target.dim // heads))
        self.head_manifold = head = as_manifold("head_manifold", head_manifold)
        self.q_proj, self.k_proj, self.v_proj = (
            Linear(source, head, None, heads, device=device, dtype=dtype) for _ in range(3)
        )
        self.out_proj = Linear(head, target, heads, device=device, dtype=dtype)
        self.log_scale = new_parameter(self, (heads,), device, dtype)
        self._reset_scale()

    def reset_parameters(self) -> None:
        """Reset the four layers, and each head's scale to √(its dimension)."""
        for layer in (self.q_proj, self.k_proj, self.v_proj, self.out_proj):
            layer.reset_parameters()
        self._reset_scale()

    def _reset_scale(self) -> None:
        torch.nn.init.constant_(self.log_scale, math.log(self.head_manifold.dim) / 2)

    def _embedded(
        self, query: Points, key: Points, value: Points
    ) -> tuple[Arithmetic, list[Tensor]]:
        """The heads' arithmetic, and q, k and v in its embedding, each [..., heads, entries]."""
        head = self.head_manifold
        a = head.arithmetic(head, query.dtype)
        pairs = (self.q_proj, query), (self.k_proj, key), (self.v_proj, value)
        given = [hand_to(layer, x) for layer, x in pairs]
        coords = [x.coords() if isinstance(x, Points) else head.log0(x) for x in given]
        return a, [a.embed_coords(c) for c in coords]

    def _scale(self, like: Tensor) -> Tensor:
        return self.log_scale.to(like.dtype).exp()

    def _combined(self, a: Arithmetic, averages: Tensor) -> Points | Tensor:
        """The output, from each head's average of the values, [..., heads, entries]."""
        if a._unembeds:
            heads = Points.from_held(a, a.unembed(averages))
        else:
            limit = None if self.training and self.dropout > 0 else self.v_proj.max_norm
            heads = points_within(self.head_manifold, averages, limit)
        out: Points | Tensor = heads.through(self.out_proj)
        return out

    def _settings(self) -> str:
        return f"head_manifold={self.head_manifold}, dropout={self.dropout}"


def signed(a: Arithmetic, x: Tensor) -> Tensor:
    """Embedded vectors with each entry times its sign."""
    negative = [i for i, sign in enumerate(a.signs) if sign < 0]
    if not negative:
        return x
    signs = x.new_ones(x.shape[-1])
    for i in negative:  # a table from the host would break a CUDA graph
        signs[i].neg_()
    return x * signs
