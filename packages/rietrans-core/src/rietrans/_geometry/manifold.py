"""The interface that every geometry implements."""

import abc
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.average import Average
from rietrans._geometry.closed_forms import settle
from rietrans._geometry.guards import guard_methods
from rietrans._geometry.identity import Catalogue, Spec, identify, sizes_and_options
from rietrans._geometry.resizing import resized
from rietrans._geometry.stamps import check_stamps, stamp
from rietrans._torch.internals import forward_mode, parameter_table, transformed
from rietrans._torch.transforms import may_branch
from rietrans.kernels.checks import (
    FAR,
    SLACK,
    as_count,
    as_mean_operands,
    as_sets,
    check_finite,
    nan_unless,
    raise_where,
)
from rietrans.kernels.numerics import base_coords, safe_sqrt, straight_through
from rietrans.kernels.operator import Operator


class Manifold(torch.nn.Module, abc.ABC):
    """A Riemannian manifold with an origin and an orthonormal basis of its tangent space there.

    A subclass sets `dim` and `point_shape` and writes the abstract methods. The rest have
    defaults that it may replace with something faster.

    `p` and `q` are base points, `x` and `y` points, `v` and `w` tangent vectors, all of shape
    [..., *point_shape]; `c` holds coordinates in the basis, [..., dim]. Batch axes broadcast.
    Shapes and dtypes are checked, and autocast is switched off, before a subclass's method runs.

    Examples:
        >>> m = rietrans.manifold("spd-aim", 3)
        >>> p, x = m.random(), m.random(10)
        >>> torch.allclose(m.exp(p, m.log(p, x)), x, atol=1e-5)
        True
    """

    dim: int
    """The number of coordinates."""
    point_shape: tuple[int, ...]
    """The shape in which one point or tangent vector is stored."""
    radius: float = math.inf
    """`log0` undoes `exp0` for coordinates shorter than this."""
    radius_share: float = 0.95
    """The share of the `radius` within which the layers put their outputs.

    Lower it if responses jump and don't fade."""
    has_edge: bool = False
    """Whether the `radius` is where the manifold ends. If not, it closes up there."""
    unit: float = 1.0
    """The scale of `random` points and of the conformance kit's; lower it for high curvature."""
    operators: ClassVar[tuple[Operator[Any], ...]] = ()
    """The geometry's operators with kernels, for `which_backend` and `rietrans list`."""
    arithmetic: ClassVar[type[Arithmetic]] = Arithmetic
    """How means, normalisation, pooling and residuals move its points."""

    _takes_sparse: ClassVar[bool] = False
    _kind: ClassVar[str] = "generic"  # of the response that this base class gives
    # `settle` sets these for each subclass.
    _route: ClassVar[str]  # the `_kind` of its response
    _has_fade: ClassVar[bool]
    _has_pair_kernels: ClassVar[bool]
    _fades_as_moves: ClassVar[bool]
    _checks_first_batch: ClassVar[bool]
    _sizes: tuple[Any, ...]
    _options: dict[str, Any]
    _handle: str
    _description: str

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        guard_methods(cls)
        settle(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        self._sizes, self._options = sizes_and_options(cls, args, kwargs)
        identify(self)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        identify(self)

    @abc.abstractmethod
    def origin(
        self, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
    ) -> Tensor:
        """The origin E, of shape `point_shape`."""

    @abc.abstractmethod
    def to_coords(self, v: Tensor) -> Tensor:
        """The coordinates of a tangent vector at the origin."""

    @abc.abstractmethod
    def from_coords(self, c: Tensor) -> Tensor:
        """The tangent vector at the origin with coordinates `c`."""

    @abc.abstractmethod
    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        """The end of the geodesic that leaves `p` with velocity `v`."""

    @abc.abstractmethod
    def log(self, p: Tensor, x: Tensor) -> Tensor:
        """The velocity at `p` of the shortest geodesic to `x`."""

    @abc.abstractmethod
    def inner(self, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
        """The inner product of two tangent vectors at `p`, of the batch's shape."""

    @abc.abstractmethod
    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        """Carry `v` in parallel along the shortest geodesic from `p` to `q`."""

    @abc.abstractmethod
    def project(self, x: Tensor) -> Tensor:
        """The valid point nearest to `x`."""

    def exp0(self, c: Tensor) -> Tensor:
        """The point at distance ‖c‖ from the origin in the direction of `c`."""
        return self.exp(self._origin_like(c), self.from_coords(c))

    def log0(self, x: Tensor) -> Tensor:
        """The coordinates of `x`: the inverse of `exp0`."""
        return self.to_coords(self.log(self._origin_like(x), self._nan_if_invalid(x)))

    def norm(self, p: Tensor, v: Tensor) -> Tensor:
        """The length of a tangent vector at `p`. Its gradient at zero is zero."""
        return safe_sqrt(self.inner(p, v, v))

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        """The length of the shortest geodesic. It is exactly zero between equal tensors."""
        return self.norm(x, self.log(x, y)) * self._flattened(x != y).any(-1)

    def cdist(self, x: Tensor, y: Tensor) -> Tensor:
        """`dist` of all pairs: [..., N, *point] and [..., M, *point] to [..., N, M].

        It is as accurate as `dist`, in memory of the order of its result.
        """
        batch, rows, columns = as_sets(self, x, y)
        out = self.arithmetic(self, x.dtype).all_distances(rows, columns)
        return out.reshape(*batch, *out.shape[1:])

    def topk(self, queries: Tensor, table: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The distances and indices, each [..., k], of the points of `table` nearest to each query.

        `table` is [M, *point], or a batch of tables as in `cdist`. The search is exact, and never
        holds all distances. The nearest comes first, and of equal distances the lower index. An
        invalid point has the distance NaN and comes last. The distances have `dist`'s gradient.

        Examples:
            >>> m = rietrans.manifold("hyperboloid", 1)
            >>> table = m.exp0(torch.tensor([[-2.0], [0.5], [3.0]]))
            >>> m.topk(m.origin(), table, 2)
            (tensor([0.5000, 2.0000]), tensor([1, 0]))
        """
        shape, axes = self.point_shape, len(self.point_shape)
        shared = table.ndim == axes + 1  # by all queries, so that it need not be repeated
        x = queries.reshape(-1, *shape) if shared and not queries.is_sparse else queries
        batch, x, y = as_sets(self, x, table, ("queries", "table"))
        if (k := as_count("k", k)) > y.shape[1]:
            raise ValueError(f"{self}: k is {k}, but the table has only {y.shape[1]} points")
        with torch.no_grad():
            distances, indices = self.arithmetic(self, x.dtype)._nearest(x.detach(), y.detach(), k)
        learns = torch.is_grad_enabled() and any(
            t.requires_grad for t in (x, y, *self.parameters())
        )
        if learns or transformed() or forward_mode():
            found = y[torch.arange(len(y), device=y.device).view(-1, 1, 1), indices]
            distances = straight_through(self.dist(x.unsqueeze(2), found), distances)
        outer = queries.shape[: queries.ndim - axes] if shared else (*batch, x.shape[1])
        return distances.reshape(*outer, k), indices.reshape(*outer, k)

    def geodesic(self, x: Tensor, y: Tensor, t: Tensor | float) -> Tensor:
        """The point a fraction `t` of the way from `x` to `y`; `t` broadcasts with the batch."""
        t = torch.as_tensor(t, dtype=x.dtype, device=x.device)
        return self.exp(x, t.reshape(t.shape + (1,) * len(self.point_shape)) * self.log(x, y))

    def mean(self, x: Tensor, dim: int = 0, weights: Tensor | None = None) -> Tensor:
        """The Fréchet mean over batch axis `dim`; a negative `dim` counts from the last batch axis.

        `weights` has one entry per point of that axis, or the batch's shape, and a positive sum.
        A point of weight 0 counts for nothing, even if it is invalid, as padding often is.
        """
        x, shares = as_mean_operands(self, x, dim, weights)
        a = self.arithmetic(self, x.dtype)
        positive = weights is None or (may_branch(shares) and bool((shares >= 0).all()))
        return a.release(a.mean(a.hold(x), Average(shares, positive=positive)))

    def centroid(self, x: Tensor, dim: int = 0, weights: Tensor | None = None) -> Tensor:
        """A mean in closed form, with the arguments of `mean`: the average of an embedding.

        That is `log0` unless the geometry has a better one. On a flat manifold it equals `mean`.
        """
        x, weights = as_mean_operands(self, x, dim, weights)
        a = self.arithmetic(self, x.dtype)
        return a.release(a._centroid(a.hold(x), Average(weights)))

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        """x ⊕ y: from `x`, the step that leads from the origin to `y`, carried in parallel."""
        a = self.arithmetic(self, x.dtype)
        return a.release(a.shift(a.hold(x), self.log0(y)))

    def random(
        self,
        *batch: int,
        generator: torch.Generator | None = None,
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        """Random points about one `unit` from the origin, and well within `radius`."""
        c = torch.randn(*batch, self.dim, generator=generator, dtype=dtype, device=device)
        c = c * (self.unit / math.sqrt(self.dim))
        length = torch.linalg.vector_norm(c, dim=-1, keepdim=True)
        return self.exp0(c / torch.hypot(torch.ones_like(length), length / (0.8 * self.radius)))

    def check(self, x: Tensor) -> None:
        """Raise `ValueError` with the reason and the first bad index unless all are valid."""
        check_finite(self, x)
        raise_where(
            self, ~(self._distance_off(x) <= SLACK), "is off the manifold; project() moves it there"
        )

    def caveat(self, x: Tensor) -> str | None:
        """Why the layers would do badly on these valid points; `validate()` warns of it."""
        return None

    def check_for_training(self, x: Tensor) -> None:
        """Raise if no layer could learn from these points, or warn if it would learn badly.

        A layer calls it on its first training batch. That may hold invalid points, as padding.
        """

    @property
    def point_model(self) -> object:
        """What gives a stored point its meaning, if it has none apart from this geometry.

        Layers hand points to another manifold only if that has an equal one. None, the default,
        is for points that stand for themselves, as a covariance does under any metric.
        """
        return None

    def response(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Σ over channels of ⟨Log_P(x), A⟩_P: [..., C, *point], [K, C, dim], [K, C] → [..., K].

        For a weight z with direction u and a bias γ, P = exp0(γu), and A is z transported to P.
        """
        base = self.exp0(base_coords(weight, bias))
        carried = self.carry_weight(base, self.from_coords(weight))
        x = self._nan_if_invalid(x).unsqueeze(-len(self.point_shape) - 2)
        return self.inner(base, self.log(base, x), carried).sum(-1)

    def fade_step(self, c: Tensor) -> Tensor:
        """The step `c`, shrinking to zero as its end nears the cut locus, where `log` jumps.

        If a geometry writes this, the layers respond to these steps, and so are continuous.
        """
        return c

    def dtype_radius(self, dtype: torch.dtype) -> float | Tensor | None:
        """The length up to which `dtype` holds the point `exp0(c)`; None if it is not known.

        `Exp0` then forms each point, and hands on what that keeps.
        """
        return None

    def carry_weight(self, p: Tensor, v: Tensor) -> Tensor:
        """How `response` carries a weight from the origin to `p`: by parallel transport."""
        return self.transport(self._origin_like(p), p, v)

    @property
    def spec(self) -> Spec:
        """The name, sizes and options, which rebuild all of it but its parameters."""
        return Spec(Catalogue.names_of(type(self))[0], self._sizes, dict(self._options))

    def with_dim(self, dim: int) -> Self:
        """The smallest manifold like this one with at least `dim` coordinates.

        It has another first size, the same other sizes and options, and this one's parameters.
        """
        twin: Self = resized(self, as_count("dim", dim))
        return twin

    def extra_repr(self) -> str:
        options = [f"{key}={value!r}" for key, value in self._options.items()]
        return ", ".join([*map(str, self._sizes), *options])

    def named_modules(
        self, memo: set[torch.nn.Module] | None = None, *args: Any, **kwargs: Any
    ) -> Iterator[tuple[str, torch.nn.Module]]:
        """A manifold with parameters is listed once, however many layers or sizes share them.

        `torch.func.functional_call` would not put back parameters that it met twice.
        """
        tables = [parameter_table(part) for _, part in super().named_modules()]
        key: Any = (type(self), *(id(table) for table in tables if table))
        if memo is None or key not in memo:
            yield from super().named_modules(memo, *args, **kwargs)
        if memo is not None and any(tables):
            memo.add(key)

    def get_extra_state(self) -> Tensor:
        """The spec as a tensor, by which a checkpoint of another geometry is refused."""
        return stamp(self)

    def set_extra_state(self, state: Tensor) -> None:
        """Nothing is restored: the spec has been compared already."""

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        # Layers share their manifold, and safetensors refuses entries that share memory.
        for name, _ in [*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)]:
            if not keep_vars and prefix + name in destination:
                destination[prefix + name] = destination[prefix + name].clone()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        check_stamps(self, state_dict, prefix)
        state_dict.setdefault(f"{prefix}_extra_state", self.get_extra_state())
        super()._load_from_state_dict(state_dict, prefix, *args)

    @property
    def _closed(self) -> bool:
        return self.radius < math.inf and not self.has_edge

    @property
    def _fades(self) -> bool:
        return self._closed and self._has_fade

    def _origin_like(self, like: Tensor) -> Tensor:
        return self.origin(dtype=like.dtype, device=like.device)

    def _flattened(self, x: Tensor) -> Tensor:
        """Each point as one vector."""
        return x.flatten(-len(self.point_shape)) if self.point_shape else x.unsqueeze(-1)

    def _distance_off(self, x: Tensor) -> Tensor:
        """How far each point is from the manifold, relative to its size."""
        x = x.detach()
        nearest = self.project(x)
        size = self._flattened(nearest).abs().amax(-1).clamp_min(torch.finfo(x.dtype).tiny)
        return self._flattened(x - nearest).abs().amax(-1) / size

    def _nan_if_invalid(self, x: Tensor) -> Tensor:
        return nan_unless(x, self._distance_off(x) <= FAR)


guard_methods(Manifold)
