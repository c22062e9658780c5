"""The hyperbolic response to coordinates. `root` is √κ.

A point is its Klein point k and its time t. With d for its distance from P, at curvature −1,

    lever = ⟨k, z⟩ cosh γ − ‖z‖ sinh γ        cosh d / t = sech γ − lever · tanh γ / ‖z‖

and the response is lever · t · d / sinh d. Dividing the time out keeps far points from overflowing.
"""

import math
from typing import cast

import torch
from torch import Tensor

from rietrans.extend import dot, response
from rietrans.kernels.numerics import (
    at_least,
    horner,
    may_branch,
    saturate,
    straight_through,
    to_widest,
)
from rietrans_hyperbolic.kernels.ratios import radius, rise_ratio, sinh_ratio
from rietrans_hyperbolic.kernels.reference import farthest

_NEAR = 1 / 32
_SERIES = [(-2) ** k / math.comb(2 * k, k) / (2 * k + 1) for k in range(10)]
"""d / sinh d in powers of cosh d − 1, up to `_NEAR`."""

_SHIFT = 0.2468
_TERMS = ((0.246544307, -0.245011642), (0.534169464, -0.233694877), (0.105619708, 0.2625493))
"""With y = 1 / (cosh d + `_SHIFT`) and L = log(2/y), d / sinh d is y (L + Σ (aL + b) yᵏ).

These a and b are a minimax fit for all d at once: to 6e-8, and the slope to 6e-7.
"""


_EPS = {dtype: torch.finfo(dtype).eps for dtype in (torch.float32, torch.float64)}
_LIMITS = {dtype: (farthest(dtype), torch.finfo(dtype).tiny ** 0.4) for dtype in _EPS}
"""The farthest distance, and the shortest weight that has a direction."""

_FEW, _LARGE = 6, 1.5
"""In so few dimensions many points lie in line with a weight, where rounding grows as exp(2|γ|)."""


def _of_point(c: Tensor, root: float, limit: float, least: float, eps: float) -> Tensor:
    """The factor from c to k, 1/t and log 2t."""
    q = root**2 * dot(c, c)
    r = radius(q)
    held = torch.where(r < limit, q, saturate(r, None, limit).square())
    time = 1 + held * rise_ratio(held)
    factor = sinh_ratio(held) * torch.where(r < limit, 1, saturate(r, None, limit) / r)
    # Far out 1/t counts for nothing, and its powers would be subnormal, which is slow.
    inverse = torch.where(time * eps < 200, 1 / time, 0)
    return torch.cat([root * factor / time, inverse, (2 * time).log()], -1)


def _of_weight(
    z: Tensor, gamma: Tensor, root: float, limit: float, least: float, eps: float
) -> Tensor:
    some = dot(z, z) > least**2
    length, angle = torch.where(some, dot(z, z), 1).sqrt(), root * gamma * some
    angle = straight_through(angle, angle.clamp(-limit, limit))
    sinh, cosh = angle * sinh_ratio(angle * angle), 1 + angle * angle * rise_ratio(angle * angle)
    sech = at_least(1 / cosh, eps * cosh)  # less would be lost in the lever's rounding
    return torch.cat([cosh / root, length * sinh / root, root * sinh / (cosh * length), sech], -1)


def _above(x: Tensor, bound: Tensor) -> Tensor:
    """For a bound that only rounding can pass, and that keeps the response within ‖z‖ d."""
    return straight_through(x, at_least(x, bound))


def _near_origin(c: Tensor, root: float, *_: float) -> list[Tensor]:
    return [3 * c / root]


@response("hyperbolic_response", "n", point=_of_point, weight=_of_weight, example=_near_origin)
def respond(
    product: Tensor,
    point: Tensor,
    weight: Tensor,
    root: float,
    limit: float,
    least: float,
    eps: float,
) -> Tensor:
    (factor, inverse, log), (cosh, sinh, tanh, sech) = point.split(1, -1), weight.split(1, -1)
    lever = factor * product * cosh - sinh
    past = lever * tanh
    if product.dtype == torch.float32:
        shifted = _above(_SHIFT * inverse + sech - past, past)
        over, log = shifted.reciprocal(), shifted.log() + log
        terms = [log, *(a * log + b for a, b in _TERMS)]
        return cast(Tensor, lever * over * horner(terms, inverse * over))
    height = _above(sech - past, past)
    near = height < (1 + _NEAR) * inverse
    time = torch.where(near, inverse, 1).reciprocal()
    rise = torch.where(near, height - inverse, 0) * time
    height = torch.where(near, 2, height)
    over = 1 / height  # so that no square overflows
    tanh_d = ((1 - inverse * over) * (1 + inverse * over)).sqrt()
    far = lever * over * ((0.5 * height * (1 + tanh_d)).log() + log) / tanh_d
    return torch.where(near, lever * time * horner(_SERIES, rise), far)


def responses(c: Tensor, fields: Tensor | None, z: Tensor, gamma: Tensor, root: float) -> Tensor:
    dtype, n = c.dtype, c.shape[-1]
    if n <= _FEW and dtype == torch.float32:
        small = may_branch(gamma) and (gamma.detach().abs() <= _LARGE / root * (n > 1)).all()
        if not small:
            c, z, gamma = map(to_widest, (c, z, gamma))
            return respond(c, fields, z, gamma, root, *_LIMITS[dtype], _EPS[c.dtype]).to(dtype)
    return respond(c, fields, z, gamma, root, *_LIMITS[dtype], _EPS[dtype])
