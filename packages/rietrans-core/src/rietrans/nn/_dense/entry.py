"""Ways onto a manifold and off it."""

import math
import warnings
from typing import cast

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans._geometry.product import Product
from rietrans._torch.modes import modes
from rietrans._torch.precision import full_precision
from rietrans.kernels.checks import as_count, as_floating
from rietrans.kernels.numerics import length_of, may_branch, shorten_huge
from rietrans.kernels.vectors import share_kept, soft_clip_norm
from rietrans.nn._base.indices import as_indices
from rietrans.nn._base.layer import (
    Device,
    OnManifold,
    new_parameter,
    spread_of,
)
from rietrans.nn._base.limits import (
    Limit,
    Limited,
    MaxNorm,
    closed_limit,
    default_limit,
    is_auto,
    points_within,
    shortened,
)
from rietrans.nn._base.points import Points, as_tensor


class _Default(str):
    """Not an "auto" that was given, which meant a limit also in checkpoints without a record."""


_DEFAULT = cast(MaxNorm, _Default("auto"))


class Exp0(Limited):
    """`manifold.exp0` as a layer, which brings features onto a manifold.

    Args:
        manifold: Where the points are to lie.
        max_norm: Shortens the features smoothly, to less than this, as `Linear` does. `"auto"` is
            the limit of `Linear`, and also cuts what is longer than the manifold's `dtype_radius`,
            so that the point is never lost. None is no limit.

    Shape:
        [..., dim] to [..., *point].

    Examples:
        >>> m = rietrans.manifold("hyperboloid", 16)
        >>> rietrans.nn.Exp0(m)(torch.randn(32, 16)).shape
        torch.Size([32, 17])
    """

    _takes_sparse = True
    _fits_dtype: bool

    def __init__(self, manifold: Manifold, max_norm: MaxNorm = _DEFAULT) -> None:
        super().__init__(manifold)
        if max_norm is _DEFAULT:
            self._set_max_norm(max_norm, default_limit(manifold))
        else:
            self._limit_output(max_norm, manifold)
        self._set_limit("_fits_dtype", "auto" if is_auto(max_norm) else False, True, False)

    def _ends(self) -> tuple[None, Manifold]:
        return None, self.manifold

    def forward_points(self, c: Tensor | Points) -> Points:
        c = self._checked(as_tensor(c), m := self.manifold, True)
        with full_precision(c):
            c = (_fitted if self._fits_dtype else shortened)(m, c, self.max_norm)
        if modes.validating:
            self._warn_of_saturation(c)
        return points_within(m, c, self.max_norm)

    @torch.no_grad()
    def _warn_of_saturation(self, c: Tensor) -> None:
        m = self.manifold
        length, error = (t.double().norm(dim=-1) for t in (c, m.log0(m.exp0(c)) - c))
        if (lost := error > 0.01 * length.clamp_min(m.unit)).any():
            warnings.warn(
                f"{self}: exp0 saturates or wraps around for {int(lost.sum())} of {lost.numel()} "
                f"inputs, whose lengths reach {length.max():.3g}; scale the features, or leave "
                "max_norm at its default",
                stacklevel=2,
            )

    def extra_repr(self) -> str:
        return ", ".join([str(self.manifold), *self._shown_limit()])


def _fitted(m: Manifold, c: Tensor, limit: Limit) -> Tensor:
    """Coordinates within the limit, whose point their dtype holds."""
    if isinstance(m, Product) and (limit is None or isinstance(limit, list)):
        parts = m.factors, m._coords(c), limit or [None] * len(m.factors)
        return torch.cat([_fitted(*part) for part in zip(*parts, strict=True)], -1)
    assert not isinstance(limit, list)
    radius = m.dtype_radius(c.dtype)
    if radius is None:  # it then gets what a stored point would keep
        return soft_clip_norm(c, limit) if limit else m.log0(m.exp0(c))
    c = soft_clip_norm(c, limit)
    if isinstance(radius, Tensor):
        radius = radius.to(c.dtype)
    elif radius >= (limit or math.inf):
        return c
    if may_branch(c) and (not c.numel() or length_of(c.detach()).max().item() <= radius):
        return c
    c = shorten_huge(c)
    return c * share_kept(c, radius**2)


class Log0(OnManifold):
    """`manifold.log0` as a layer, which turns points into features.

    Args:
        manifold: Where the points lie.

    Shape:
        [..., *point] to [..., dim].

    Examples:
        >>> m = rietrans.manifold("spd-lem", 4)
        >>> rietrans.nn.Log0(m)(m.random(32)).shape
        torch.Size([32, 10])
    """

    _takes_sparse = True

    def _ends(self) -> tuple[Manifold, None]:
        return self.manifold, None

    def forward_points(self, x: Tensor | Points) -> Tensor:
        return self.take_points(x, self.manifold).coords()


class Embedding(Limited):
    """A table of learned points.

    Args:
        num: The number of points.
        manifold: Where the points lie.
        sparse: Gives the weight a sparse gradient, as in `torch.nn.Embedding`.
        max_norm: Shortens the coordinates smoothly, to less than this; the table is not changed.
            `"auto"` is the limit of `Linear` on a closed manifold, and no limit elsewhere.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        Indices [...] to points [..., *point].

    Attributes:
        weight: The points' coordinates, [num, dim].

    Examples:
        >>> m = rietrans.manifold("poincare", 5)
        >>> rietrans.nn.Embedding(100, m)(torch.tensor([3, 97])).shape
        torch.Size([2, 5])
    """

    def __init__(
        self,
        num: int,
        manifold: Manifold,
        *,
        sparse: bool = False,
        max_norm: MaxNorm = "auto",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(manifold)
        self.num, self.sparse = as_count("num", num), sparse
        self._set_max_norm(max_norm, closed_limit(manifold))
        self.weight = new_parameter(self, (self.num, manifold.dim), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw points about one `unit` from the origin, or a quarter of the `radius` if less."""
        m = self.manifold
        torch.nn.init.normal_(self.weight, std=spread_of(m) / math.sqrt(m.dim))

    def _ends(self) -> tuple[None, Manifold]:
        return None, self.manifold

    def forward_points(self, index: Tensor) -> Points:
        index = as_indices(index, self.num, "Embedding: the input", "point", self.weight)
        c = torch.nn.functional.embedding(index, self.weight, sparse=self.sparse)
        c = shortened(self.manifold, as_floating("Embedding", "the weight", c), self.max_norm)
        return points_within(self.manifold, c, self.max_norm)

    def extra_repr(self) -> str:
        return f"{self.num}, {self.manifold}" + ", sparse=True" * self.sparse
