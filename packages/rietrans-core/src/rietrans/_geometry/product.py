"""The product of manifolds."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic, mean_for_layers
from rietrans._geometry.average import Average
from rietrans._geometry.identity import Catalogue, Spec, identify
from rietrans._geometry.manifold import Manifold
from rietrans._geometry.staged import Stage, StagedManifold, respond_for, stage_for
from rietrans.kernels.checks import DegeneratePointError, as_count, as_points
from rietrans.kernels.numerics import length_and_inverse, safe_sqrt


def _split(x: Tensor, shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
    parts = x.split([math.prod(shape) for shape in shapes], -1)
    return [part.reshape(x.shape[:-1] + shape) for part, shape in zip(parts, shapes, strict=True)]


def _cat(parts: Sequence[Tensor]) -> Tensor:
    # Left to `cat`, torch.compile drops the promotion when the result is split again.
    dtype = reduce(torch.promote_types, [part.dtype for part in parts])
    return torch.cat([part.to(dtype) for part in parts], -1)


def _join(parts: Iterable[Tensor], shapes: Sequence[tuple[int, ...]]) -> Tensor:
    flat = [
        part.reshape(*part.shape[: part.ndim - len(shape)], math.prod(shape))
        for part, shape in zip(parts, shapes, strict=True)
    ]
    batch = torch.broadcast_shapes(*(part.shape[:-1] for part in flat))
    return _cat([part.expand(*batch, -1) for part in flat])


class _ProductArithmetic(Arithmetic):
    """Holds the factors' held points end to end, in the widest of their dtypes."""

    manifold: "Product"

    def __init__(self, manifold: "Product", dtype: torch.dtype) -> None:
        super().__init__(manifold, dtype)
        self._parts = [factor.arithmetic(factor, dtype) for factor in manifold.factors]
        self._shapes = [part.shape for part in self._parts]

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(math.prod(shape) for shape in self._shapes),)

    def _each(self, method: str, *operands: list[Tensor]) -> list[Tensor]:
        return [getattr(a, method)(*own) for a, *own in zip(self._parts, *operands, strict=True)]

    def hold(self, x: Tensor) -> Tensor:
        return _join(self._each("hold", self.manifold.split(x)), self._shapes)

    def exp0(self, c: Tensor) -> Tensor:
        return _join(self._each("exp0", self.manifold._coords(c)), self._shapes)

    def release(self, x: Tensor) -> Tensor:
        return _join(self._each("release", _split(x, self._shapes)), self.manifold._shapes)

    def log0(self, x: Tensor) -> Tensor:
        return _cat(self._each("log0", _split(x, self._shapes)))

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        parts = self._each("shift", _split(p, self._shapes), self.manifold._coords(c))
        return _join(parts, self._shapes)

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        return _cat(self._each("offset", _split(p, self._shapes), _split(x, self._shapes)))

    def embed(self, x: Tensor) -> Tensor:
        return _cat(self._each("embed", _split(x, self._shapes)))

    def unembed(self, a: Tensor) -> Tensor:
        parts = a.split([len(part.signs) for part in self._parts], -1)
        return _join(self._each("unembed", list(parts)), self._shapes)

    @property
    def signs(self) -> tuple[int, ...]:
        return tuple(sign for part in self._parts for sign in part.signs)

    def embed_coords(self, c: Tensor) -> Tensor:
        return _cat(self._each("embed_coords", self.manifold._coords(c)))

    def all_distances(self, x: Tensor, y: Tensor) -> Tensor:
        first, *rest = self._each("all_distances", self.manifold.split(x), self.manifold.split(y))
        return safe_sqrt(sum((part * part for part in rest), first * first))

    def mean(self, x: Tensor, average: Average) -> Tensor:
        pairs = zip(self._parts, _split(x, self._shapes), strict=True)
        return _join([mean_for_layers(a, part, average) for a, part in pairs], self._shapes)


class Product(StagedManifold):
    """The product of manifolds, in which squared distances add.

    A point is one vector: the factors' points, flattened and laid end to end. `join` makes one and
    `split` takes it apart. Coordinates are the factors', end to end.

    Args:
        factors: Manifolds, or their specs.

    Shape:
        A point is [the entries of all factors' points].

    Examples:
        >>> m = rietrans.Product(rietrans.manifold("poincare", 4), rietrans.manifold("spd-lem", 2))
        >>> [tuple(part.shape) for part in m.split(m.random(10))]
        [(10, 4), (10, 2, 2)]
    """

    arithmetic = _ProductArithmetic

    def __init__(self, *factors: Manifold | Spec) -> None:
        super().__init__()
        built = [
            Catalogue.build(f.name, *f.sizes, **f.options) if isinstance(f, Spec) else f
            for f in factors
        ]
        if not built or not all(isinstance(factor, Manifold) for factor in built):
            raise TypeError(f"Product takes one or more manifolds as arguments, got {factors!r}")
        self.factors: Any = torch.nn.ModuleList(built)
        self._shapes = [factor.point_shape for factor in built]
        self.dim = sum(factor.dim for factor in built)
        self.point_shape = (sum(map(math.prod, self._shapes)),)
        self.radius, self.unit = min(f.radius for f in built), min(f.unit for f in built)
        self.has_edge = not any(factor._closed for factor in built)
        self._sizes = tuple(built)
        identify(self)

    def split(self, x: Tensor) -> list[Tensor]:
        """Each factor's part of points or tangent vectors, in the factor's own shape."""
        return _split(as_points(self, x), self._shapes)

    def join(self, *parts: Tensor) -> Tensor:
        """Points or tangent vectors from one part for each factor; batch axes broadcast."""
        if len(parts) != len(self.factors):
            raise ValueError(f"{self}: join needs {len(self.factors)} parts, got {len(parts)}")
        return _join(
            [as_points(*pair) for pair in zip(self.factors, parts, strict=True)], self._shapes
        )

    def with_dim(self, dim: int) -> "Product":
        """Each factor gets its share of `dim`, in proportion to the coordinates that it has now."""
        missing, left, factors = as_count("dim", dim), self.dim, []
        for factor in self.factors:
            factors.append(factor.with_dim(max(1, -(-missing * factor.dim // left))))
            missing, left = missing - factors[-1].dim, left - factor.dim
        return Product(*factors)

    def _coords(self, c: Tensor) -> list[Tensor]:
        return list(c.split([factor.dim for factor in self.factors], -1))

    def _each(self, method: str, *points: Tensor) -> list[Any]:
        parts = zip(self.factors, *(_split(x, self._shapes) for x in points), strict=True)
        return [getattr(factor, method)(*own) for factor, *own in parts]

    def _from_each(self, method: str, c: Tensor) -> Tensor:
        pairs = zip(self.factors, self._coords(c), strict=True)
        return _join([getattr(factor, method)(own) for factor, own in pairs], self._shapes)

    def origin(
        self, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
    ) -> Tensor:
        return _join([f.origin(dtype=dtype, device=device) for f in self.factors], self._shapes)

    def to_coords(self, v: Tensor) -> Tensor:
        return _cat(self._each("to_coords", v))

    def from_coords(self, c: Tensor) -> Tensor:
        return self._from_each("from_coords", c)

    def exp0(self, c: Tensor) -> Tensor:
        return self._from_each("exp0", c)

    def log0(self, x: Tensor) -> Tensor:
        return _cat(self._each("log0", x))

    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        return _join(self._each("exp", p, v), self._shapes)

    def log(self, p: Tensor, x: Tensor) -> Tensor:
        return _join(self._each("log", p, x), self._shapes)

    def inner(self, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
        return torch.stack(self._each("inner", p, v, w)).sum(0)

    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        return _join(self._each("transport", p, q, v), self._shapes)

    def carry_weight(self, p: Tensor, v: Tensor) -> Tensor:
        return _join(self._each("carry_weight", p, v), self._shapes)

    def project(self, x: Tensor) -> Tensor:
        return _join(self._each("project", x), self._shapes)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        return safe_sqrt(torch.stack(self._each("dist", x, y)).square().sum(0))

    def check(self, x: Tensor) -> None:
        degenerate = None
        for factor, part in zip(self.factors, self.split(x), strict=True):
            try:
                factor.check(part)
            except DegeneratePointError as error:  # another factor may have a graver fault
                degenerate = degenerate or error
        if degenerate:
            raise degenerate

    def caveat(self, x: Tensor) -> str | None:
        return next(filter(None, self._each("caveat", x)), None)

    def check_for_training(self, x: Tensor) -> None:
        self._each("check_for_training", x)

    @property
    def point_model(self) -> object:
        models = [factor.point_model for factor in self.factors]
        return list(zip(self._shapes, models, strict=True)) if any(models) else None

    def fade_step(self, c: Tensor) -> Tensor:
        return _cat(
            [m.fade_step(own) for m, own in zip(self.factors, self._coords(c), strict=True)]
        )

    @property
    def _fades(self) -> bool:
        return any(factor._fades for factor in self.factors)

    def stage(self, x: Tensor) -> Stage:
        return tuple(
            stage_for(*pair, False) for pair in zip(self.factors, self.split(x), strict=True)
        )

    def stage_coords(self, c: Tensor) -> Stage:
        return tuple(
            stage_for(*pair, True) for pair in zip(self.factors, self._coords(c), strict=True)
        )

    def respond(self, stage: Stage, fields: Tensor | None, weight: Tensor, bias: Tensor) -> Tensor:
        return self._respond(stage, fields, weight, bias, False)

    def respond_faded(
        self, stage: Stage, fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        return self._respond(stage, fields, weight, bias, True)

    def _respond(
        self, stage: Stage, fields: Tensor | None, weight: Tensor, bias: Tensor, fade: bool
    ) -> Tensor:
        # Each factor goes its share of the way along the weight.
        rate = bias * length_and_inverse(weight)[1]
        parts = zip(self.factors, stage, self._coords(weight), strict=True)
        return torch.stack(
            [
                respond_for(m, own, fields, z, rate * length_and_inverse(z)[0], fade)
                for m, own, z in parts
            ]
        ).sum(0)

    @property
    def spec(self) -> Spec:
        """Its sizes are the factors' specs."""
        return Spec("product", tuple(factor.spec for factor in self.factors), {})

    def __repr__(self) -> str:
        return f"Product({self.extra_repr()})"
