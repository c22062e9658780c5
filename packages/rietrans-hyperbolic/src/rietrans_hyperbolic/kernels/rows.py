"""The hyperbolic operations on rows, each as one formula. `root` is √κ."""

import math
from typing import Any

import torch
from torch import Tensor

from rietrans.extend import dot, formula, keep, smooth
from rietrans.kernels.numerics import at_least, saturate, shorten_huge
from rietrans.kernels.vectors import soft_clip
from rietrans_hyperbolic.kernels.reference import (
    ASINH_SERIES,
    SERIES_BELOW,
    TANH_SERIES,
    ball_margin,
    horner,
    hyperboloid_time,
)

REACH = 160.0
"""How far out, at curvature −1, points are added and averaged. Longer coordinates are cut."""

BEND = 4.0
"""Attention keeps its points this near the origin, where float32 chords are right to 1e-3."""

# Functions of q = r² that are smooth at zero. ONNX Runtime has no sinh, cosh or asinh in float64.


def _radius(q: Tensor) -> Tensor:
    return at_least(q, 0.01).sqrt()


def _series(terms: list[float], q: Tensor) -> tuple[Tensor, Tensor]:
    """Its value and its slope."""
    return horner(terms, q), horner([k * term for k, term in enumerate(terms)][1:], q)


def _near_zero(q: Tensor, first: int, value: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
    """A value and its slope, with the series Σ qᵏ / (2k + first)! where they would cancel."""
    near = _series([1 / math.factorial(2 * k + first) for k in range(6)], q.clamp_max(0.01))
    return torch.where(q < 0.01, near[0], value), torch.where(q < 0.01, near[1], slope)


def _growth(q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """sinh r / r, cosh r and 1/q."""
    r = _radius(q)
    grown, over = r.exp(), r.reciprocal()
    return (grown - 1 / grown) * 0.5 * over, (grown + 1 / grown) * 0.5, over * over


@smooth
def _sinh_ratio(q: Tensor) -> tuple[Tensor, Tensor]:
    """sinh r / r."""
    ratio, cosh, over = _growth(q)
    return _near_zero(q, 1, ratio, (cosh - ratio) * 0.5 * over)


@smooth
def _rise_ratio(q: Tensor) -> tuple[Tensor, Tensor]:
    """(cosh r − 1) / r²."""
    ratio, cosh, over = _growth(q)
    return _near_zero(q, 2, (cosh - 1) * over, (0.5 * ratio - (cosh - 1) * over) * over)


@smooth
def _near_asinh_ratio(q: Tensor) -> tuple[Tensor, Tensor]:
    return _series(ASINH_SERIES, q)


@smooth
def _far_asinh_ratio(r: Tensor) -> tuple[Tensor, Tensor]:
    """Of r itself, since far out the slope in q would underflow."""
    cosh, over = (1 + r * r).sqrt(), r.reciprocal()
    ratio = (r + cosh).log() * over
    return ratio, (1 / cosh - ratio) * over


def _asinh_ratio(q: Tensor) -> Tensor:
    """asinh r / r."""
    far = _far_asinh_ratio(at_least(q, SERIES_BELOW).sqrt())
    return torch.where(q < SERIES_BELOW, _near_asinh_ratio(q.clamp_max(SERIES_BELOW)), far)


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
    r = _radius(q)
    held = torch.where(r < limit, q, saturate(r, None, limit).square())
    scale = _sinh_ratio(held) * torch.where(r < limit, 1, saturate(r, None, limit) / r)
    return torch.cat([(1 + held * _rise_ratio(held)) / root, c * scale], -1)


# A ball's point was stored to the precision `eps`. With s for a stretch, sinh d = s √κ‖x‖.


def _inside(x: Tensor, root: float, _: float) -> Any:
    return [x / root]


@formula("hyperbolic_klein_log0", "n", example=_inside)
def klein_log0(x: Tensor, root: float, eps: float) -> Tensor:
    square = root**2 * dot(x, x)
    stretch = ball_margin(square, eps).rsqrt()
    return x * (stretch * _asinh_ratio(square * stretch.square()))


@formula("hyperbolic_poincare_log0", "n", example=_inside)
def poincare_log0(x: Tensor, root: float, eps: float) -> Tensor:
    square = root**2 * dot(x, x)
    stretch = 2 / ball_margin(square, eps)
    return x * (stretch * _asinh_ratio(square * stretch.square()))


def _on_the_sheet(x: Tensor, root: float) -> Any:
    return [torch.cat([(2 - x[..., :1] ** 2).sqrt(), x[..., 1:]], -1) / root]


@formula("hyperbolic_hyperboloid_log0", "n+1", example=_on_the_sheet)
def hyperboloid_log0(x: Tensor, root: float) -> Tensor:
    square = root**2 * dot(x[..., 1:], x[..., 1:])
    invalid = 0 * hyperboloid_time(x[..., :1], square, root).detach()
    return x[..., 1:] * (_asinh_ratio(square) * (1 + invalid))


# The rest takes points as their coordinates.


def _to_unit(c: Tensor, root: float) -> Tensor:
    """The factor that takes `c` to curvature −1 and within `REACH`."""
    return root * (dot(c, c).detach() * (root / REACH) ** 2).clamp_min(1).rsqrt()


def _lifted(c: Tensor) -> Tensor:
    q = dot(c, c)
    return torch.cat([1 + q * _rise_ratio(q), c * _sinh_ratio(q)], -1)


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
    return a[..., 1:] * (shrink * _asinh_ratio(square * shrink.square()))


@formula("hyperbolic_add", "n, n")
def add(c: Tensor, p: Tensor, root: float) -> Tensor:
    """p ⊕ c, whose lift has the space part a·p + b·w.

    Where r = ‖p‖ and s = ‖c‖ are both long, the textbook's terms cancel. There w = c + p s/r, which
    is short for a step towards the origin. Elsewhere w = c.
    """
    on_p, on_c, pp, cc = _to_unit(p, root), _to_unit(c, root), dot(p, p), dot(c, c)
    # No round threshold, which inputs would meet: a GPU's threads may round a sum differently.
    far = (root**2 * pp > 0.8781) & (root**2 * cc > 0.8781)
    mix = far * (torch.where(far, cc, 1) / torch.where(far, pp, 1)).sqrt()
    w = keep(c + mix * p)
    # Far out, the mere rounding of s/r would pass for a wide turn.
    straight, zero = far & (dot(w, w) < 1e-30 * cc), keep(w - w.detach())
    pw, ww = dot(p, w) * on_p * on_c, torch.where(straight, dot(zero, zero), dot(w, w)) * on_c**2
    w = w * ~straight + zero * straight

    pp, cc = pp * on_p.square(), cc * on_c.square()
    r, s, b = _radius(pp), _radius(cc), _sinh_ratio(cc)
    pw = torch.where(far, 0.5 * r * ww * s.reciprocal(), pw)
    apart = 0.5 * (r.exp() * (1 / s.exp()) - s.exp() * (1 / r.exp())) * r.reciprocal()
    near = _sinh_ratio(pp) * (1 + cc * _rise_ratio(cc))
    a = torch.where(far, apart, near) + _rise_ratio(pp) * b * pw
    ratio = _asinh_ratio(a * (a * pp + 2 * b * pw) + b * b * ww) * (1 / root)
    return p * (ratio * a * on_p) + w * (ratio * b * on_c)


@formula("hyperbolic_rescale", "n, n, 1, n")
def rescale(x: Tensor, p: Tensor, scale: Tensor, q: Tensor, root: float) -> Tensor:
    return add(scale * keep(add(x, -p, root)), q, root)


@formula("hyperbolic_sum_lifts", "n, 1", summed=True)
def sum_lifts(x: Tensor, weights: Tensor, root: float) -> Tensor:
    return weights * lift(x, root)


@formula("hyperbolic_sum_steps", "n, 1, n", summed=True)
def sum_steps(x: Tensor, weights: Tensor, p: Tensor, root: float) -> Tensor:
    """Of the steps from `p`: their squared lengths, and then themselves."""
    steps = keep(add(x, -p, root))
    return weights * torch.cat([dot(steps, steps), steps], -1)


FORMULAS = (
    *(square_norm, ball_exp0, hyperboloid_exp0, klein_log0, poincare_log0, hyperboloid_log0),
    *(lift, bent_lift, lower, add, rescale, sum_lifts, sum_steps),
)
