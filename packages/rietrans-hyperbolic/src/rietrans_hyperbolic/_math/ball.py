"""What the two ball models share. A point is a vector [n] with ‖x‖ < 1/√κ."""

import abc
import math

import torch
from torch import Tensor

from rietrans.extend import dot
from rietrans.kernels.checks import check_finite, raise_where
from rietrans.kernels.numerics import shorten_huge, straight_through, to_widest
from rietrans_hyperbolic._math.hyperbolic import Hyperbolic
from rietrans_hyperbolic._math.mobius import Point
from rietrans_hyperbolic.kernels.rows import ball_exp0


def _least_margin(dtype: torch.dtype) -> float:
    """The least 1 − κ‖x‖² that survives rounding the entries and summing their squares."""
    return 4 * torch.finfo(dtype).eps + 12 * torch.finfo(torch.float64).eps


class Ball(Hyperbolic):
    @abc.abstractmethod
    def _position(self, point: Point) -> Tensor:
        """Where the point lies in this model's unit ball."""

    def origin(
        self, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
    ) -> Tensor:
        return torch.zeros(self.dim, dtype=dtype, device=device)

    def _limit(self, dtype: torch.dtype) -> float:
        return math.log(4 / _least_margin(dtype)) / (2 * self._rate)

    def _fixed_exp0(self, c: Tensor, dtype: torch.dtype, result: torch.dtype) -> Tensor:
        return ball_exp0(c, self._fixed_root, self._limit(dtype), self._rate, dtype=result)

    def project(self, x: Tensor) -> Tensor:
        inside = shorten_huge(to_widest(x))
        return (inside * self._shrink(self._root * inside, x.dtype)).to(x.dtype)

    def check(self, x: Tensor) -> None:
        check_finite(self, x)
        outside = self._square(x.detach()).squeeze(-1) >= 1
        reason = (
            f"is outside the open ball of radius {1 / self._root:.6g}; map features with exp0()"
        )
        raise_where(self, outside, reason)

    def _space(self, x: Tensor) -> Tensor:
        return x

    def _store(self, point: Point, dtype: torch.dtype) -> Tensor:
        position = self._position(point)
        inside = straight_through(position, position * self._shrink(position, dtype))
        return (inside / self._root).to(dtype)

    @staticmethod
    def _shrink(position: Tensor, dtype: torch.dtype) -> Tensor:
        return (dot(position, position) / (1 - _least_margin(dtype))).clamp_min(1).rsqrt()
