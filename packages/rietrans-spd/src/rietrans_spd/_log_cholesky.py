"""The log-Cholesky metric."""

import math
from typing import cast

import torch
from torch import Tensor

from rietrans import FlatManifold
from rietrans.kernels.numerics import symmetric, to_widest
from rietrans.kernels.spectrum import EIGH
from rietrans_spd._math.spd import SPD, cholesky, scale_caveat
from rietrans_spd.kernels import CHOLESKY
from rietrans_spd.kernels.coordinates import from_lower, to_lower
from rietrans_spd.kernels.limits import Limits
from rietrans_spd.kernels.log_cholesky import EXP0, LOG0
from rietrans_spd.kernels.triangles import diagonal_of, half_lower, solve_both_sides, with_diagonal


class LogCholesky(SPD, FlatManifold):
    """The metric `spd-lcm`: exp0(c) = L Lᵀ, where c fills L and its diagonal goes through exp.

    It is flat, and the cheapest of the five, but it depends on the order of the rows.

    Args:
        n: The size of the matrices.

    Shape:
        A point is [n, n].

    Examples:
        >>> from rietrans_spd import LogCholesky
        >>> LogCholesky(2).mean(torch.stack([torch.eye(2), 9 * torch.eye(2)])).diag().round()
        tensor([3., 3.])
    """

    operators = (EXP0, LOG0, CHOLESKY, EIGH)

    def exp0(self, c: Tensor) -> Tensor:
        return EXP0(c)

    def log0(self, x: Tensor) -> Tensor:
        return LOG0(x)

    def dtype_radius(self, dtype: torch.dtype) -> float:
        """Fitted to 99% of random directions; the very worst would allow far less."""
        span = Limits.of(dtype).span
        return max(1 + 0.22 * span, 0.4 * math.sqrt(span * self.n))

    def push(self, p: Tensor, v: Tensor) -> Tensor:
        factor = cholesky(to_widest(p), p.dtype)
        relative = half_lower(solve_both_sides(factor, symmetric(to_widest(v)), False))
        return from_lower(with_diagonal(factor @ relative, diagonal_of(relative))).to(p.dtype)

    def pull(self, p: Tensor, c: Tensor) -> Tensor:
        factor, chart = torch.broadcast_tensors(
            cholesky(to_widest(p), p.dtype), to_lower(to_widest(c), self.n)
        )
        change = with_diagonal(chart.contiguous(), diagonal_of(chart) * diagonal_of(factor))
        half = change @ factor.mT
        return cast(Tensor, (half + half.mT).to(p.dtype))

    def caveat(self, x: Tensor) -> str | None:
        """Coordinates grow with the scale's root below the diagonal, and its logarithm on it."""
        return scale_caveat(x, 1e-5, 1e5)
