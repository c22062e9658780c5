"""In plain PyTorch: the operators whose kernels are written by hand, and their parts."""

import math

import torch
from torch import Tensor

from rietrans.extend import dot
from rietrans.kernels.blockwise import broadcast_in_blocks
from rietrans.kernels.checks import FAR, SLACK
from rietrans.kernels.nearest import nearest_in_blocks
from rietrans.kernels.numerics import (
    at_least,
    horner,
    safe_sqrt,
    saturate,
    to_widest,
)

TANH_SERIES = [1, -1 / 3, 2 / 15, -17 / 315]
SERIES_BELOW = 1 / 64
ASINH_SERIES = [(-1) ** k * math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(9)]
"""asinh(ρ)/ρ in powers of ρ². Below `SERIES_BELOW`, 4 terms serve float32 and 9 float64."""


def farthest(dtype: torch.dtype) -> float:
    """The distance up to which products of two hyperboloid points are finite."""
    return 0.45 * math.log(torch.finfo(dtype).max)


def asinh_ratio(square: Tensor, time: Tensor) -> Tensor:
    """asinh(t√q) / √q for q = `square`: smooth at zero, and finite where t²q would overflow."""
    edge = SERIES_BELOW / time.detach() ** 2
    near = square < edge
    terms = ASINH_SERIES if square.dtype == torch.float64 else ASINH_SERIES[:4]
    series = time * horner(terms, (square * near) * time * time)
    root = at_least(square, edge).sqrt()
    rho = time * root
    large = rho.detach().clamp_min(1)  # ONNX has no hypot, and its runtime no asinh in float64
    hypot = large * ((rho / large).square() + large.reciprocal().square()).sqrt()
    return torch.where(near, series, (rho + hypot).log() / root)


def tanh_ratio(square: Tensor) -> Tensor:
    """tanh(√q) / √q for q = `square`, smooth at zero."""
    root = at_least(square, 1e-4).sqrt()
    series = horner(TANH_SERIES, square.clamp_max(1e-4))
    return torch.where(square < 1e-4, series, root.tanh() / root)


def square_norm(x: Tensor) -> Tensor:
    """‖x‖² over the last axis, in the widest dtype."""
    x = to_widest(x)
    return (x * x).sum(-1)


def between(p: Tensor, p_margin: Tensor, x: Tensor, x_margin: Tensor) -> Tensor:
    """x − p in the unit ball. Near the edge, the margins 1 − ‖·‖² give its radial part better."""
    step, both = x - p, (x + p).detach()
    error, square = (p_margin - x_margin - dot(step, both)).detach(), dot(both, both)
    return step + (square > 3) * error / square.clamp_min(3) * both


def gap(x: Tensor, y: Tensor, scalars: Tensor) -> Tensor:
    """‖between‖² in the widest dtype, for the positions a x and b y.

    `scalars` [..., 4] holds a, the first margin, b and the second margin.
    """
    a, x_margin, b, y_margin = scalars.split(1, -1)
    return square_norm(between(a * to_widest(x), x_margin, b * to_widest(y), y_margin))


def distances(x: Tensor, x_scalars: Tensor, y: Tensor, y_scalars: Tensor, root: float) -> Tensor:
    """Between all positions a x and b y, for x [B, N, n] and y [B, M, n].

    `x_scalars` [B, N, 2] holds a and the margin, and `y_scalars` likewise.
    """

    def of_pairs(x: Tensor, first: Tensor, y: Tensor, second: Tensor) -> Tensor:
        square = gap(x, y, torch.cat(torch.broadcast_tensors(first, second), -1))
        stretch = first[..., 1].rsqrt() * second[..., 1].rsqrt()
        return (safe_sqrt(square) * asinh_ratio(square, stretch) * (2 / root)).to(x.dtype)

    return broadcast_in_blocks(of_pairs, [x, x_scalars], [y, y_scalars])


def nearest(
    x: Tensor, x_scalars: Tensor, y: Tensor, y_scalars: Tensor, root: float, k: int
) -> tuple[Tensor, Tensor]:
    """The `k` least `distances` of each row and their columns, with any leading axes."""
    a, first, b, second = (t.flatten(0, -3) for t in (x, x_scalars, y, y_scalars))

    def block(sets: slice, i: slice, j: slice) -> Tensor:
        return distances(a[sets, i], first[sets, i], b[sets, j], second[sets, j], root)

    best, columns = nearest_in_blocks(block, (*a.shape[:2], b.shape[1]), k)
    return best.view(*x.shape[:-1], k), columns.view(*x.shape[:-1], k)


def ball_margin(square: Tensor, eps: float) -> Tensor:
    """1 − κ‖x‖², or NaN outside. A point that rounding to `eps` put on the edge is just inside."""
    return saturate(1 - square, eps / 4, None) + torch.where(square < 1 + SLACK, 0.0, torch.nan)


def hyperboloid_time(stored: Tensor, square: Tensor, root: float | Tensor) -> Tensor:
    """√(1 + κ‖space‖²), or NaN if the stored time is far from it."""
    time = (1 + square).sqrt()
    return time + torch.where((root * stored / time - 1).detach().abs() <= FAR, 0.0, torch.nan)
