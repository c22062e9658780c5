"""The arithmetic of a geometry whose steps are formulas."""

from collections.abc import Sequence
from typing import Any, ClassVar, cast

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic, Limits
from rietrans._geometry.average import Average
from rietrans._geometry.solvers import descend
from rietrans.kernels.formulas.formula import Formula
from rietrans.kernels.moves import Moves
from rietrans.kernels.newton.search import Problem
from rietrans.kernels.numerics import may_branch, shorten_huge, to_widest
from rietrans.kernels.operator import on_gpu
from rietrans.kernels.processes import any_of

_NO_LIMIT = 1e30
_WIDEST_ON_GPU = 128  # beyond, two steps at once would not fit the registers
_WIDEST_HESSIAN = 256
_GIVEN = {"shift", "offset", "embed", "log0", "exp0"}
_MADE = "sum_embedded", "sum_offsets", "rescale", "_fuses", "_has_hessian"


class RowArithmetic(Arithmetic):
    """An `Arithmetic` whose steps are `Moves`. A norm or a residual sum is then a single pass.

    Args:
        manifold: As for `Arithmetic`, and so is `dtype`.

    Attributes:
        moves: The formulas.
        floats: What they take last.
        curvature: The sectional curvature, if it is constant. Means then take Newton's steps.

    Examples:
        >>> m = rietrans.manifold("sphere", 2)
        >>> m.arithmetic(m, torch.float32).curvature
        1.0
    """

    moves: ClassVar[Moves]
    floats: tuple[float, ...] = ()
    curvature: float | None = None

    _scale: Tensor | None = None  # a learned factor on all lengths, if coordinates are held

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """The formulas that are made of the steps don't hold for other steps."""
        if "moves" not in vars(cls) and _GIVEN & set(vars(cls)):
            for name in set(_MADE) - set(vars(cls)):
                setattr(cls, name, getattr(Arithmetic, name))
        super().__init_subclass__(**kwargs)

    def _scaled(self, x: Tensor) -> Tensor:
        return x if self._scale is None else x * self._scale.to(x.dtype)

    def _unscaled(self, x: Tensor) -> Tensor:
        return x if self._scale is None else x / self._scale.to(x.dtype)

    def _run(self, formula: Formula, *args: Any, dtype: torch.dtype | None = None) -> Tensor:
        if self._scale is not None:
            pairs = zip(args, formula.definition.lengths, strict=False)
            scaled = [self._scaled(x) if length.long else x for x, length in pairs]
            args = *scaled, *args[len(scaled) :]
        return self._unscaled(formula(*args, *self.floats, dtype=dtype))

    def _step(self, c: Tensor) -> Tensor:
        """The squares of float32 can't overflow in the kernels."""
        return shorten_huge(c) if self.dtype == torch.float64 else c

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        return self._run(self.moves.shift, p, self._step(c), dtype=_dtype(p, c))

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        return self._run(self.moves.offset, p, x, dtype=_dtype(p, x))

    def sum_embedded(self, x: Tensor, weights: Tensor) -> Tensor:
        return self._run(self.moves.sum_embedded, x, weights.unsqueeze(-1))

    def sum_offsets(self, p: Tensor, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        sums = self._run(self.moves.sum_offsets, x, weights.unsqueeze(-1), p)
        square, step = sums.split([1, self.manifold.dim], -1)
        return step, self._unscaled(square.squeeze(-1))

    def rescale(self, p: Tensor, x: Tensor, scale: Tensor, q: Tensor) -> Tensor:
        if not self._fuses(x, Limits()):
            return super().rescale(p, x, scale, q)
        return self._norm(p, x, (torch.ones_like(scale), scale, 0.0), q, Limits(), False)

    def _fuses(self, x: Tensor, limits: Limits) -> bool:
        fits = not on_gpu(x) or self.manifold.dim <= _WIDEST_ON_GPU
        fades = not limits.fade or (self.moves.fade is not None and self.manifold._fades_as_moves)
        return fits and fades and (self._scale is None or not any(limits))

    def _norm(
        self, p: Tensor, x: Tensor, scale: Any, q: Tensor, limits: Limits, relu: bool
    ) -> Tensor:
        """`rescale` within limits; with `relu`, the ReLU of the result's coordinates.

        The scale is weight / √(variance + eps), given as the variance, the weight and eps.
        """
        own = float(limits.fade), limits.step or _NO_LIMIT, limits.total or _NO_LIMIT
        (variance, weight, eps), formula = scale, self.moves.norms[any(limits), relu]
        args = x, p, variance.unsqueeze(-1), weight.unsqueeze(-1), q, eps
        dtype = self.dtype if relu else x.dtype
        return self._run(formula, *args, *(own if any(limits) else ()), dtype=dtype)

    def _sum(self, x: Tensor, c: Tensor, limit: float | None, relu: bool) -> Tensor:
        """A residual sum, likewise."""
        formula, own = self.moves.sums[limit is not None, relu], () if limit is None else (limit,)
        dtype = self.dtype if relu else _dtype(x, c)
        return self._run(formula, x, self._step(c), *own, dtype=dtype)

    def _has_hessian(self, points: int, average: Average) -> bool:
        """For wide vectors or few points, a Hessian costs more than the passes that it saves."""
        # Processes may have different numbers of points, yet must take the same way.
        enough, dim = average._processes is not None, self.manifold.dim
        plain = self.curvature is not None and average._positive and average._segments is None
        return plain and dim <= _WIDEST_HESSIAN and (enough or points >= dim)

    def _problem(self, x: Tensor, average: Average) -> Problem:
        numbers = cast(float, self.curvature), [*self.floats]
        given = self._scaled(x), average._weights.unsqueeze(-1)
        return Problem(*given, *numbers, self.dtype, average._processes)

    def _hessian(self, p: Tensor, x: Tensor, average: Average) -> Tensor:
        """At a mean, where a search ends at once."""
        return self.moves.search(self._scaled(to_widest(p)), *self._problem(x, average))[2]

    def _search(self, x: Tensor, average: Average, near: Tensor | None) -> Sequence[Tensor]:
        """The mean, the mean squared distance from it, and the Hessian of half that."""
        args = self._scaled(self._start(x, average, near)), *self._problem(x, average)
        mean, cost, hessian = self.moves.search(*args)
        mean, cost = self._unscaled(mean), self._unscaled(self._unscaled(cost))
        waits = not (on_gpu(x) and self.moves.search._kernels(args))
        if waits and any_of(lost := mean[..., :1].isnan(), average._processes):
            other, less = descend(self, x, average)  # which also starts from a point, or raises
            mean, cost = torch.where(lost, other, mean), torch.where(lost[..., 0], less, cost)
            hessian = torch.where(lost.unsqueeze(-1), self._hessian(mean, x, average), hessian)
        return mean, cost, hessian

    def _start(self, x: Tensor, average: Average, near: Tensor | None) -> Tensor:
        """The held points `near`, where they are finite."""
        if near is None:
            return to_widest(self._centroid(x, average))
        unknown = near == torch.inf
        if may_branch(near) and not unknown.any():
            return near
        return torch.where(unknown, self._centroid(x, average), near)

    def _sums_gradient(
        self, p: Tensor, x: Tensor, weights: Tensor, needs: Sequence[bool], *grads: Tensor
    ) -> list[Tensor] | None:
        if self._scale is not None:
            return None
        above = torch.cat([grads[1].unsqueeze(-1), grads[0]], -1)
        args = x, weights.unsqueeze(-1), p, *self.floats, torch.float64
        marks = [*needs[:2], *[False] * (len(args) - 2)]
        found = self.moves.sum_offsets._pull_back(above, *args, marks)
        return [*found[:-1], found[-1].squeeze(-1)] if needs[1] else found


def _dtype(p: Tensor, other: Tensor) -> torch.dtype:
    """A wide point that many rows share, such as their mean, doesn't widen them."""
    return torch.promote_types(p.dtype, other.dtype) if p.ndim >= other.ndim else other.dtype
