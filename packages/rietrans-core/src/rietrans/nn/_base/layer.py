"""What all layers share: taking points in, and giving points out."""

import functools
import inspect
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.identity import same_manifold
from rietrans._geometry.manifold import Manifold
from rietrans._geometry.stamps import check_stamps
from rietrans._torch.internals import traced, transformed
from rietrans._torch.modes import modes
from rietrans._torch.precision import full_precision
from rietrans.kernels.checks import (
    DegeneratePointError,
    as_floating,
    expect_dense,
    expect_device,
    expect_shape,
    raise_where,
)
from rietrans.kernels.numerics import length_of
from rietrans.nn._base.points import Points, as_tensor, takes_points

Device = torch.device | str | None


class Layer(torch.nn.Module):
    """The base of all layers here, and of your own if they are to hand coordinates on.

    A subclass writes `forward_points`, with any arguments, in place of `forward`. It passes each
    input that is points through `take_points`, and returns `Points` or a plain tensor. It then
    takes and gives tensors as any module does, and `Points` within a `Sequential` or a `Residual`.

    Shape:
        Called alone, from [..., *source.point_shape] to [..., *target.point_shape]. Those
        are the manifolds that it names in `take_points` and in the `Points` that it returns.

    Examples:
        >>> from rietrans.nn import Layer, Points
        >>> class Halfway(Layer):
        ...     def __init__(self, manifold):
        ...         super().__init__()
        ...         self.manifold = manifold
        ...     def forward_points(self, x):
        ...         x = self.take_points(x, self.manifold)
        ...         return Points.from_coords(self.manifold, x.coords() / 2, x.bound / 2)
        >>> Halfway(rietrans.manifold("spd-lem", 1))(torch.tensor([[9.0]])).round(decimals=4)
        tensor([[3.]])
        >>> m = rietrans.manifold("poincare", 4)
        >>> model = rietrans.nn.Sequential(rietrans.nn.Exp0(m), Halfway(m), rietrans.nn.MLR(m, 3))
        >>> model(torch.randn(8, 4)).shape  # no point of the ball is formed on the way
        torch.Size([8, 3])
    """

    _takes_sparse = False
    _untrained = True
    _before_relu: Any = None
    """`forward_points`, if a ReLU is next. It may do that too, and then says so in its `Points`."""

    def forward_points(self, *args: Any, **kwargs: Any) -> Any:
        """The layer's work, from tensors or `Points` to `Points` or a tensor."""
        raise NotImplementedError(f"{type(self).__name__} needs a method forward_points")

    @functools.wraps(lambda self, x: None, assigned=())  # torch.export reads the arguments' names
    def forward(
        self, *args: Any, _as_record: bool = False, _relu: bool = False, **kwargs: Any
    ) -> Any:
        """`forward_points`, with a tensor for its `Points` unless the first argument is one."""
        out = (self._before_relu if _relu else self.forward_points)(*args, **kwargs)
        return out if _as_record or (args and isinstance(args[0], Points)) else as_tensor(out)

    _plain_forward: Any = forward
    _points_named: Any = forward_points

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """`forward` takes the names of the arguments, where they are not just `x`."""
        super().__init_subclass__(**kwargs)
        if cls.forward_points is not cls._points_named and "_before_relu" not in vars(cls):
            cls._before_relu = None
        if cls.forward_points is not cls._points_named and "forward" not in vars(cls):
            forward: Any = Layer.forward
            if list(inspect.signature(cls.forward_points).parameters) != ["self", "x"]:
                defaults = forward.__kwdefaults__
                forward = FunctionType(forward.__code__, globals())
                forward.__kwdefaults__ = defaults
                forward.__wrapped__ = cls.forward_points
            cls.forward = cls._plain_forward = forward  # type: ignore[method-assign]
        cls._points_named = cls.forward_points

    def take_points(self, x: Tensor | Points, manifold: Manifold) -> Points:
        """`Points`, or a tensor [..., *point], as `Points` of `manifold`, after every check."""
        taken = self._taken_points(x, manifold)
        if self.training and not traced() and self._untrained:
            # Coordinates that are handed on are a layer's own work, which no user can scale.
            self._check_first_batch(taken, isinstance(x, Points) and x._form.endswith("coords"))
        return taken

    def _check_first_batch(self, x: Points, hidden: bool) -> None:
        """It waits for the device, so no later step does it, and no recorded graph holds it."""
        given = x._tensor
        blind = transformed() or given.device.type == "meta" or not given.numel()
        if blind or not torch.is_grad_enabled():
            return
        if given.is_cuda and torch.cuda.is_current_stream_capturing():
            return
        m = x.manifold
        looks = not hidden and m._checks_first_batch
        if looks and any(parameter.requires_grad for parameter in self.parameters()):
            with torch.no_grad():
                m.check_for_training(x.points())
            for part in self.modules():  # which would say the same again
                if isinstance(part, Layer):
                    part._untrained = False
        self._untrained = False

    def _taken_points(self, x: Tensor | Points, manifold: Manifold) -> Points:
        if isinstance(x, Points) and x._has_coords() and same_manifold(x.manifold, manifold):
            c = self._checked(x.coords(), manifold, True)
            if x._form == "coords" and c is x._tensor and x.manifold is manifold:
                taken = x
            else:
                taken = Points.from_coords(manifold, c, x.bound)
                taken._form = "coords"  # whatever their bound, they are in the domain now
            if modes.validating:
                length = length_of(taken._tensor.detach())
                reason = f"has coordinates longer than the bound {x.bound:g} that its layer gave"
                raise_where(manifold, length > 1.001 * x.bound, reason)
            return taken
        if isinstance(x, Points) and x.manifold is not manifold:
            expect_same_points(f"{type(self).__name__} is given", x.manifold, manifold)
        return Points(manifold, self._checked(as_tensor(x), manifold, False))

    def _checked(self, x: Any, manifold: Manifold, coords: bool) -> Tensor:
        tensor = as_floating(type(self).__name__, "the input", x)
        if not (self._takes_sparse and manifold._takes_sparse):
            expect_dense(type(self).__name__, "the input", tensor)
        self._check_input(tensor, (manifold.dim,) if coords else manifold.point_shape)
        if modes.validating:
            _validate(manifold, tensor, coords)
        return tensor

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        """Raise unless `x` suits the layer, when each of its points has the shape `item`."""
        expect_shape(self, "the input", x, item)

    def _ends(self) -> tuple[Manifold | None, Manifold | None]:
        """The manifolds of the input and of the output, as far as they are known."""
        return None, None

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        check_stamps(self, state_dict, prefix)  # before the layer or any child is overwritten
        super()._load_from_state_dict(state_dict, prefix, *args)


class OnManifold(Layer):
    """The base of our layers. It prints in one line, as torch's do, though manifolds are children.

    It leads from its `manifold` to the same, unless it has none and names its `_ends`.
    """

    def __init__(self, *manifold: Manifold) -> None:
        super().__init__()
        if manifold:
            self.manifold = as_manifold("manifold", *manifold)

    def _ends(self) -> tuple[Manifold | None, Manifold | None]:
        return self.manifold, self.manifold

    def extra_repr(self) -> str:
        return str(self.manifold)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"


def moved(x: Points, move: Callable[[Arithmetic, Tensor], Tensor]) -> Points:
    """For a layer that moves or averages points as their manifold's `Arithmetic` holds them."""
    a = x.manifold.arithmetic(x.manifold, x.dtype)
    with full_precision(x._tensor):
        return Points.from_held(a, move(a, x.held(a)))


def ends_of(module: torch.nn.Module) -> tuple[Manifold | None, Manifold | None]:
    """The manifolds that a module takes and gives, unless a hook or a subclass may change them."""
    return module._ends() if isinstance(module, Layer) and takes_points(module) else (None, None)


def expect_same_points(what: str, got: Manifold | None, wanted: Manifold | None) -> None:
    """Raise if `wanted` would read a point of `got` as another point."""
    if got is None or wanted is None or got.point_model == wanted.point_model:
        return
    if got._description == wanted._description:
        raise ValueError(
            f"{what} points of another {got}, whose parameters would drift apart from this one's; "
            "give both layers one manifold, or for another size its with_dim()"
        )
    raise ValueError(
        f"{what} points of {got}, not of {wanted}, where they would be other points; lead from "
        "the one to the other by a Linear, or by Log0 and Exp0"
    )


def as_manifold(name: str, value: object) -> Manifold:
    if not isinstance(value, Manifold):
        raise TypeError(
            f"{name} must be a Manifold, such as rietrans.manifold('poincare', 16); got {value!r}"
        )
    return value


def spread_of(m: Manifold) -> float:
    """How far from the origin a new layer puts its points."""
    return min(m.unit, m.radius / 4)


def expect_points_axis(layer: Layer, name: str, x: Tensor, item: tuple[int, ...]) -> None:
    """Raise unless `x` is [..., an axis of this name, *item]."""
    if x.ndim <= len(item) or x.shape[x.ndim - len(item) :] != item:
        wanted = ", ".join(map(str, ["...", name, *item]))
        raise ValueError(f"{layer}: the input must have shape [{wanted}], got {list(x.shape)}")


def new_parameter(
    layer: Layer, shape: tuple[int, ...], device: Device, dtype: torch.dtype | None
) -> torch.nn.Parameter:
    empty = torch.empty(shape, device=device, dtype=dtype)
    return torch.nn.Parameter(as_floating(type(layer).__name__, "dtype", empty))


def in_dtype_of(layer: Layer, own: Tensor, x: Tensor | Points) -> Tensor:
    """One of the layer's tensors, if it has the dtype and the device of the input."""
    name = type(layer).__name__
    own = as_floating(name, "the weight", own)
    expect_device(name, "the input", x if isinstance(x, Tensor) else x._tensor, "the layer", own)
    if own.dtype != x.dtype:
        raise TypeError(
            f"{name}: the input is {x.dtype} but the layer expects {own.dtype}; "
            f"convert the input with .to({own.dtype}) or the layer with .to({x.dtype})"
        )
    return own


@torch.no_grad()  # an activation checkpoint must save the same tensors with and without it
def _validate(source: Manifold, x: Tensor, coords: bool) -> None:
    if coords:
        raise_where(source, ~x.isfinite().all(-1), "has a NaN or infinite entry")
        return
    try:
        source.check(x)
    except DegeneratePointError as error:
        warnings.warn(str(error), stacklevel=2)
    if caveat := source.caveat(x):
        warnings.warn(f"{source}: {caveat}", stacklevel=2)
