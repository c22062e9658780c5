"""Rotations in three dimensions as unit quaternions, entry by entry. Each formula gives kernels.

The real part comes first. The imaginary axes are those of the coordinates: z, −y and x.
"""

import math

import torch
from torch import Tensor

from rietrans.extend import Moves, dot, fading, formula
from rietrans_rotation._matrices import FAR
from rietrans_rotation._skew import LONGEST

PAST = 1e-9
"""The choice between q and −q changes this far past a half turn, where rounding can't decide."""


def times(g: Tensor, h: Tensor) -> Tensor:
    (a, b, c, d), (w, i, j, k) = g.split(1, -1), h.split(1, -1)
    real, first = a * w - b * i - c * j - d * k, a * i + b * w + (c * k - d * j)
    second, third = a * j + c * w + (d * i - b * k), a * k + d * w + (b * j - c * i)
    return torch.cat([real, first, second, third], -1)


def inverse(g: Tensor) -> Tensor:
    return torch.cat([g[..., :1], -g[..., 1:]], -1)


def _short_way(g: Tensor) -> Tensor:
    return torch.where(g[..., :1] < -PAST, -g, g)


def root(g: Tensor) -> Tensor:
    g = _short_way(g)
    halfway = torch.cat([1 + g[..., :1], g[..., 1:]], -1)
    return halfway * dot(halfway, halfway).rsqrt()


@formula("rotation_matrix", "4")
def matrix(g: Tensor) -> Tensor:
    """Its nine entries, row by row."""
    w, i, j, k = g.split(1, -1)
    ii, jj, kk, ij, ik, jk = i * i, j * j, k * k, i * j, i * k, j * k
    wi, wj, wk = w * i, w * j, w * k
    halves = (
        *(0.5 - ii - jj, -jk - wi, ik - wj),
        *(wi - jk, 0.5 - ii - kk, -ij - wk),
        *(ik + wj, wk - ij, 0.5 - jj - kk),
    )
    return 2 * torch.cat(halves, -1)


def _some_rotations(drawn: Tensor) -> list[Tensor]:
    return [matrix.function(torch.nn.functional.normalize(drawn[..., :4], dim=-1))]


@formula("rotation_element", "9", example=_some_rotations)
def element(x: Tensor) -> Tensor:
    """The leading eigenvector of a table that is 4qqᵀ for an exact rotation; or NaN."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = x.split(1, -1)
    wi, wj, wk, ij, ik, jk = yx - xy, zx - xz, zy - yz, -yz - zy, xz + zx, -xy - yx
    table = (
        (1 + zz + (xx + yy), wi, wj, wk),
        (wi, 1 + zz - (xx + yy), ij, ik),
        (wj, ij, 1 - zz - (xx - yy), jk),
        (wk, ik, jk, 1 - zz + (xx - yy)),
    )
    rows = [torch.cat(row, -1) for row in table]
    q, largest = rows[0], table[0][0]
    for k in 1, 2, 3:
        better = table[k][k] > largest
        q, largest = torch.where(better, rows[k], q), torch.where(better, table[k][k], largest)
    for _ in range(2):  # after which two derivatives are those of the nearest rotation
        q = torch.cat([dot(row, q) for row in rows], -1)
    q = q * dot(q, q).rsqrt()
    misses = [(rows[k] - 4 * q[..., k : k + 1] * q)[..., k:] for k in range(4)]
    off = torch.cat(misses, -1).detach().abs().amax(-1, keepdim=True)
    return q * torch.where(off <= 2 * FAR, 1.0, torch.nan)


@formula("rotation_exp", "3")
def exp(c: Tensor) -> Tensor:
    c = c * (LONGEST / c.detach().abs().amax(-1, keepdim=True).clamp_min(LONGEST))  # no overflow
    half = c * (0.5 * (dot(c, c).detach() * LONGEST**-2).clamp_min(1).rsqrt())
    square = dot(half, half)
    small = square < 1e-8  # where a square root would spoil the gradient
    angle = torch.where(small, 1, square).sqrt()
    cos = torch.where(small, 1 - square / 2, angle.cos())
    return torch.cat([cos, half * torch.where(small, 1 - square / 6, angle.sin() / angle)], -1)


@formula("rotation_log", "4")
def log(g: Tensor) -> Tensor:
    g = _short_way(g)
    real, v = g[..., :1], g[..., 1:]
    square = dot(v, v)
    sin = torch.where(square < 1e-8, 1, square).sqrt()
    return 2 * v * torch.where(square < 1e-8, 1 + square / 6, sin.atan2(real) / sin)


def _shift(p: Tensor, c: Tensor) -> Tensor:
    return times(times(root(p), exp(c)), root(p))


def _offset(p: Tensor, x: Tensor) -> Tensor:
    back = inverse(root(p))
    return log(times(times(back, x), back))


def _embed(g: Tensor) -> Tensor:
    return math.sqrt(0.5) * matrix(g)


@formula("rotation_fade", "3")
def fade(c: Tensor) -> Tensor:
    return c * fading(exp(c)[..., :1].square())


MOVES = Moves("rotation", "4, 3", shift=_shift, offset=_offset, embed=_embed, log0=log, fade=fade)
FORMULAS = matrix, element, exp, log, fade, *MOVES.formulas
