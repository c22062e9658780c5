"""The checks that run before each method of a manifold, whoever wrote it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from torch import Tensor

from rietrans._torch.precision import full_precision
from rietrans.kernels.checks import (
    FAR,
    as_floating,
    expect_dense,
    expect_device,
    expect_shape,
    nan_unless,
)

# What each leading argument of a manifold's methods is: Point-shaped, Coordinates or Free.
_GUARDED = {
    "to_coords": "P",
    "from_coords": "C",
    "exp": "PP",
    "log": "PP",
    "inner": "PPP",
    "transport": "PPP",
    "project": "P",
    "exp0": "C",
    "log0": "P",
    "dist": "PP",
    "norm": "PP",
    "geodesic": "PP",
    "mean": "P",
    "centroid": "P",
    "add": "PP",
    "cdist": "PP",
    "topk": "PP",
    "check": "P",
    "response": "PCF",
}


def guard_methods(cls: type) -> None:
    """Guard those methods of the interface that a manifold's class itself defines."""
    for name, kinds in _GUARDED.items():
        if inspect.isfunction(method := cls.__dict__.get(name)):
            outside = name == "response" and not cls.__module__.startswith("rietrans.")
            setattr(cls, name, _guarded(_screening(method) if outside else method, kinds))


def _screening(response: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Wrap a plugin's own `response`, whose closed form would take any tensor for a point."""

    @functools.wraps(response)
    def wrapper(self: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return nan_unless(
            response(self, x, *args, **kwargs), (self._distance_off(x) <= FAR).all(-1)
        )

    return wrapper


def _guarded(method: Callable[..., Any], kinds: str) -> Callable[..., Any]:
    """Wrap a manifold's method to check its tensors and run it outside autocast."""
    names = list(inspect.signature(method).parameters)[1 : len(kinds) + 1]

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        given = [*args, *(kwargs.pop(name) for name in names[len(args) :] if name in kwargs)]
        if len(given) < len(kinds):
            raise TypeError(f"{self}.{method.__name__} needs {', '.join(names)}")
        for i, (name, kind) in enumerate(zip(names, kinds, strict=False)):
            given[i] = x = as_floating(self, name, given[i])
            if not self._takes_sparse:
                expect_dense(self, name, x)
            if i:
                expect_device(self, name, x, names[0], given[0])
            if kind != "F":
                expect_shape(self, name, x, self.point_shape if kind == "P" else (self.dim,))
            if x.dtype != given[0].dtype:
                raise TypeError(
                    f"{self}: {names[0]} is {given[0].dtype} but {name} is {x.dtype}; "
                    "convert one of them"
                )
        if kinds == _GUARDED["response"]:
            _expect_channels(self, *given)
        with full_precision(given[0]):
            return method(self, *given, **kwargs)

    return wrapper


def _expect_channels(manifold: Any, x: Tensor, weight: Tensor, bias: Tensor) -> None:
    if weight.ndim != 3 or bias.shape != weight.shape[:2]:
        raise ValueError(
            f"{manifold}: weight and bias must have shapes [K, C, {manifold.dim}] and [K, C], "
            f"got {list(weight.shape)} and {list(bias.shape)}"
        )
    expect_shape(manifold, "x", x, (weight.shape[1], *manifold.point_shape))
