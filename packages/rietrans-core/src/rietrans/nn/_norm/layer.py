"""Layer normalisation."""

import math

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans._torch.internals import transformed
from rietrans._torch.precision import full_precision
from rietrans.kernels.checks import as_real
from rietrans.nn._base.layer import (
    Device,
    in_dtype_of,
    new_parameter,
    spread_of,
)
from rietrans.nn._base.limits import Limited, MaxNorm, points_within, shortened
from rietrans.nn._base.points import Points


class LayerNorm(Limited):
    """`torch.nn.LayerNorm` on each point's coordinates.

    Args:
        manifold: Where the points lie.
        eps: Is added to the variance of a point's coordinates.
        max_norm: As for `Linear`.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        [..., *point] to the same.

    Attributes:
        weight: [dim]. It starts so that points lie one `unit` from the origin, or a quarter of the
            `radius` if that is less.
        bias: [dim], which starts at zero.

    Examples:
        >>> m = rietrans.manifold("poincare", 16)
        >>> m.dist(m.origin(), rietrans.nn.LayerNorm(m)(m.random(2))).detach().round(decimals=3)
        tensor([1., 1.])
    """

    def __init__(
        self,
        manifold: Manifold,
        eps: float = 1e-5,
        *,
        max_norm: MaxNorm = "auto",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(manifold)
        self.eps = as_real("eps", eps)
        self._limit_output(max_norm, manifold)
        if eps < 0:
            raise ValueError(f"eps must be ≥ 0, got {eps}")
        self.weight = new_parameter(self, (manifold.dim,), device, dtype)
        self.bias = new_parameter(self, (manifold.dim,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Give all coordinates the same weight, and no bias."""
        m = self.manifold
        torch.nn.init.constant_(self.weight, spread_of(m) / math.sqrt(m.dim))
        torch.nn.init.zeros_(self.bias)

    def forward_points(self, x: Tensor | Points) -> Points:
        c = self.take_points(x, self.manifold).coords()
        weight, bias = in_dtype_of(self, self.weight, c), self.bias.to(c.dtype)
        with full_precision(c):
            if transformed():  # torch's own has wrong second derivatives in forward mode
                c = c - c.mean(-1, True)
                c = c * (c.square().mean(-1, True) + self.eps).rsqrt() * weight + bias
            else:
                c = torch.nn.functional.layer_norm(c, weight.shape, weight, bias, self.eps)
            c = shortened(self.manifold, c, self.max_norm)
        return points_within(self.manifold, c, self.max_norm)

    def extra_repr(self) -> str:
        return ", ".join([f"{self.manifold}, eps={self.eps}", *self._shown_limit()])
