"""The iteration. No step is longer than its reach, which shrinks after one that raises the cost."""

import functools
import importlib
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rietrans.kernels.numerics import length_of
from rietrans.kernels.operator import Operator
from rietrans.kernels.processes import any_of, sum_over_processes

SURVEYS = 40
NEAR = 500
"""The last step is at most so many ε. It needs no survey, but the gradient takes its Hessian."""

UNSEEN = 1e-3
"""Over a shorter step, the cost's change may be lost in rounding."""

STALLED = 1e-4
"""Far out, rounding ends the search sooner: at a step this short that has not halved."""


class Problem(NamedTuple):
    """Lengths are in the unit of the formulas. The caller's `dtype` sets the precision."""

    x: Tensor
    weights: Tensor  # with a last axis
    curvature: float
    floats: list[float]
    dtype: torch.dtype
    processes: str | None


class Place(NamedTuple):
    """What a survey finds at a point. The scalars have a last axis."""

    point: Tensor
    pull: Tensor
    cost: Tensor
    step: Tensor
    down: Tensor
    hessian: Tensor

    @staticmethod
    def at(moves: Any, point: Tensor, p: Problem) -> "Place":
        sums, rows = moves.surveys[p.curvature > 0](p.x, p.weights, point, p.curvature, *p.floats)
        rows = rows.to(p.dtype).movedim(0, -2)
        hessian = (rows.mT @ rows).mul_(p.curvature)
        hessian.diagonal(0, -2, -1).add_(sums[..., :1])
        sums, hessian = (sum_over_processes(t, p.processes) for t in (sums, hessian))
        pull, (factor, failed) = sums[..., 2:], torch.linalg.cholesky_ex(hessian)
        step = torch.cholesky_solve(pull.to(p.dtype).unsqueeze(-1), factor).squeeze(-1)
        down = failed.unsqueeze(-1) != 0  # where the cost curves down, Newton might find a saddle
        return Place(point, pull, sums[..., 1:2], torch.where(down, pull, step), down, hessian)

    def where(self, mask: Tensor, other: "Place") -> "Place":
        return Place(*map(torch.where, [*[mask] * 5, mask.unsqueeze(-1)], self, other))


def by_torch(moves: Any, start: Tensor, p: Problem) -> tuple[Tensor, Tensor, Tensor]:
    unit, eps = abs(p.curvature) ** -0.5, torch.finfo(p.dtype).eps
    best = Place.at(moves, start, p)
    reach, done = torch.full_like(best.cost, unit), torch.zeros_like(best.down)
    before = torch.full_like(reach, torch.inf)
    for count in range(SURVEYS + 1):
        length = length_of(best.step).unsqueeze(-1)
        trial = moves.shift(best.point, best.step * (reach / length).clamp_max(1), *p.floats)
        gains = (2 * length < before) | (length > STALLED * (best.cost.sqrt() + unit))
        done |= ~torch.where(
            best.down, length > 32 * eps * unit, gains & (length > NEAR * eps * unit)
        )
        if count == SURVEYS or not any_of(~done, p.processes):
            break
        new, taken, before = Place.at(moves, trial, p), length.minimum(reach), length
        stays = done | ((new.cost > best.cost) & (taken > UNSEEN * unit))
        reach = torch.where(stays & ~done, taken / 4, reach.maximum(2 * taken))
        best = best.where(stays, new)
    trial = torch.where(done, trial, torch.nan)
    return trial, (best.cost[..., 0] - (best.pull * best.step).sum(-1)).relu(), best.hessian


class Search(Operator[tuple[Tensor, Tensor, Tensor]]):
    """From a start in float64 and a `Problem`: the mean, the cost, and the Hessian of half that.

    The cost is the mean squared distance. A mean that is not found is NaN.
    """

    _schema = (
        "(Tensor start, Tensor x, Tensor weights, float curvature, float[] floats, "
        "ScalarType dtype, str? processes) -> (Tensor, Tensor, Tensor)"
    )

    def __init__(self, name: str, moves: Any) -> None:
        def reference(start: Tensor, *problem: Any) -> tuple[Tensor, Tensor, Tensor]:
            return by_torch(moves, start, Problem(*problem))

        self._load = functools.cache(lambda name: importlib.import_module(name).Kernels(moves))
        super().__init__(
            name,
            reference,
            cpu=f"{__package__}.search_cpu",
            gpu=f"{__package__}.search_gpu",
            differentiable=0,
        )
