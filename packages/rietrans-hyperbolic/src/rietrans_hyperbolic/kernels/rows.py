"""The hyperbolic operations on rows, each as one formula. `root` is √κ."""

from typing import Any

import torch
from torch import Tensor

from rietrans.extend import Moves, dot, formula, keep
from rietrans.kernels.numerics import at_least, horner, saturate, shorten_huge
from rietrans.kernels.vectors import soft_clip
from rietrans_hyperbolic.kernels.ratios import asinh_ratio, radius, rise_ratio, sinh_ratio
from rietrans_hyperbolic.kernels.reference import (
    TANH_SERIES,
    ball_margin,
    hyperboloid_time,
)

REACH = 160.0
"""How far out, at curvature −1, points are added and averaged. Longer coordinates are cut."""

BEND = 4.0
"""Attention keeps its points this near the origin, where float32 chords are right to 1e-3."""


@formula("hyperbolic_square_norm", "n")
def square_norm(x: Tensor) -> Tensor:
    return dot(x, x)


# Beyond `limit`, exp0 gives the point at that distance, and the radial derivative there.


@formula("hyperbolic_ball_exp0", "n")
def ball_exp0(c: Tensor, root: float, limit: float, rate: float) -> Tensor:
    """c tanh(rate · r) / r, with r = √κ‖c‖."""
    c = keep(shorten_huge(c))
    q = root**2 * dot(c, c)
    near = rate * horner(TANH_SERIES, rate**2 * q.clamp_max(1e-4))
    r = at_least(q, 1e-4).sqrt()
    return c * torch.where(q < 1e-4, near, (rate * saturate(r, None, limit)).tanh() / r)


@formula("hyperbolic_hyperboloid_exp0", "n")
def hyperboloid_exp0(c: Tensor, root: float, limit: float) -> Tensor:
    c = keep(shorten_huge(c))
    q = root**2 * dot(c, c)
    r = radius(q)
    held = torch.where(r < limit, q, saturate(r, None, limit).square())
    scale = sinh_ratio(held) * torch.where(r < limit, 1, saturate(r, None, limit) / r)
    return torch.cat([(1 + held * rise_ratio(held)) / root, c * scale], -1)


# A ball's point was stored to the precision `eps`. With s for a stretch, sinh d = s √κ‖x‖.


def _inside(x: Tensor, root: float, _: float) -> Any:
    return [x / root]


@formula("hyperbolic_klein_log0", "n", example=_inside)
def klein_log0(x: Tensor, root: float, eps: float) -> Tensor:
    square = root**2 * dot(x, x)
    stretch = ball_margin(square, eps).rsqrt()
    return x * (stretch * asinh_ratio(square * stretch.square()))


@formula("hyperbolic_poincare_log0", "n", example=_inside)
def poincare_log0(x: Tensor, root: float, eps: float) -> Tensor:
    square = root**2 * dot(x, x)
    stretch = 2 / ball_margin(square, eps)
    return x * (stretch * asinh_ratio(square * stretch.square()))


def _on_the_sheet(x: Tensor, root: float) -> Any:
    return [torch.cat([(2 - x[..., :1] ** 2).sqrt(), x[..., 1:]], -1) / root]


@formula("hyperbolic_hyperboloid_log0", "n+1", example=_on_the_sheet)
def hyperboloid_log0(x: Tensor, root: float) -> Tensor:
    square = root**2 * dot(x[..., 1:], x[..., 1:])
    invalid = 0 * hyperboloid_time(x[..., :1], square, root).detach()
    return x[..., 1:] * (asinh_ratio(square) * (1 + invalid))


# The rest takes points as their coordinates.


def _to_unit(c: Tensor, root: float) -> Tensor:
    """The factor that takes `c` to curvature −1 and within `REACH`."""
    return root * (dot(c, c).detach() * (root / REACH) ** 2).clamp_min(1).rsqrt()


def _lifted(c: Tensor) -> Tensor:
    q = dot(c, c)
    return torch.cat([1 + q * rise_ratio(q), c * sinh_ratio(q)], -1)


@formula("hyperbolic_lift", "n")
def lift(c: Tensor, root: float) -> Tensor:
    """The hyperboloid's vector."""
    return _lifted(c * _to_unit(c, root)) * (1 / root)


@formula("hyperbolic_bent_lift", "n")
def bent_lift(c: Tensor, root: float) -> Tensor:
    """`lift` of coordinates that are bent to `BEND`."""
    return _lifted(root * soft_clip(c, BEND / root)) * (1 / root)


@formula("hyperbolic_lower", "n+1")
def lower(a: Tensor, root: float) -> Tensor:
    """The coordinates of an average of lifts."""
    time, square = root * a[..., :1], root**2 * dot(a[..., 1:], a[..., 1:])
    shrink = at_least(time * time - square, 1).rsqrt()
    return a[..., 1:] * (shrink * asinh_ratio(square * shrink.square()))


def _add(p: Tensor, c: Tensor, root: float) -> Tensor:
    """p ⊕ c, whose lift has the space part a·p + b·w.

    Where r = ‖p‖ and s = ‖c‖ are both long, the textbook's terms cancel. There w = c + p s/r, which
    is short for a step towards the origin. Elsewhere w = c + p.
    """
    on_p, on_c, pp, cc = _to_unit(p, root), _to_unit(c, root), dot(p, p), dot(c, c)
    # No round threshold, which inputs would meet: a GPU's threads may round a sum differently.
    far = (root**2 * pp > 0.8781) & (root**2 * cc > 0.8781)
    mix = torch.where(far, (torch.where(far, cc, 1) / torch.where(far, pp, 1)).sqrt(), on_p / on_c)
    w = keep(c + mix * p)
    # Far out, the mere rounding of s/r would pass for a wide turn.
    straight, zero = far & (dot(w, w) < 1e-30 * cc), keep(w - w.detach())
    pw, ww = dot(p, w) * on_p * on_c, torch.where(straight, dot(zero, zero), dot(w, w)) * on_c**2
    w = w * ~straight + zero * straight

    pp, cc = pp * on_p.square(), cc * on_c.square()
    r, s, b = radius(pp), radius(cc), sinh_ratio(cc)
    pw = torch.where(far, 0.5 * r * ww * s.reciprocal(), pw)
    apart = 0.5 * (r.exp() * (1 / s.exp()) - s.exp() * (1 / r.exp())) * r.reciprocal()
    near = sinh_ratio(pp) * (1 + cc * rise_ratio(cc)) - (1 + pp * rise_ratio(pp)) * b
    a = torch.where(far, apart, near) + rise_ratio(pp) * b * pw
    ratio = asinh_ratio(a * (a * pp + 2 * b * pw) + b * b * ww) * (1 / root)
    return p * (ratio * a * on_p) + w * (ratio * b * on_c)


MOVES = Moves(
    "hyperbolic", "n, n", shift=_add, offset=lambda p, x, root: _add(-p, x, root), embed=lift
)
FORMULAS = (
    *(square_norm, ball_exp0, hyperboloid_exp0, klein_log0, poincare_log0, hyperboloid_log0),
    *(lift, bent_lift, lower, *MOVES.formulas),
)
