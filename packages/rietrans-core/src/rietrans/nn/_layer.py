"""What all layers share: taking points in, and giving points out."""

import abc
import math
import warnings
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor

from rietrans._arguments import expect_shape, floating, real
from rietrans._arithmetic import Arithmetic
from rietrans._faults import DegeneratePointError, refuse
from rietrans._manifold import Manifold
from rietrans._modes import modes
from rietrans._precision import full_precision
from rietrans._stamps import check_stamps

MaxNorm = float | Literal["auto"] | None
Device = torch.device | str | None
_Forward = TypeVar("_Forward", bound=Callable[..., Any])


def as_manifold(name: str, value: object) -> Manifold:
    if not isinstance(value, Manifold):
        raise TypeError(
            f"{name} must be a Manifold, such as rietrans.manifold('poincare', 16); got {value!r}"
        )
    return value


def resolve_max_norm(max_norm: MaxNorm, target: Manifold | None) -> float | None:
    if isinstance(max_norm, str) and max_norm == "auto":
        return 0.95 * target.radius if target is not None and target.radius < math.inf else None
    if max_norm is not None and real("max_norm", max_norm) <= 0:
        raise ValueError(f"max_norm must be positive, 'auto' or None, got {max_norm!r}")
    return None if max_norm is None else float(max_norm)


def hands_over(forward: _Forward) -> _Forward:
    """Mark a `forward` that takes `_coords_in` and `_coords_out`, which a user's would not.

    `_coords_in` is None for points, and for their coordinates a bound on the length.
    """
    forward._hands_over = True  # type: ignore[attr-defined]
    return forward


class Stamped(torch.nn.Module):
    """Refuses a checkpoint of another geometry before it or any child is overwritten."""

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        check_stamps(self, state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args)


class Layer(Stamped, abc.ABC):
    """A map between manifolds that can also take and give coordinates, for `Sequential`."""

    @abc.abstractmethod
    def _ends(self) -> tuple[Manifold | None, Manifold | None]:
        """The manifolds of the input and of the output; None for plain numbers."""

    def _reach(self, incoming: float) -> float:
        """A bound on the length of the output's coordinates, from one on the input's."""
        return math.inf

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        """Raise unless `x` suits the layer, when each of its points has the shape `item`."""
        expect_shape(self, "the input", x, item)

    def _accept(self, x: Tensor, source: Manifold, coords: bool) -> Tensor:
        x = floating(type(self).__name__, "the input", x)
        self._check_input(x, (source.dim,) if coords else source.point_shape)
        if modes.validating:
            _validate(source, x, coords)
        return x

    def _new_parameter(
        self, shape: tuple[int, ...], device: Device, dtype: torch.dtype | None
    ) -> torch.nn.Parameter:
        empty = torch.empty(shape, device=device, dtype=dtype)
        return torch.nn.Parameter(floating(type(self).__name__, "dtype", empty))

    def _matching(self, own: Tensor, x: Tensor) -> Tensor:
        """One of the layer's tensors, if it has the dtype of the input."""
        name = type(self).__name__
        own = floating(name, "the weight", own)
        if own.dtype != x.dtype:
            raise TypeError(
                f"{name}: the input is {x.dtype} but the layer expects {own.dtype}; "
                f"convert the input with .to({own.dtype}) or the layer with .to({x.dtype})"
            )
        return own

    def __repr__(self) -> str:  # one line, as torch's layers print, though manifolds are children
        return f"{type(self).__name__}({self.extra_repr()})"


class CoordinateLayer(Layer):
    """A layer that computes its output's coordinates."""

    @abc.abstractmethod
    def _ends(self) -> tuple[Manifold, Manifold | None]: ...

    @abc.abstractmethod
    def _transform(self, x: Tensor, coords: bool) -> Tensor:
        """The output's coordinates, from points or, if `coords`, from their coordinates."""

    @hands_over
    def forward(
        self, x: Tensor, *, _coords_in: float | None = None, _coords_out: bool = False
    ) -> Tensor:
        (source, target), coords = self._ends(), _coords_in is not None
        c = self._transform(self._accept(x, source, coords), coords)
        return c if _coords_out or target is None else target.exp0(c)


class OnManifold(Layer):
    """A layer from a manifold to itself."""

    def __init__(self, manifold: Manifold) -> None:
        super().__init__()
        self.manifold = as_manifold("manifold", manifold)

    def _ends(self) -> tuple[Manifold, Manifold]:
        return self.manifold, self.manifold

    def extra_repr(self) -> str:
        return str(self.manifold)


class MovingLayer(OnManifold):
    """A layer that moves or averages points through the manifold's `Arithmetic`."""

    @abc.abstractmethod
    def _move(self, a: Arithmetic, x: Tensor) -> Tensor:
        """Held points from held points."""

    @hands_over
    def forward(
        self, x: Tensor, *, _coords_in: float | None = None, _coords_out: bool = False
    ) -> Tensor:
        x = self._accept(x, self.manifold, _coords_in is not None)
        a = self.manifold._arithmetic(x.dtype)
        with full_precision(x):
            moved = self._move(a, a.from_points(x) if _coords_in is None else a.from_coords(x))
            return a.to_coords(moved) if _coords_out else a.to_points(moved)


def _validate(source: Manifold, x: Tensor, coords: bool) -> None:
    if coords:
        refuse(source, ~x.isfinite().all(-1), "has a NaN or infinite entry")
        return
    try:
        source.check(x)
    except DegeneratePointError as error:
        warnings.warn(str(error), stacklevel=2)
    if caveat := source.caveat(x):
        warnings.warn(f"{source}: {caveat}", stacklevel=2)
