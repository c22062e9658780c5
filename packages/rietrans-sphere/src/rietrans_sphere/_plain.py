"""The unit sphere from the required members alone. This file is a complete geometry."""

import math
import numbers

import torch
from torch import Tensor

import rietrans
from rietrans.extend import dot, fading


def valid(x: Tensor) -> Tensor:
    """`x`, with NaN for a point whose length is clearly not 1."""
    return x * torch.where((dot(x, x) - 1).abs() <= 2e-2, 1.0, torch.nan).to(x.dtype)


class PlainSphere(rietrans.Manifold):
    """The sphere Sⁿ. A point is a unit vector [n + 1], and the origin is the first axis."""

    radius = math.pi

    def __init__(self, n: int) -> None:
        super().__init__()
        if not isinstance(n, numbers.Integral) or n < 1:
            raise ValueError(f"n must be a whole number of at least 1, got {n!r}")
        self.dim, self.point_shape = int(n), (int(n) + 1,)

    def origin(
        self, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
    ) -> Tensor:
        return torch.eye(1, self.dim + 1, dtype=dtype, device=device)[0]

    def to_coords(self, v: Tensor) -> Tensor:
        return v[..., 1:]

    def from_coords(self, c: Tensor) -> Tensor:
        return torch.nn.functional.pad(c, (1, 0))

    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        v = v * (1e6 / v.detach().abs().amax(-1, keepdim=True).clamp_min(1e6))  # no overflow
        square = dot(v, v)
        # Training starts at zero, where a square root has an infinite gradient: use series there.
        small = square < 1e-6
        angle = torch.where(small, 1, square).sqrt()
        cos = torch.where(small, 1 - square / 2, angle.cos())
        sinc = torch.where(small, 1 - square / 6, angle.sin() / angle)
        return self.project(cos * valid(p) + sinc * v)

    def log(self, p: Tensor, x: Tensor) -> Tensor:
        p, x = valid(p), valid(x)
        cos = dot(p, x)
        side = torch.where(cos < 0, x + p, x - p)  # from the nearer pole, so that nothing cancels
        side = side - dot(p, side) / dot(p, p) * p
        # Every direction leads to the antipode; take the axis that is farthest from p.
        axis = torch.zeros_like(p).scatter(-1, p.abs().argmin(-1, keepdim=True), 1e-9)
        side = side + ((cos < 0) & (dot(side, side) < 1e-20)) * (axis - dot(p, axis) * p)
        square = dot(side, side)
        near = (square < 1e-6) & (cos > 0)
        sin = torch.where(near, 1, square).sqrt()
        return torch.where(near, 1 + square / 6, torch.atan2(sin, cos) / sin) * side

    def inner(self, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
        p = valid(p)  # it brings in its batch axes and its NaN; a compiler would drop 0 * p
        return dot(v + (p - p), w).squeeze(-1)

    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        middle = self.geodesic(p, q, 0.5)  # unlike p + q, it exists between antipodes
        return v - 2 * dot(middle, v) * middle

    def project(self, x: Tensor) -> Tensor:
        size = x.detach().abs().amax(-1, keepdim=True)
        x = torch.where(size == 0, 1, x / torch.where(size == 0, 1, size))  # zero has no nearest
        return x / dot(x, x).sqrt()

    def fade_step(self, c: Tensor) -> Tensor:
        """Optional: without it, the layers' outputs would jump at an antipode."""
        share = (dot(c, c) / self.radius**2).clamp_min(0.25).sqrt()
        return c * fading((share * (math.pi / 2)).cos() ** 2)
