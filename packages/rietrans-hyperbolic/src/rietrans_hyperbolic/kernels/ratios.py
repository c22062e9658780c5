"""Functions of q = r² for formulas, which are smooth at zero.

ONNX Runtime has no sinh, cosh or asinh in float64.
"""

import math

import torch
from torch import Tensor

from rietrans.extend import smooth
from rietrans.kernels.numerics import at_least, horner
from rietrans_hyperbolic.kernels.reference import ASINH_SERIES, SERIES_BELOW


def radius(q: Tensor) -> Tensor:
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
    r = radius(q)
    grown, over = r.exp(), r.reciprocal()
    return (grown - 1 / grown) * 0.5 * over, (grown + 1 / grown) * 0.5, over * over


@smooth
def sinh_ratio(q: Tensor) -> tuple[Tensor, Tensor]:
    """sinh r / r."""
    ratio, cosh, over = _growth(q)
    return _near_zero(q, 1, ratio, (cosh - ratio) * 0.5 * over)


@smooth
def rise_ratio(q: Tensor) -> tuple[Tensor, Tensor]:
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


def asinh_ratio(q: Tensor) -> Tensor:
    """asinh r / r."""
    far = _far_asinh_ratio(at_least(q, SERIES_BELOW).sqrt())
    return torch.where(q < SERIES_BELOW, _near_asinh_ratio(q.clamp_max(SERIES_BELOW)), far)
