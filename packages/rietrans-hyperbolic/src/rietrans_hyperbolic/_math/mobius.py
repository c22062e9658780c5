"""Hyperbolic geometry at curvature −1, in forms that don't cancel far from the origin.

A point is a position b in the unit Poincaré ball together with its margin 1 − ‖b‖², which is
carried along because it can't be recovered from b near the edge. A tangent vector is given by its
coordinates after parallel transport to the origin, so its length is the Euclidean one.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rietrans.extend import dot
from rietrans.kernels.numerics import at_least
from rietrans_hyperbolic.kernels.reference import asinh_ratio, between, tanh_ratio


class Point(NamedTuple):
    position: Tensor
    margin: Tensor


def log(p: Point, x: Point) -> Tensor:
    """The distance times the direction of (−p) ⊕ x, which is that of m_p δ − ‖δ‖² p; δ = x − p."""
    step = between(*p, *x)
    square, margins = dot(step, step), p.margin * x.margin
    direction = p.margin * step - square * p.position
    return 2 * asinh_ratio(square, margins.rsqrt()) * (margins + square).rsqrt() * direction


def exp0(v: Tensor, limit: float) -> Point:
    """tanh(‖v‖/2) v/‖v‖; a step longer than `limit` is cut to that."""
    quarter = dot(v, v) / 4
    cut = (quarter.detach() / (limit / 2) ** 2).clamp_min(1)
    quarter = quarter / cut
    ratio = tanh_ratio(quarter)
    near = quarter < 1
    margin = torch.where(near, 1 - ratio**2 * quarter, at_least(quarter, 1).sqrt().cosh() ** -2)
    return Point(ratio * cut.rsqrt() / 2 * v, margin)


def exp(p: Point, v: Tensor, limit: float) -> Point:
    """p ⊕ exp0(v)."""
    step, margin = exp0(v, limit)
    both = p.position + step
    shrink = p.margin / (dot(both, both) + p.margin * margin)
    return Point(p.position + shrink * (both - margin * p.position), shrink * margin)


def transport(p: Point, q: Point, v: Tensor) -> Tensor:
    """The gyration gyr[q, −p], a rotation in the plane of p and q."""
    step = between(*p, *q)
    square, margins = dot(step, step), p.margin * q.margin

    def turn(w: Tensor) -> Tensor:
        return step * dot(p.position, w) - p.position * dot(step, w)

    once = turn(v)
    return v + (2 * turn(once) - (p.margin + q.margin + square) * once) / (square + margins)
