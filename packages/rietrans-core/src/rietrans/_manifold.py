"""The interface that every geometry implements."""

import abc
import inspect
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from rietrans._arithmetic import Arithmetic, PointArithmetic
from rietrans._faults import FAR, SLACK, check_finite, poison, refuse
from rietrans._guards import guard_methods
from rietrans._identity import enrol
from rietrans._mean import normalised_weights
from rietrans._numerics import anchors, safe_sqrt
from rietrans._stamps import check_stamps, stamp

if TYPE_CHECKING:
    from rietrans.kernels import Kernels


class Spec(NamedTuple):
    """What rebuilds a manifold: `rietrans.manifold(spec.name, *spec.sizes, **spec.options)`."""

    name: str
    sizes: tuple[Any, ...]
    options: dict[str, Any]


class Manifold(torch.nn.Module, abc.ABC):
    """A Riemannian manifold with an origin and an orthonormal basis of its tangent space there.

    A subclass sets `dim` and `point_shape` and writes the abstract methods. The rest have
    defaults that it may replace with something faster.

    `p` and `q` are base points, `x` and `y` points, `v` and `w` tangent vectors, all of shape
    [..., *point_shape]; `c` holds coordinates in the basis, [..., dim]. Batch axes broadcast.
    Shapes and dtypes are checked, and autocast is switched off, before a subclass's method runs.
    """

    dim: int
    """The number of coordinates."""
    point_shape: tuple[int, ...]
    """The shape in which one point or tangent vector is stored."""
    radius: float = math.inf
    """`log0` undoes `exp0` for coordinates shorter than this."""
    unit: float = 1.0
    """The scale of `random` points and of the conformance kit's; lower it for high curvature."""
    operators: ClassVar[tuple["Kernels", ...]] = ()
    """The compiled operators that the geometry uses."""
    arithmetic: ClassVar[type[Arithmetic]] = PointArithmetic
    """How normalisation, pooling and residuals move points; internal, as `kernels` is."""

    _sizes: tuple[Any, ...]
    _options: dict[str, Any]
    _handle: str
    _recipe: str

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        guard_methods(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Arguments without a default are sizes and the others options, so `spec` needs no code.
        self = super().__new__(cls)
        parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        places = [p for p in named if p.kind != p.KEYWORD_ONLY]
        given = dict(zip((p.name for p in places), args, strict=False)) | kwargs
        sizes = [given.pop(p.name, None) for p in places if p.default is p.empty]
        self._sizes = (*sizes, *args[len(places) :])
        self._options = {p.name: p.default for p in named if p.default is not p.empty} | given
        enrol(self)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        enrol(self)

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
        return self.to_coords(self.log(self._origin_like(x), self._screened(x)))

    def norm(self, p: Tensor, v: Tensor) -> Tensor:
        """The length of a tangent vector at `p`. Its gradient at zero is zero."""
        return safe_sqrt(self.inner(p, v, v))

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        """The length of the shortest geodesic. It is exactly zero between equal tensors."""
        return self.norm(x, self.log(x, y)) * self._flat(x != y).any(-1)

    def geodesic(self, x: Tensor, y: Tensor, t: Tensor | float) -> Tensor:
        """The point a fraction `t` of the way from `x` to `y`; `t` broadcasts with the batch."""
        t = torch.as_tensor(t, dtype=x.dtype, device=x.device)
        return self.exp(x, t.reshape(t.shape + (1,) * len(self.point_shape)) * self.log(x, y))

    def mean(self, x: Tensor, dim: int = 0, weights: Tensor | None = None) -> Tensor:
        """The Fréchet mean over batch axis `dim`; a negative `dim` counts from the last batch axis.

        `weights` has one entry per point of that axis, or the batch's shape, and a positive sum.
        """
        x, weights = normalised_weights(self, x, dim, weights)
        a = self._arithmetic(x.dtype)
        return a.to_points(a.searched_mean(a.from_points(x), weights))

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
        refuse(self, ~(self._offset(x) <= SLACK), "is off the manifold; project() moves it there")

    def caveat(self, x: Tensor) -> str | None:
        """Why the layers would do badly on these valid points; `validate()` warns of it."""
        return None

    def response(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Σ over channels of ⟨Log_P(x), A⟩_P: [..., C, *point], [K, C, dim], [K, C] → [..., K].

        For a weight z with direction u and a bias γ, P = exp0(γu), and A is z transported to P.
        """
        base = self.exp0(anchors(weight, bias))
        carried = self.carry_weight(base, self.from_coords(weight))
        x = self._screened(x).unsqueeze(-len(self.point_shape) - 2)
        return self.inner(base, self.log(base, x), carried).sum(-1)

    def carry_weight(self, p: Tensor, v: Tensor) -> Tensor:
        """How `response` carries a weight from the origin to `p`: by parallel transport."""
        return self.transport(self._origin_like(p), p, v)

    @property
    def spec(self) -> Spec:
        """The name, sizes and options. Two manifolds are the same if their specs are equal."""
        from rietrans._registry import names_of  # the registry needs this class

        return Spec(names_of(type(self))[0], self._sizes, dict(self._options))

    def extra_repr(self) -> str:
        options = [f"{key}={value!r}" for key, value in self._options.items()]
        return ", ".join([*map(str, self._sizes), *options])

    def named_modules(
        self, memo: set[torch.nn.Module] | None = None, *args: Any, **kwargs: Any
    ) -> Iterator[tuple[str, torch.nn.Module]]:
        """A manifold with parameters is listed once, however many layers share it.

        `torch.func.functional_call` would not put back the parameters of one that it met twice.
        """
        yield from super().named_modules(memo, *args, **kwargs)
        if memo is not None and any(part._parameters for _, part in super().named_modules()):
            memo.add(self)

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

    def _arithmetic(self, dtype: torch.dtype) -> Arithmetic:
        return self.arithmetic(self, dtype)

    def _same_as(self, other: "Manifold") -> bool:
        alike = type(self) is type(other) and self._recipe == other._recipe
        return self is other or (alike and not list(self.parameters()))

    def _origin_like(self, like: Tensor) -> Tensor:
        return self.origin(dtype=like.dtype, device=like.device)

    def _flat(self, x: Tensor) -> Tensor:
        """Each point as one vector."""
        return x.flatten(-len(self.point_shape)) if self.point_shape else x.unsqueeze(-1)

    def _offset(self, x: Tensor) -> Tensor:
        """How far each point is from the manifold, relative to its size."""
        x = x.detach()
        nearest = self.project(x)
        size = self._flat(nearest).abs().amax(-1).clamp_min(torch.finfo(x.dtype).tiny)
        return self._flat(x - nearest).abs().amax(-1) / size

    def _screened(self, x: Tensor) -> Tensor:
        return poison(x, self._offset(x) <= FAR)


guard_methods(Manifold)
