"""What the three models share: everything but how a point and a tangent vector are stored."""

import abc
import math
from typing import cast

import torch
from torch import Tensor

from rietrans.extend import StagedManifold, dot
from rietrans.kernels.checks import as_count, as_points, as_real, nan_unless, raise_where
from rietrans.kernels.numerics import (
    may_branch,
    safe_sqrt,
    saturate,
    shorten_huge,
    to_widest,
    widest_dtype,
)
from rietrans_hyperbolic._math import mobius
from rietrans_hyperbolic._math.arithmetic import CoordinateArithmetic
from rietrans_hyperbolic._math.mobius import Point
from rietrans_hyperbolic.kernels import DISTANCES, GAP, NEAREST, rows
from rietrans_hyperbolic.kernels.reference import farthest
from rietrans_hyperbolic.kernels.response import respond, responses

_DRIFT = math.log(1e6)  # a learned curvature stays within this factor of the given one


class Hyperbolic(StagedManifold):
    """Hyperbolic space of curvature −κ.

    With `learnable`, the curvature is the given one times exp(`log_scale`), a parameter [1].
    """

    operators = (respond, GAP, DISTANCES, NEAREST, *rows.FORMULAS)
    arithmetic, reads_origin = CoordinateArithmetic, True
    _rate: float  # a ball's exp0 has the length tanh(rate · r); the hyperboloid's rate is 0

    def __init__(self, n: int, curvature: float = -1.0, learnable: bool = False) -> None:
        super().__init__()
        self.dim = as_count("n", n)
        self.point_shape = (self.dim,)
        self._curvature = as_real("curvature", curvature)
        if curvature >= 0:
            advice = f"pass {-self._curvature}" if curvature else "use 'euclidean' for zero"
            raise ValueError(f"hyperbolic curvature is negative, got {curvature}; {advice}")
        if not isinstance(learnable, bool):
            raise ValueError(f"learnable must be True or False, got {learnable!r}")
        self._given_root, self._learns = math.sqrt(-curvature), learnable
        self._fixed_root = 1.0 if learnable else self._given_root
        self.unit = min(1.0, 1 / self._given_root)
        self.log_scale = torch.nn.Parameter(torch.zeros(1)) if learnable else None

    def reset_parameters(self) -> None:
        """Go back to the given curvature."""
        if self.log_scale is not None:
            torch.nn.init.zeros_(self.log_scale)

    @property
    def curvature(self) -> float | Tensor:
        """The sectional curvature, which is negative: a number, or a scalar tensor if learnable."""
        if self.log_scale is None:
            return self._curvature
        return self._curvature * self._growth().square().to(self.log_scale.dtype)

    @property
    def point_model(self) -> object:
        name = {0.0: "hyperboloid", 0.5: "stereographic", 1.0: "klein"}[self._rate]
        return name, self._curvature, *map(id, self.parameters())

    def _growth(self) -> Tensor:
        # A scalar tensor takes on the dtype of what it meets, and a CPU one also the device.
        return (saturate(to_widest(cast(Tensor, self.log_scale)), -_DRIFT, _DRIFT).sum() / 2).exp()

    @property
    def _root(self) -> float | Tensor:
        """√κ."""
        return self._given_root * self._growth() if self._learns else self._given_root

    # The operators take a fixed curvature as `_fixed_root`. A learned one scales their operands.

    def _learned_root(self, like: Tensor) -> Tensor:
        # torch 2.11's ONNX exporter fails where it has to cast this itself.
        return cast(Tensor, self._root).to(like.dtype)

    def _scaled(self, length: Tensor) -> Tensor:
        return length * self._learned_root(length) if self._learns else length

    def _unscaled(self, length: Tensor) -> Tensor:
        return length / self._learned_root(length) if self._learns else length

    @abc.abstractmethod
    def _limit(self, dtype: torch.dtype) -> float:
        """The distance at which `exp0` saturates."""

    def dtype_radius(self, dtype: torch.dtype) -> float | Tensor:
        # In the last tenth, a ball's points are rounded to over a thousandth of their distance.
        return 0.9 * self._limit(dtype) / self._root

    @abc.abstractmethod
    def _fixed_exp0(self, c: Tensor, dtype: torch.dtype, result: torch.dtype) -> Tensor:
        """`exp0` at `_fixed_root`, within what `dtype` can hold."""

    @abc.abstractmethod
    def _fixed_log0(self, x: Tensor, dtype: torch.dtype, result: torch.dtype) -> Tensor:
        """`log0` at `_fixed_root`, of points that were stored in `dtype`."""

    def _exp0(self, c: Tensor, dtype: torch.dtype) -> Tensor:
        if not self._learns:
            return self._fixed_exp0(c, dtype, dtype)
        unit = self._fixed_exp0(self._scaled(shorten_huge(c)), dtype, c.dtype)
        return self._unscaled(unit).to(dtype)

    def _log0(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        if not self._learns:
            return self._fixed_log0(x, x.dtype, dtype)
        unit = self._scaled(to_widest(x))  # or the margin would be rounded
        return self._unscaled(self._fixed_log0(unit, x.dtype, unit.dtype)).to(dtype)

    def exp0(self, c: Tensor) -> Tensor:
        return self._exp0(c, c.dtype)

    def log0(self, x: Tensor) -> Tensor:
        return self._log0(x, x.dtype)

    def convert(self, x: Tensor, other: "Hyperbolic") -> Tensor:
        """The same points as the model `other` stores them.

        It is an isometry if the curvatures are equal; otherwise it scales all distances alike.
        A point that `other` can't hold in its dtype raises `ValueError`, or gives NaN where that
        would wait for a device.
        """
        if not isinstance(other, Hyperbolic) or other.dim != self.dim:
            raise ValueError(f"{self} converts only to a hyperbolic model of its size, not {other}")
        x = as_points(self, x)
        point, limit = self._point(x), other._limit(x.dtype)
        # Rounding may put a point that `exp0` left at the limit slightly beyond it.
        lost = point.margin.detach().squeeze(-1) < math.cosh((limit + 0.5) / 2) ** -2
        if may_branch(x):
            reason = (
                f"is too far out for {other}, which in {x.dtype} holds points up to "
                f"√κ · distance = {limit:.3g}; use the hyperboloid, or float64"
            )
            raise_where(self, lost, reason)
        return nan_unless(other._store(point, x.dtype), ~lost)

    @abc.abstractmethod
    def _space(self, x: Tensor) -> Tensor:
        """The entries of a stored point that are a multiple of its coordinates."""

    @abc.abstractmethod
    def _lift(self, x: Tensor, square: Tensor) -> tuple[Tensor, Tensor]:
        """From `square` = κ‖space‖²: the factor from √κ·space to the Klein point, and the time.

        The time is cosh of the distance from the origin. Both are NaN for an invalid point.
        """

    @abc.abstractmethod
    def _store(self, point: Point, dtype: torch.dtype) -> Tensor:
        """The model's own form of a point, within the limits of `dtype`."""

    @abc.abstractmethod
    def _to_origin(self, p: Point, v: Tensor) -> Tensor:
        """The coordinates of a stored tangent vector after transport to the origin."""

    @abc.abstractmethod
    def _from_origin(self, p: Point, c: Tensor) -> Tensor:
        """The inverse of `_to_origin`."""

    def _square(self, x: Tensor) -> Tensor:
        """κ‖x‖² in the widest dtype: near the edge of a ball, float32 would lose the margin."""
        return rows.square_norm(x, dtype=widest_dtype(x)) * self._root**2

    def _placing(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The factor from the space part to the position in the unit ball, and the margin."""
        factor, time = self._lift(x, self._square(self._space(x)))
        return self._root * factor * time / (1 + time), 2 / (1 + time)

    def _point(self, x: Tensor) -> Point:
        factor, margin = self._placing(x)
        return Point(factor * to_widest(self._space(x)), margin)

    def to_coords(self, v: Tensor) -> Tensor:
        return self._to_origin(Point(v.new_zeros(self.dim), v.new_ones(1)), v)

    def from_coords(self, c: Tensor) -> Tensor:
        return self._from_origin(Point(c.new_zeros(self.dim), c.new_ones(1)), c)

    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        base = self._point(p)
        step = self._root * self._to_origin(base, to_widest(v))
        return self._store(mobius.exp(base, step, farthest(step.dtype) / 2), p.dtype)

    def log(self, p: Tensor, x: Tensor) -> Tensor:
        base = self._point(p)
        return self._from_origin(base, mobius.log(base, self._point(x)) / self._root).to(p.dtype)

    def inner(self, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
        base = self._point(p)
        product = dot(self._to_origin(base, to_widest(v)), self._to_origin(base, to_widest(w)))
        return product.squeeze(-1).to(p.dtype)

    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        start, end = self._point(p), self._point(q)
        turned = mobius.transport(start, end, self._to_origin(start, to_widest(v)))
        return self._from_origin(end, turned).to(p.dtype)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        # 2 asinh(‖δ‖ / √(mₓ m_y)), from the difference δ of the positions and their margins m
        (a, x_margin), (b, y_margin) = self._placing(x), self._placing(y)
        scalars = torch.cat(torch.broadcast_tensors(a, x_margin, b, y_margin), -1)
        gap = GAP(*torch.broadcast_tensors(self._space(x), self._space(y)), scalars)
        sinh = safe_sqrt(gap) * (x_margin.rsqrt() * y_margin.rsqrt()).squeeze(-1)
        return (2 * sinh.asinh() / self._root).to(x.dtype)

    def geodesic(self, x: Tensor, y: Tensor, t: Tensor | float) -> Tensor:
        # Far out, a stored tangent vector would round the direction too coarsely.
        start = self._point(x)
        step = mobius.log(start, self._point(y))
        step = step * torch.as_tensor(t, dtype=step.dtype, device=x.device).unsqueeze(-1)
        return self._store(mobius.exp(start, step, farthest(step.dtype) / 2), x.dtype)

    def stage(self, x: Tensor) -> tuple[Tensor, ...]:
        return (self._log0(x, x.dtype),)

    def stage_coords(self, c: Tensor) -> tuple[Tensor, ...]:
        return (c,)

    def respond(
        self, stage: tuple[Tensor, ...], fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        c, bias = self._scaled(stage[0]), self._scaled(bias)
        return self._unscaled(responses(c, fields, weight, bias, self._fixed_root))
