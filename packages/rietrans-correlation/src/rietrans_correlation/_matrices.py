"""Triangles and diagonals of matrices, and what a dtype can hold of a correlation matrix."""

import math

import torch
from torch import Tensor

import rietrans

FAR = 1e-2
"""A matrix that is this far from symmetric, or from a unit diagonal, gives NaN."""

SLACK = 1e-4
"""How far off it may be for `check`, and how negative its eigenvalues, against the largest."""

NOISE = 4
"""Eigenvalues below this many ε of the largest are lost in rounding."""

LEAST = 32
"""Points are made with no eigenvalue below this many ε of the largest."""


def span_of(dtype: torch.dtype) -> float:
    """The logarithm of the largest condition number that points are made with."""
    return -math.log(LEAST * torch.finfo(dtype).eps)


def eye(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def diagonal(a: Tensor) -> Tensor:
    return a.diagonal(0, -2, -1)


def entries(a: Tensor) -> Tensor:
    """The strict lower triangle, row by row."""
    n = a.shape[-1]
    rows, columns = torch.tril_indices(n, n, -1, device=a.device)
    return a.flatten(-2).index_select(-1, rows * n + columns)


def lower(c: Tensor, n: int) -> Tensor:
    """The matrix with these `entries`, and zeros elsewhere."""
    steps = torch.arange(n, device=c.device)
    places = ((steps * (steps - 1) // 2 + 1)[:, None] + steps).tril(-1)
    return torch.nn.functional.pad(c, (1, 0))[..., places]


def mirrored(a: Tensor) -> Tensor:
    """The symmetric matrix with the strict lower triangle of `a`, and a zero diagonal."""
    half = a.tril(-1)
    return half + half.mT


def with_unit_diagonal(x: Tensor) -> Tensor:
    """`x`, exactly symmetric and with exactly ones on the diagonal; all NaN if an entry is."""
    finite = x.detach().sum((-2, -1), keepdim=True).isfinite()
    return (mirrored(x) + eye(x)) * torch.where(finite, 1.0, torch.nan).to(x.dtype)


def normalised(x: Tensor) -> Tensor:
    """The correlations of covariances. A variable without variance is correlated with none."""
    variances = diagonal(x)
    scale = (variances > 0) * torch.where(variances > 0, variances, 1).rsqrt()
    return with_unit_diagonal((x / 2 + x.mT / 2) * scale.unsqueeze(-1) * scale.unsqueeze(-2))


def has_unit_diagonal(x: Tensor, tolerance: float) -> Tensor:
    return (diagonal(x.detach()) - 1).abs().amax(-1) <= tolerance


def is_symmetric(x: Tensor, tolerance: float) -> Tensor:
    return (x.detach() - x.detach().mT).amax((-2, -1)) <= tolerance


def extremes(x: Tensor) -> tuple[Tensor, Tensor]:
    """The least and the largest eigenvalue, in float64 and without a gradient."""
    values = rietrans.linalg.eigh(x.detach().double())[0]
    return values[..., 0], values[..., -1]


def ridge(low: Tensor, high: Tensor, eps: float) -> Tensor:
    """What to add to the diagonal, to lift the least eigenvalue to `LEAST` ε of the largest."""
    return (LEAST * eps * high - low).clamp_min(0) / (1 - LEAST * eps)


def shrunk(x: Tensor, amount: Tensor) -> Tensor:
    """(x + amount · I) / (1 + amount), for a matrix with a unit diagonal."""
    return with_unit_diagonal(x / (1 + amount[..., None, None]))


def damping(given: Tensor, saturated: Tensor) -> Tensor:
    """The factor [..., 1] on the gradient of vectors that were saturated: 1 for the others.

    Without it, gradients would go on growing from layer to layer where the values no longer do.
    """
    before, after = (c.detach().norm(dim=-1, keepdim=True) for c in (given, saturated))
    factor: Tensor = ((1 + after) / (1 + before)).clamp_max(1)
    return factor
