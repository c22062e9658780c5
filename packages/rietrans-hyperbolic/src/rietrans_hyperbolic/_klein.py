"""The Klein ball."""

import torch
from torch import Tensor

from rietrans.extend import dot
from rietrans_hyperbolic._math.ball import Ball
from rietrans_hyperbolic._math.mobius import Point
from rietrans_hyperbolic.kernels.reference import ball_margin
from rietrans_hyperbolic.kernels.rows import klein_log0


class KleinBall(Ball):
    """The ball with straight geodesics, `klein`: exp0(c) = c tanh(r) / r with r = √κ‖c‖.

    It reaches half as far as the Poincaré ball: `exp0` saturates at r = 8.0 in float32.

    Args:
        n: The dimension.
        curvature: −κ, a negative number.
        learnable: Multiplies the curvature by exp(`log_scale`), a parameter of shape [1].

    Shape:
        A point is [n], with ‖x‖ < 1/√κ.

    Examples:
        >>> from rietrans_hyperbolic import KleinBall
        >>> KleinBall(2).exp0(torch.tensor([1.0, 0.0]))
        tensor([0.7616, 0.0000])
    """

    _rate = 1.0

    def _fixed_log0(self, x: Tensor, dtype: torch.dtype, result: torch.dtype) -> Tensor:
        return klein_log0(x, self._fixed_root, torch.finfo(dtype).eps, dtype=result)

    def _lift(self, x: Tensor, square: Tensor) -> tuple[Tensor, Tensor]:
        return torch.ones_like(square), ball_margin(square, torch.finfo(x.dtype).eps).rsqrt()

    def _position(self, point: Point) -> Tensor:
        return 2 / (2 - point.margin) * point.position

    # With time t, the metric stretches the radial direction by t² and the others by t.

    def _to_origin(self, p: Point, v: Tensor) -> Tensor:
        time = 2 / p.margin - 1
        return time * (v + (1 + time) * dot(p.position, v) * p.position)

    def _from_origin(self, p: Point, c: Tensor) -> Tensor:
        time = 2 / p.margin - 1
        return (c - (1 + 1 / time) * dot(p.position, c) * p.position) / time
