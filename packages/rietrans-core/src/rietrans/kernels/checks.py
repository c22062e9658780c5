"""Checks of arguments, and how invalid points are reported: by an error when asked, else by NaN."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rietrans._torch.precision import autocasting
from rietrans._torch.transforms import may_branch

SLACK = 1e-4
"""How far, relatively, `check` lets a point be off its manifold, in either dtype."""

FAR = 1e-2
"""How far off a point must be for its output to become NaN. bfloat16 rounding stays below."""

COMPLEX_ADVICE = (
    "the geometries are real, so keep both parts side by side: write a matrix A + iB as "
    "[[A, -B], [B, A]], and a vector or a signal's channels as [A, B]"
)


class DegeneratePointError(ValueError):
    """A point lies at the edge of its manifold: the layers accept it, but lose accuracy.

    Examples:
        >>> try:
        ...     rietrans.manifold("spd-lem", 2).check(torch.ones(2, 2))
        ... except rietrans.DegeneratePointError as error:
        ...     print(error)
        LogEuclidean(2, ...): the point is singular in torch.float32; add shrinkage, ...
    """


def as_count(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def as_real(name: str, value: Any) -> float:
    """`value` as a float, if it is a finite number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}")
    return float(value)


def as_probability(name: str, value: Any) -> float:
    """`value` as a float, if it lies between 0 and 1."""
    if not 0 <= as_real(name, value) <= 1:
        raise ValueError(f"{name} is a probability, so it must lie between 0 and 1; got {value}")
    return float(value)


def as_floating(owner: object, name: str, x: Any) -> Tensor:
    """`x` as a float32 or float64 tensor; half precision is promoted under autocast only."""
    if not isinstance(x, Tensor):
        raise TypeError(f"{owner}: {name} must be a torch.Tensor, got {type(x).__name__}")
    if x.dtype in (torch.float32, torch.float64):
        return x
    if x.dtype in (torch.float16, torch.bfloat16) and autocasting(x):
        return x.float()
    advice = COMPLEX_ADVICE if x.is_complex() else "convert it with .float()"
    raise TypeError(f"{owner}: {name} must be float32 or float64, got {x.dtype}; {advice}")


def expect_dense(owner: object, name: str, x: Tensor) -> None:
    if x.layout != torch.strided:
        raise TypeError(f"{owner}: {name} is sparse; convert it with .to_dense()")


def as_dense(owner: object, name: str, x: Any) -> Tensor:
    """`as_floating`, for an owner that takes no sparse tensor."""
    tensor = as_floating(owner, name, x)
    expect_dense(owner, name, tensor)
    return tensor


def expect_device(owner: object, name: str, x: Tensor, other: str, like: Tensor) -> None:
    """Raise unless they are on one device. A kernel would read the other one's memory."""
    if x.device != like.device and x.ndim and like.ndim:
        raise ValueError(
            f"{owner}: {name} is on {x.device} but {other} is on {like.device}; move one of them "
            "with .to()"
        )


def expect_shape(owner: object, name: str, x: Tensor, tail: Sequence[int]) -> None:
    """Raise unless the shape of `x` ends in `tail`."""
    if x.ndim < len(tail) or x.shape[x.ndim - len(tail) :] != tuple(tail):
        wanted = ", ".join(["...", *map(str, tail)])
        raise ValueError(f"{owner}: {name} must have shape [{wanted}], got {list(x.shape)}")


def as_points(manifold: Any, x: Any) -> Tensor:
    """`x`, if it has a dtype and a shape that the manifold's points can have."""
    points = as_floating(manifold, "x", x)
    expect_shape(manifold, "x", points, manifold.point_shape)
    return points


def as_sets(
    manifold: Any, x: Tensor, y: Tensor, names: tuple[str, str] = ("x", "y")
) -> tuple[torch.Size, Tensor, Tensor]:
    """The common batch shape of two sets of points, and each as [B, points, *point]."""
    expect_dense(manifold, names[0], x)
    expect_dense(manifold, names[1], y)
    axes = len(manifold.point_shape) + 1
    ends = zip(reversed(x.shape[:-axes]), reversed(y.shape[:-axes]), strict=False)
    if min(x.ndim, y.ndim) < axes or any(a != b and 1 not in (a, b) for a, b in ends):
        wanted = ", ".join(map(str, ["...", "points", *manifold.point_shape]))
        raise ValueError(
            f"{manifold}: {' and '.join(names)} must have shapes [{wanted}] whose leading axes "
            f"broadcast, got {list(x.shape)} and {list(y.shape)}"
        )
    batch = torch.broadcast_shapes(x.shape[:-axes], y.shape[:-axes])

    def flat(t: Tensor) -> Tensor:
        return t.expand(*batch, *t.shape[-axes:]).reshape(math.prod(batch), *t.shape[-axes:])

    rows = flat(x)
    return batch, rows, rows if y is x else flat(y)


def as_mean_operands(
    manifold: Any, x: Tensor, dim: int, weights: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The points and weights that sum to one, both with the averaged axis first."""
    batch = x.shape[: x.ndim - len(manifold.point_shape)]
    if not -len(batch) <= dim < len(batch):
        raise ValueError(f"{manifold}: dim={dim} is not a batch axis of shape {list(x.shape)}")
    dim %= len(batch)
    if batch[dim] == 0:
        raise ValueError(f"{manifold}: the mean of no points is undefined")
    x, even = x.movedim(dim, 0), weights is None
    weights = (
        x.new_ones(batch[dim]) if even else torch.as_tensor(weights, dtype=x.dtype, device=x.device)
    )
    if weights.shape == batch:
        weights = weights.movedim(dim, 0)
    elif weights.shape == (batch[dim],):
        weights = weights.reshape(-1, *[1] * (len(batch) - 1))
    else:
        wanted = f"[{batch[dim]}]" + f" or {list(batch)}" * (len(batch) > 1)
        raise ValueError(f"{manifold}: weights must have shape {wanted}, got {list(weights.shape)}")
    if not even and (not may_branch(weights) or (weights == 0).any()):
        x = _without_padding(manifold, x, weights == 0)
    mass = weights.sum(0)
    return x, weights / torch.where(mass > 0, mass, torch.nan)


def _without_padding(manifold: Any, x: Tensor, unused: Tensor) -> Tensor:
    """The origin in place of unused invalid points. Valid ones give their weight a gradient."""
    padding = unused & ~manifold.log0(x.detach()).isfinite().all(-1)
    padding = padding.reshape(padding.shape + (1,) * len(manifold.point_shape))
    return torch.where(padding, manifold._origin_like(x).detach(), x)


def raise_where(
    owner: object, bad: Tensor, reason: str, error: type[Exception] = ValueError
) -> None:
    """Raise for the first bad point, with its index and how many there are: for a `check`.

    Args:
        owner: The manifold.
        bad: Marks the points, in the batch's shape.
        reason: What follows the words "the point".
        error: The class to raise, such as `rietrans.DegeneratePointError`.

    Examples:
        >>> rietrans.extend.raise_where("Positive(2)", torch.tensor([False, True]), "is negative")
        Traceback (most recent call last):
        ValueError: Positive(2): the point at index [1] is negative (1 of 2 points)
    """
    if not bad.any():
        return
    index = bad.nonzero()[0].tolist()
    where = f" at index {index}" if index else ""
    count = f" ({int(bad.sum())} of {bad.numel()} points)" if bad.numel() > 1 else ""
    raise error(f"{owner}: the point{where} {reason}{count}")


def check_finite(manifold: Any, x: Tensor) -> None:
    """Raise for the first point that has a NaN or infinite entry."""
    raise_where(manifold, ~manifold._flattened(x).isfinite().all(-1), "has a NaN or infinite entry")


def nan_unless(x: Tensor, good: Tensor) -> Tensor:
    """`x`, with NaN wherever `good`, which has its leading axes, is false."""
    factor = torch.where(good, 1.0, torch.nan).to(x.dtype)
    return x * factor.reshape(good.shape + (1,) * (x.ndim - good.ndim))
