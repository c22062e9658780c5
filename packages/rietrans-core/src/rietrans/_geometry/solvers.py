"""The two iterations behind the Fréchet mean. Each sample stops on its own."""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

from rietrans._geometry.average import Average
from rietrans.kernels.processes import any_of, sum_over_processes

_STEPS = 200


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def local_pull(a: Any, p: Tensor, x: Tensor, average: Average) -> tuple[Tensor, Tensor]:
    """This process's part of the average step from `p` to the points, and of its squared length."""
    if average._segments is None:
        return cast(tuple[Tensor, Tensor], a.sum_offsets(p, x, average._weights))
    offsets = a.offset(average.spread(p), x)
    return average._local(offsets), average._local((offsets * offsets).sum(-1))


def descend(a: Any, x: Tensor, average: Average) -> tuple[Tensor, Tensor]:
    """The point that minimises the average of dist², and that, by descent in the `Arithmetic` a."""

    def origin() -> Any:
        return a.exp0(x.new_zeros(a.manifold.dim, dtype=a.dtype))

    def from_a_point() -> tuple[Tensor, Tensor, Tensor]:
        merits = average._weights
        if a.manifold._closed:  # the start decides among local means, so the order must not
            steps = a.offset(average.spread(a._centroid(x, average)), x)
            merits = (merits > 0) / (a.manifold.unit + _dot(steps, steps).squeeze(-1).sqrt())
        return _descend_from(average._best(x, merits, origin), a, x, average)

    # The average of the coordinates is no start: it lies opposite points around the cut locus.
    if not a._embeds:
        mean, cost, failed = from_a_point()
    else:
        mean, cost, failed = _descend_from(a._centroid(x, average), a, x, average)
        if any_of(failed, average._processes):  # far out, the centroid is lost in rounding first
            second, less, again = from_a_point()
            cost = torch.where(failed & ~again, less, cost)
            mean, failed = torch.where(_per_point(a, failed & ~again), second, mean), failed & again
    if failed.any():
        raise RuntimeError(
            f"{a.manifold}: the search for a mean did not converge ({int(failed.sum())} of "
            f"{failed.numel()}); the points may be too far out or apart"
        )
    return mean, cost.squeeze(-1)


def _per_point(a: Any, scalars: Tensor) -> Tensor:
    return scalars.reshape(scalars.shape[:-1] + (1,) * len(a.shape))


def _descend_from(
    start: Tensor, a: Any, x: Tensor, average: Average
) -> tuple[Tensor, Tensor, Tensor]:
    """Where the descent ends, the cost there, and whether that is no mean."""
    eps, group = torch.finfo(a.dtype).eps, average._processes

    def survey(p: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The pull of the points on p, its squared length, and their mean squared distance."""
        pull, cost = (sum_over_processes(part, group) for part in local_pull(a, p, x, average))
        return pull, _dot(pull, pull), cost.unsqueeze(-1)

    mean = a.renormalise(start)
    pull, size, cost = survey(mean)
    step, stuck = torch.ones_like(size), torch.zeros_like(size, dtype=torch.bool)
    for _ in range(_STEPS):
        moving = (size > (32 * eps) ** 2 * cost) & ~stuck
        if not any_of(moving, group):
            break
        trial = a.renormalise(a.shift(mean, step * pull))
        new_pull, new_size, new_cost = survey(trial)
        # The secant along the step gives the next step's length. A fixed length would overshoot
        # on widely spread points in negative curvature.
        secant = step / (1 - _dot(new_pull, pull) / size).clamp(0.5, 10)
        # Near the mean the cost's change is lost in rounding, and the pull must decide.
        decisive = (new_cost - cost).abs().minimum(size) > eps**0.75 * cost
        decisive &= (100 * new_size > size) | (new_cost > (1 + 1e-5) * cost)
        better = moving & torch.where(decisive, new_cost < cost, new_size < size)
        mean, pull = (
            torch.where(_per_point(a, better), trial, mean),
            torch.where(better, new_pull, pull),
        )
        size, cost = torch.where(better, new_size, size), torch.where(better, new_cost, cost)
        step = torch.where(better, secant.clamp_max(4), torch.where(moving, step / 4, step))
        rounding = size < (64 * eps) ** 2 * (cost + a.manifold.unit**2)
        stuck |= moving & ~better & (rounding | (step < 1e-3))
    # The last step needs no survey. It is NaN if any point is invalid.
    end = a.shift(mean, step * pull * ~(stuck | moving))
    return end, cost, size > 1e-8 * cost + eps * a.manifold.unit**2


def conjugate_gradients(
    apply: Callable[[Tensor], Tensor], target: Tensor, tolerance: float, _group: str | None = None
) -> Tensor:
    """Solve positive definite systems that are given as a product, each on its own.

    It branches on values, so call it inside an `Operator`. A system that 200 steps don't solve
    raises `RuntimeError`.

    Args:
        apply: Multiplies vectors [..., n] by their systems' matrices.
        target: The right-hand sides, [..., n].
        tolerance: The residual at which to stop, as a share of the target's length.

    Examples:
        >>> rietrans.extend.conjugate_gradients(lambda v: 4 * v, torch.ones(2), 1e-6)
        tensor([0.2500, 0.2500])
    """
    scale = target.abs().amax(-1, keepdim=True).clamp_min(torch.finfo(target.dtype).tiny)
    solution = 0 * target
    residual = direction = target / scale  # or the squares of a small gradient would underflow
    first = size = _dot(residual, residual)
    enough = size * tolerance**2
    for _ in range(_STEPS):
        if not any_of(moving := size > enough, _group):
            break
        image = apply(direction)
        step = torch.where(moving, size / _dot(direction, image), 0)
        solution, residual = solution + step * direction, residual - step * image
        before, size = size, _dot(residual, residual)
        direction = residual + torch.where(moving, size / before, 0) * direction
    else:
        if (size > enough.maximum(1e-8 * first)).any():
            raise RuntimeError(
                "conjugate gradients did not converge; the system is nearly singular, as for the "
                "gradient of a mean that is not unique"
            )
    return solution * scale
