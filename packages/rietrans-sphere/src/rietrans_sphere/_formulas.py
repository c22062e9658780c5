"""The sphere's operations on rows. Each formula gives its own kernels, for the CPU and the GPU."""

import math

import torch
from torch import Tensor

from rietrans.extend import Moves, dot, fading, formula, keep
from rietrans_sphere._plain import valid


def cos_and_sinc(square: Tensor) -> tuple[Tensor, Tensor]:
    """cos r and sin r / r, from r²."""
    small = square < 1e-8  # where a square root would spoil the gradient
    angle = torch.where(small, 1, square).sqrt()
    sinc = torch.where(small, 1 - square / 6, angle.sin() / angle)
    return torch.where(small, 1 - square / 2, angle.cos()), sinc


@formula("sphere_exp0", "n")
def exp0(c: Tensor) -> Tensor:
    c = keep(c * (1e6 / c.detach().abs().amax(-1, keepdim=True).clamp_min(1e6)))  # no overflow
    cos, sinc = cos_and_sinc(dot(c, c))
    return torch.cat([cos, c * sinc], -1)


def _parts(x: Tensor) -> tuple[Tensor, Tensor]:
    """Along the origin and across it. To the antipode, the way leads along the next axis."""
    along, across = x[..., :1], x[..., 1:]
    nudge = 1e-9 * ((along < 0) & (dot(across, across) < 1e-20)).to(x.dtype)
    return along, torch.cat([across[..., :1] + nudge, across[..., 1:]], -1)


def _log0(x: Tensor) -> Tensor:
    cos, side = _parts(x)
    near = (dot(side, side) < 1e-8) & (cos > 0)
    sin, level = torch.where(near, 1, dot(side, side)).sqrt(), torch.where(near, cos, 1)
    return side * torch.where(near, (1 - dot(side, side) / 3) / level, torch.atan2(sin, cos) / sin)


@formula("sphere_log0", "n+1")
def log0(x: Tensor) -> Tensor:
    return _log0(valid(x))


def _flip(x: Tensor) -> Tensor:
    return torch.cat([-x[..., :1], x[..., 1:]], -1)


def _reflect(x: Tensor, p: Tensor) -> Tensor:
    """Along the point halfway to p. After `_flip`, it carries the origin to p in parallel."""
    along, across = _parts(p)
    length = (along.square() + dot(across, across)).sqrt()
    more = length + torch.where(along < 0, -along, along)
    middle = torch.cat([torch.where(along < 0, dot(across, across) / more, more), across], -1)
    return x - 2 * dot(middle, x) / dot(middle, middle) * middle


def _shift(p: Tensor, c: Tensor) -> Tensor:
    return _reflect(_flip(exp0(c)), p)


def _offset(p: Tensor, x: Tensor) -> Tensor:
    return _log0(_flip(keep(_reflect(x, p))))  # near p the terms cancel


@formula("sphere_screen", "n+1")
def screen(x: Tensor) -> Tensor:
    """Of length 1, or NaN for an invalid point."""
    return valid(x) * dot(x, x).rsqrt()


@formula("sphere_fade", "n")
def fade(c: Tensor) -> Tensor:
    return c * fading((dot(c, c).clamp_min(math.pi**2 / 4).sqrt() / 2).cos().square())


MOVES = Moves(
    "sphere", "n+1, n", shift=_shift, offset=_offset, embed=lambda x: x, log0=_log0, fade=fade
)
FORMULAS = exp0, log0, screen, fade, *MOVES.formulas
