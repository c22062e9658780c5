"""The Poincaré ball."""

import torch
from torch import Tensor

from rietrans_hyperbolic._math.ball import Ball
from rietrans_hyperbolic._math.mobius import Point
from rietrans_hyperbolic.kernels.reference import ball_margin
from rietrans_hyperbolic.kernels.rows import poincare_log0


class PoincareBall(Ball):
    """The conformal ball, `poincare`: exp0(c) = c tanh(r/2) / r with r = √κ‖c‖.

    In float32 `exp0` saturates at r = 15.9, and in float64 at 34.7.

    Args:
        n: The dimension.
        curvature: −κ, a negative number.
        learnable: Multiplies the curvature by exp(`log_scale`), a parameter of shape [1].

    Shape:
        A point is [n], with ‖x‖ < 1/√κ.

    Examples:
        >>> from rietrans_hyperbolic import PoincareBall
        >>> PoincareBall(2).exp0(torch.tensor([1.0, 0.0]))
        tensor([0.4621, 0.0000])
    """

    _rate = 0.5

    def _fixed_log0(self, x: Tensor, dtype: torch.dtype, result: torch.dtype) -> Tensor:
        return poincare_log0(x, self._fixed_root, torch.finfo(dtype).eps, dtype=result)

    def _lift(self, x: Tensor, square: Tensor) -> tuple[Tensor, Tensor]:
        time = (1 + square) / ball_margin(square, torch.finfo(x.dtype).eps)
        return 2 / (1 + square), time

    def _position(self, point: Point) -> Tensor:
        return point.position

    def _to_origin(self, p: Point, v: Tensor) -> Tensor:
        return 2 / p.margin * v

    def _from_origin(self, p: Point, c: Tensor) -> Tensor:
        return p.margin / 2 * c
