"""The record that layers hand from one to the next."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.flat import FlatManifold
from rietrans._geometry.manifold import Manifold
from rietrans._torch.internals import is_hooked
from rietrans._torch.precision import full_precision
from rietrans._torch.transforms import may_branch
from rietrans.kernels.checks import as_points
from rietrans.kernels.numerics import length_of


class Points:
    """A batch of points, in the form in which a `Layer` happened to compute them.

    The next layer asks for the form that it needs. Where both work on coordinates, no point is
    ever made, which saves time and stays right where the dtype could not hold it.

    Args:
        manifold: Where they lie.
        x: The points, as the manifold stores them.

    Shape:
        `x` and `points()` are [..., *manifold.point_shape]. `coords()`, and the `c` of
        `from_coords`, are [..., manifold.dim]. `held(a)` is [..., *a.shape].

    Attributes:
        bound: No point's coordinates are longer than this.

    Examples:
        >>> spd = rietrans.manifold("spd-lem", 3)
        >>> x = rietrans.nn.Points(spd, spd.random(8))
        >>> x.points().shape, x.coords().shape
        (torch.Size([8, 3, 3]), torch.Size([8, 6]))
        >>> m = rietrans.manifold("klein", 2)  # which in float32 holds no point beyond 8
        >>> x = rietrans.nn.Points.from_coords(m, torch.tensor([30.0, 0]))
        >>> x.coords(), m.log0(x.points()).round()
        (tensor([30.,  0.]), tensor([8., 0.]))
    """

    _holder: Arithmetic
    _rectified = False
    _inside = False  # each factor's coordinates are within its radius, and so are any shorter ones

    def __init__(self, manifold: Manifold, x: Tensor) -> None:
        self.manifold, self.bound, self._tensor = manifold, math.inf, x
        # "coords" are those that `log0` would give back; "any coords" may lie beyond the radius.
        self._form: Literal["points", "coords", "any coords", "held"] = "points"

    @staticmethod
    def from_coords(manifold: Manifold, c: Tensor, bound: float = math.inf) -> "Points":
        """The points `exp0(c)`. A true `bound` within the radius lets `c` be handed on."""
        x = Points(manifold, c)
        x.bound, x._inside = bound, bound <= manifold.radius
        x._form = "coords" if x._inside else "any coords"
        return x

    @staticmethod
    def from_held(arithmetic: Arithmetic, held: Tensor) -> "Points":
        """The points that an arithmetic holds."""
        x = Points(arithmetic.manifold, held)
        x._form, x._holder = "held", arithmetic
        return x

    @staticmethod
    def _from_relu(arithmetic: Any, c: Tensor) -> "Points":
        """The output of a layer that has done the work of the ReLU after it."""
        m, curved = arithmetic.manifold, (arithmetic.curvature or 0) > 0
        x = Points.from_coords(m, c, m.radius if curved else math.inf)  # which is then the diameter
        x._rectified = True
        return x

    @property
    def dtype(self) -> torch.dtype:
        """That of the points and of their coordinates."""
        return self._holder.dtype if self._form == "held" else self._tensor.dtype

    def points(self) -> Tensor:
        """The points as the manifold stores them, [..., *point]."""
        if self._form == "held":
            with full_precision(self._tensor):
                return self._holder.release(self._tensor)
        if self._form == "points":
            return as_points(self.manifold, self._tensor)
        return self.manifold.exp0(self._tensor)

    def coords(self) -> Tensor:
        """`log0` of the points, [..., dim]."""
        m, x = self.manifold, self._tensor
        if self._form == "coords":
            return x
        if not self._has_coords():
            return m.log0(self.points())
        if self._form == "held":
            with full_precision(x):
                c = self._holder.log0(x)
            return c if m.radius == math.inf else _within_domain(m, c)
        return _within_domain(m, x)

    def held(self, arithmetic: Arithmetic) -> Tensor:
        """The points as an arithmetic of their manifold holds them."""
        with full_precision(self._tensor):
            if self._has_coords():
                return arithmetic.exp0(self.coords())
            return arithmetic.hold(self.points())

    def through(self, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        """Call any module: a `Layer` with this record, and another with the points as a tensor.

        A layer with a hook counts as another. Pass the result to `take_points`.
        """
        return hand_to(module, self, *args, **kwargs)

    def _with_tensor(self, tensor: Tensor) -> "Points":
        """Other points or coordinates of the same form and bound."""
        x = Points(self.manifold, tensor)
        x.bound, x._form, x._inside = self.bound, self._form, self._inside
        return x

    def _has_coords(self) -> bool:
        """Whether the coordinates can be had without making the points."""
        if self._form in ("points", "coords"):
            return self._form == "coords"
        return self.manifold.radius == math.inf or isinstance(self.manifold, FlatManifold)

    @property
    def _batch(self) -> torch.Size:
        if self._form == "held":
            axes = len(self._holder.shape)
        else:
            axes = len(self.manifold.point_shape) if self._form == "points" else 1
        return self._tensor.shape[: self._tensor.ndim - axes]


def as_tensor(x: Any) -> Any:
    """The points of a record, also within a plain tuple or list; anything else as it is."""
    if type(x) in (tuple, list) and any(isinstance(item, Points) for item in x):
        return type(x)(map(as_tensor, x))
    return x.points() if isinstance(x, Points) else x


def takes_points(module: torch.nn.Module) -> bool:
    """Whether it is a layer whose call no subclass, patch or hook has come between."""
    cls = type(module)
    own = cls.forward is getattr(cls, "_plain_forward", None) and "forward" not in vars(module)
    return own and cls.__call__ is torch.nn.Module.__call__ and not is_hooked(module)


def hand_to(module: torch.nn.Module, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a module on a record or a tensor, and get a record back if it can give one."""
    if isinstance(x, (Points, Tensor)) and takes_points(module):
        return module(x, *args, _as_record=True, **kwargs)
    keywords = {name: as_tensor(value) for name, value in kwargs.items()}
    return module(*map(as_tensor, (x, *args)), **keywords)


def _within_domain(m: Manifold, c: Tensor) -> Tensor:
    """`log0(exp0(c))`, computed only beyond the radius, since it costs more than a flat layer."""
    beyond = length_of(c.detach()) >= m.radius
    if not may_branch(c):
        return torch.where(beyond.unsqueeze(-1), m.log0(m.exp0(c)), c)
    return c.index_put((beyond,), m.log0(m.exp0(c[beyond]))) if beyond.any() else c
