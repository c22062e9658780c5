"""geoopt's stereographic model, for a curvature k of either sign that may be learned."""

import math
from typing import Any

import geoopt
import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans.kernels.checks import SLACK, check_finite, raise_where
from rietrans.kernels.numerics import (
    at_least,
    fading,
    saturate,
    shorten_huge,
    straight_through,
    to_widest,
)


def _dot(v: Tensor, w: Tensor) -> Tensor:
    return (v * w).sum(-1, keepdim=True)


def _tan_ratio(q: Tensor) -> Tensor:
    """tan √q / √q, which is tanh √−q / √−q for negative q."""
    root, small = at_least(q.abs(), 1e-4).sqrt(), q.clamp(-1e-4, 1e-4)
    series = 1 + small * (1 / 3 + small * (2 / 15 + small * 17 / 315))
    return torch.where(q.abs() < 1e-4, series, torch.where(q > 0, root.tan(), root.tanh()) / root)


def _arctan_ratio(q: Tensor) -> Tensor:
    """arctan √q / √q, which is artanh √−q / √−q for negative q."""
    root, small = at_least(q.abs(), 1e-4).sqrt(), q.clamp(-1e-4, 1e-4)
    series = 1 - small * (1 / 3 - small * (1 / 5 - small / 7))
    inside = root.clamp_max(1 - torch.finfo(q.dtype).eps)
    return torch.where(
        q.abs() < 1e-4, series, torch.where(q > 0, root.atan(), inside.atanh()) / root
    )


class Stereographic(Manifold):
    """Points [n] with the metric 2 / (1 + k‖x‖²).

    `learned_by` names the class in geoopt of a `model` that holds k as a parameter. `radius` and
    `unit` follow from the given k.
    """

    def __init__(self, n: int, k: float, learned_by: str | None = None) -> None:
        super().__init__()
        self.dim, self.point_shape, self._k = n, (n,), k
        self.model: Any = None
        if learned_by is not None:
            given = -k if learned_by.startswith("PoincareBall") else k
            self.model = getattr(geoopt, learned_by)(given, learnable=True)
        self.radius = math.pi / math.sqrt(k) if k > 0 else math.inf
        self.unit = 1 / math.sqrt(max(1.0, abs(k)))

    @property
    def curvature(self) -> float | Tensor:
        """The sectional curvature: a number, or a scalar tensor if it is learned."""
        return self._k if self.model is None else to_widest(self.model.k).sum()

    @property
    def point_model(self) -> object:
        return "stereographic", self._k, *map(id, self.parameters())

    def _margin(self, x: Tensor) -> Tensor:
        """1 + k‖x‖², and NaN outside the ball."""
        margin = 1 + self.curvature * _dot(x, x)
        least = torch.finfo(x.dtype).eps
        return saturate(margin, least, None) + torch.where(margin > -SLACK, 0.0, torch.nan)

    def _add(self, p: Tensor, x: Tensor) -> Tensor:
        """p ⊕ x, written in p + x so that it doesn't cancel where that is small."""
        k, both, margin = self.curvature, p + x, self._margin(p)
        square = _dot(both, both)
        below = (margin * self._margin(x) - k * square).clamp_min(torch.finfo(p.dtype).eps ** 2)
        return (margin * both - k * square * p) / below

    def _held(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        """Within the ball, or short of the point at infinity, as far as `dtype` can tell."""
        eps, square = torch.finfo(dtype).eps, (self.curvature * _dot(x, x)).detach()
        excess = (
            square / torch.where(square < 0, 32 * eps - 1, square.new_full((), 1 / eps))
        ).clamp_min(1)
        return straight_through(x, x * excess.rsqrt()).to(dtype)

    def origin(
        self, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
    ) -> Tensor:
        return torch.zeros(self.dim, dtype=dtype, device=device)

    def to_coords(self, v: Tensor) -> Tensor:
        return 2 * v

    def from_coords(self, c: Tensor) -> Tensor:
        return c / 2

    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        half = shorten_huge(to_widest(v)) / self._margin(to_widest(p))
        step = half * _tan_ratio(self.curvature * _dot(half, half))
        return self._held(self._add(to_widest(p), self._held(step, step.dtype)), p.dtype)

    def log(self, p: Tensor, x: Tensor) -> Tensor:
        step = self._add(-to_widest(p), to_widest(x))
        ratio = _arctan_ratio(self.curvature * _dot(step, step))
        return (self._margin(to_widest(p)) * ratio * step).to(p.dtype)

    def inner(self, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
        product = 4 * _dot(to_widest(v), to_widest(w)) / self._margin(to_widest(p)) ** 2
        return product.squeeze(-1).to(p.dtype)

    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        """The gyration gyr[q, −p], a rotation in the plane of p and q, and the change of scale."""
        k, a, b = self.curvature, to_widest(p), to_widest(q)

        def turn(w: Tensor) -> Tensor:
            return k * (b * _dot(a, w) - a * _dot(b, w))

        once, cos = turn(to_widest(v)), 1 + k * _dot(a, b)
        start, end = self._margin(a), self._margin(b)
        below = (start * end - k * _dot(a - b, a - b)).clamp_min(torch.finfo(a.dtype).eps ** 2)
        return (end / start * (v + 2 * (turn(once) + cos * once) / below)).to(p.dtype)

    def fade_step(self, c: Tensor) -> Tensor:
        share = at_least(_dot(c, c) * self.curvature / math.pi**2, 0.5).sqrt()
        return c * fading((share * (math.pi / 2)).cos() ** 2)

    def dtype_radius(self, dtype: torch.dtype) -> float | Tensor:
        k, far = self.curvature, -0.9 * math.log(8 * torch.finfo(dtype).eps)
        if isinstance(k, Tensor):
            return far * at_least(-k, 1e-12).rsqrt()
        return far / math.sqrt(-k) if k < 0 else math.inf

    def project(self, x: Tensor) -> Tensor:
        return self._held(shorten_huge(to_widest(x)), x.dtype)

    def check(self, x: Tensor) -> None:
        check_finite(self, x)
        outside = self.curvature * _dot(to_widest(x), to_widest(x)).squeeze(-1) <= -1
        raise_where(self, outside, "is outside the ball; map features with exp0()")
