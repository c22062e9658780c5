"""The steps that normalisation, pooling and residuals are made of."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import torch
from torch import Tensor

from rietrans._geometry.average import Average
from rietrans._geometry.mean import frechet_mean
from rietrans.kernels.blockwise import broadcast_in_blocks
from rietrans.kernels.nearest import nearest_in_blocks
from rietrans.kernels.numerics import to_widest
from rietrans.kernels.processes import sum_over_processes
from rietrans.kernels.vectors import GAPS

if TYPE_CHECKING:
    from rietrans._geometry.manifold import Manifold

Mean = Literal["frechet", "centroid"]


class Limits(NamedTuple):
    """Those of a norm or a residual sum: whether steps fade, how long one may be, and their sum."""

    fade: bool = False
    step: Any = None
    total: Any = None


class Arithmetic:
    """How normalisation, pooling and residuals move a manifold's points.

    This class uses the manifold's required members. To be faster, replace any of its methods in a
    subclass, and name that as the manifold's `arithmetic`. It may *hold* points in a form of its
    own, such as coordinates or a wider dtype; it then replaces `shape`, `hold`, `release`, `exp0`,
    `log0`, `shift` and `offset` together. So it does with `embed`, `unembed` and `signs`.

    A step at p is given by its coordinates in the origin's basis, carried to p in parallel.

    Args:
        manifold: Where the points lie.
        dtype: That of the caller's points and coordinates. Held points and steps may be wider.

    Examples:
        >>> m = rietrans.manifold("poincare", 2)
        >>> a = m.arithmetic(m, torch.float32)
        >>> p = a.hold(m.random())
        >>> a.offset(p, a.shift(p, torch.tensor([0.5, -1.0]))).float()
        tensor([ 0.5000, -1.0000])
    """

    # What a subclass does in a way of its own.
    _embeds = _unembeds = _renormalises = _rescales = _averages = _has_mean = _bends = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)

        def own(*names: str) -> bool:
            return any(getattr(cls, name) is not getattr(Arithmetic, name) for name in names)

        cls._embeds, cls._unembeds = own("embed"), own("unembed")
        cls._renormalises, cls._rescales = own("renormalise"), own("rescale")
        cls._averages, cls._has_mean, cls._bends = own("mean", "hold"), own("mean"), own("hessian")

    def __init__(self, manifold: "Manifold", dtype: torch.dtype) -> None:
        self.manifold, self.dtype = manifold, dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one held point."""
        return self.manifold.point_shape

    def hold(self, x: Tensor) -> Tensor:
        """Held points from the manifold's own. An invalid one must lead to NaN."""
        return self.manifold._nan_if_invalid(x)

    def release(self, x: Tensor) -> Tensor:
        """The manifold's own points from held ones, in `dtype`."""
        return x.to(self.dtype)

    def exp0(self, c: Tensor) -> Tensor:
        """The held points with these coordinates."""
        return self.manifold.exp0(c)

    def log0(self, x: Tensor) -> Tensor:
        """The coordinates of held points, in `dtype`."""
        return self.manifold.log0(x).to(self.dtype)

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        """Take the step `c` from `p`, which gives p ⊕ exp0(c)."""
        m = self.manifold
        return m.exp(p, m.transport(m._origin_like(p), p, m.from_coords(c.to(p.dtype))))

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        """The shortest step from `p` to `x`."""
        m = self.manifold
        return m.to_coords(m.transport(p, m._origin_like(p), m.log(p, x)))

    def renormalise(self, x: Tensor) -> Tensor:
        """Held points that are fit to start a long chain of steps: without drift, or wider."""
        return x

    def embed(self, x: Tensor) -> Tensor:
        """Held points as vectors [..., len(signs)], whose averages `unembed` turns into points."""
        return self.log0(x)

    def unembed(self, a: Tensor) -> Tensor:
        """The held points that stand for averages of `embed`, which may be float64. 0 is E.

        Its gradient must be finite at zero, and wherever an average has no one nearest point.
        """
        return self.exp0(a.to(self.dtype))

    @property
    def signs(self) -> tuple[int, ...]:
        """The sᵢ of the squared chord Σ sᵢ(aᵢ − bᵢ)², which is dist² for near points."""
        return (1,) * self.manifold.dim

    def embed_coords(self, c: Tensor) -> Tensor:
        """For attention: `embed` of `exp0(c)` in `dtype`, which `unembed` must then take too.

        Where far points' chords would cancel in float32, it shortens `c` smoothly first.
        """
        return self.embed(self.exp0(c)).to(self.dtype) if self._embeds else c

    def all_distances(self, x: Tensor, y: Tensor) -> Tensor:
        """`cdist` of the manifold's own points: [B, N, *point] and [B, M, *point] to [B, N, M]."""
        return broadcast_in_blocks(self.manifold.dist, [x], [y])

    def euclidean_distances(self, a: Tensor, b: Tensor) -> Tensor:
        """A part for `all_distances`: those of vectors, which may be wider, in `dtype`.

        It takes a matrix product, and stays exact for near pairs.
        """
        return GAPS(a, b, self.dtype)

    def mean(self, x: Tensor, average: Average) -> Tensor:
        """The Fréchet means of held points: the manifold's own `mean`, or else by a search.

        A closed form must sum through `average.of`, since the points may form several segments or
        lie in several processes. The mean of an empty segment is the origin.
        """
        return frechet_mean(self, x, average)[0]

    def hessian(
        self, p: Tensor, x: Tensor, steps: Tensor, average: Average
    ) -> Callable[[Tensor], Tensor] | None:
        """For a mean's gradient: multiplies coordinates by the Hessian of half the average dist².

        `steps` lead from the means `p` to the points `x`. With None, autograd gives each product.
        """
        return None

    # These three are made of the others. They pass over all points, so they are worth a kernel.

    def sum_embedded(self, x: Tensor, weights: Tensor) -> Tensor:
        """Σ weights · embed(x) over the first axis, in float64."""
        return (to_widest(weights).unsqueeze(-1) * self.embed(x)).sum(0)

    def sum_offsets(self, p: Tensor, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Σ weights · offset(p, x) over the first axis, and the same of the squared lengths."""
        offsets = self.offset(p, x)
        weighted = weights.unsqueeze(-1) * offsets
        return weighted.sum(0), (weighted * offsets).sum((0, -1))

    def rescale(self, p: Tensor, x: Tensor, scale: Tensor, q: Tensor) -> Tensor:
        """Batch norm's shift(q, scale · offset(p, x)), for x [N, C] and the others [C].

        `BatchNorm` takes one of your own only without a `max_norm` and fading.
        """
        return self.shift(q, scale.unsqueeze(-1) * self.offset(p, x))

    def _nearest(self, x: Tensor, y: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The `k` least of `all_distances` in each row and their columns, without gradients."""

        def block(sets: slice, rows: slice, columns: slice) -> Tensor:
            return self.all_distances(x[sets, rows], y[sets, columns])

        return nearest_in_blocks(block, (*x.shape[:2], y.shape[1]), k)

    def _fuses(self, x: Tensor, limits: Limits) -> bool:
        """Whether it has `_norm` and `_sum`, which a `RowArithmetic` makes, for these points."""
        return False

    def _has_hessian(self, points: int, average: Average) -> bool:
        """Whether it has Newton's `_search` for this mean, as a `RowArithmetic` may."""
        return False

    def _centroid(self, x: Tensor, average: Average) -> Tensor:
        if average._segments is not None:
            return self.unembed(average.of(to_widest(self.embed(x))))
        sums = self.sum_embedded(x, average._weights)
        return self.unembed(sum_over_processes(sums, average._processes))


def as_mean(mean: object) -> Mean:
    if mean == "frechet" or mean == "centroid":
        return mean
    raise ValueError(f"mean must be 'frechet' or 'centroid', got {mean!r}")


def mean_for_layers(a: Arithmetic, x: Tensor, average: Average, kind: Mean = "frechet") -> Tensor:
    """The centroid, or `a.mean`, or the manifold's own where `a` has none and holds its points."""
    if kind == "centroid":
        return a._centroid(x, average)
    if a._averages or average._segments is not None or average._processes is not None:
        return a.mean(x, average)
    return a.manifold.mean(x, 0, average._weights.expand(x.shape[: x.ndim - len(a.shape)]))


def mean_and_variance(
    a: Arithmetic, x: Tensor, average: Average, kind: Mean, near: Tensor | None
) -> tuple[Tensor, Tensor]:
    """`mean_for_layers`, and the average squared distance from it, which a search finds anyway."""
    if kind == "frechet" and a._averages and not a._has_mean:
        return frechet_mean(a, x, average, near)
    mean = mean_for_layers(a, x, average, kind)
    return mean, sum_over_processes(a.sum_offsets(mean, x, average._weights)[1], average._processes)
