"""The hyperboloid model."""

import math

import torch
from torch import Tensor

from rietrans.extend import dot
from rietrans.kernels.checks import SLACK, check_finite, raise_where
from rietrans.kernels.numerics import straight_through
from rietrans_hyperbolic._math.hyperbolic import Hyperbolic
from rietrans_hyperbolic._math.mobius import Point
from rietrans_hyperbolic.kernels.reference import farthest, hyperboloid_time
from rietrans_hyperbolic.kernels.rows import hyperboloid_exp0, hyperboloid_log0


class Hyperboloid(Hyperbolic):
    """The geometry `hyperboloid`: points (t, s) with t² − ‖s‖² = 1/κ.

    exp0(c) = (cosh r / √κ, c sinh r / r) with r = √κ‖c‖; it saturates at r = 39.9 in float32. The
    time entry of a point or tangent vector follows from the rest, and is read only to check it.

    Args:
        n: The dimension.
        curvature: −κ, a negative number.
        learnable: Multiplies the curvature by exp(`log_scale`), a parameter of shape [1].

    Shape:
        A point is [n + 1], time first.

    Examples:
        >>> from rietrans_hyperbolic import Hyperboloid
        >>> Hyperboloid(2).exp0(torch.tensor([1.0, 0.0]))
        tensor([1.5431, 1.1752, 0.0000])
    """

    _rate = 0.0

    def __init__(self, n: int, curvature: float = -1.0, learnable: bool = False) -> None:
        super().__init__(n, curvature, learnable)
        self.point_shape = (self.dim + 1,)

    def origin(
        self, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
    ) -> Tensor:
        return torch.eye(1, self.dim + 1, dtype=dtype, device=device)[0] / self._root

    def _limit(self, dtype: torch.dtype) -> float:
        return farthest(dtype)

    def _fixed_exp0(self, c: Tensor, dtype: torch.dtype, result: torch.dtype) -> Tensor:
        return hyperboloid_exp0(c, self._fixed_root, farthest(dtype), dtype=result)

    def _fixed_log0(self, x: Tensor, dtype: torch.dtype, result: torch.dtype) -> Tensor:
        return hyperboloid_log0(x, self._fixed_root, dtype=result)

    def project(self, x: Tensor) -> Tensor:
        """The point with the same space part."""
        space = self._space(x)
        time = (1 + self._square(space)).sqrt() / self._root
        return torch.cat([time.to(x.dtype), space], -1)

    def check(self, x: Tensor) -> None:
        check_finite(self, x)
        off = ~((x[..., 0] / self.project(x)[..., 0] - 1).abs() <= SLACK)
        equation = f"x[0] = √({1 / self._root**2:.6g} + ‖x[1:]‖²)"
        raise_where(self, off, f"is off the hyperboloid {equation}; map features with exp0()")

    def _space(self, x: Tensor) -> Tensor:
        return x[..., 1:]

    def _lift(self, x: Tensor, square: Tensor) -> tuple[Tensor, Tensor]:
        time = hyperboloid_time(x[..., :1], square, self._root)
        return 1 / time, time

    def _store(self, point: Point, dtype: torch.dtype) -> Tensor:
        least = 2 / math.cosh(farthest(dtype))
        space = 2 / straight_through(point.margin, point.margin.clamp_min(least)) * point.position
        return (torch.cat([(1 + dot(space, space)).sqrt(), space], -1) / self._root).to(dtype)

    # With time t, a tangent vector's space part is its coordinates, stretched radially by t.

    def _to_origin(self, p: Point, v: Tensor) -> Tensor:
        space = self._space(v)
        return space - 2 / (2 - p.margin) * dot(p.position, space) * p.position

    def _from_origin(self, p: Point, c: Tensor) -> Tensor:
        time = 2 / p.margin * dot(p.position, c)
        return torch.cat([time, c + time * p.position], -1)
