"""The Bures-Wasserstein metric."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from rietrans.extend import Average, StagedManifold
from rietrans.kernels.blockwise import ENTRIES
from rietrans.kernels.functions import Identity, Power
from rietrans.kernels.numerics import (
    base_coords,
    eye,
    length_of,
    may_branch,
    shorten_huge,
    symmetric,
    to_widest,
)
from rietrans.kernels.spectrum import EIGH, Spectrum
from rietrans_spd._math.bures_lift import aligned_root, carry
from rietrans_spd._math.spd import (
    SPD,
    MatrixArithmetic,
    check_scale,
    cholesky,
    congruent,
    positive,
    rounded_positive,
    scale_caveat,
)
from rietrans_spd.kernels import PAIR
from rietrans_spd.kernels.charts import CONVERT, EIGH_OF_COORDS, Chart
from rietrans_spd.kernels.coordinates import from_spectrum, from_symmetric, to_symmetric
from rietrans_spd.kernels.division import divided, pair_roots
from rietrans_spd.kernels.limits import Limits
from rietrans_spd.kernels.response import RESPONSE, bures_pair, respond

_NEAR = {torch.float32: 1e-4, torch.float64: 1e-2}  # of the traces, below which dist² cancels


class _Arithmetic(MatrixArithmetic):
    """A step from p to (I + L) p (I + L) has the coordinates of Lᵢⱼ √((λᵢ + λⱼ)/2), in p's axes."""

    manifold: "BuresWasserstein"

    def exp0(self, c: Tensor) -> Tensor:
        return self.manifold._coordinates.exp0(to_widest(c), self.dtype)

    def log0(self, x: Tensor) -> Tensor:
        return from_spectrum(rounded_positive(x), Power(0.5, offset=-1.0)).to(self.dtype)

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        v = to_symmetric(shorten_huge(to_widest(c)), self.manifold.n)
        step = divided(rounded_positive(p), v, self.dtype)
        return congruent(Limits.of(self.dtype).root(step).map(Identity()), p)

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        base = rounded_positive(p)
        root = base.map(Power(0.5))
        # With the optimal map T = I + L, this is (T p + p T) / 2.
        image = base.map(Power(-0.5)) @ rounded_positive(congruent(root, x)).map(Power(0.5)) @ root
        return from_symmetric(divided(base, symmetric(image) - p, self.dtype))

    def hessian(
        self, p: Tensor, x: Tensor, steps: Tensor, average: Average
    ) -> Callable[[Tensor], Tensor]:
        """From T p T = x, for the optimal map T: its change is a Lyapunov solution."""
        _, values, axes, _ = rounded_positive(p)
        sides, roots = values.sqrt().unsqueeze(-2), pair_roots(values)
        relative = rounded_positive(congruent(average.spread((axes * sides).mT), x))
        basis = (relative.vectors / average.spread(sides.mT)).to(self.dtype)
        inverse = relative.values.rsqrt()
        factors = (2 / (inverse.unsqueeze(-1) + inverse.unsqueeze(-2))).to(self.dtype)

        def times(c: Tensor) -> Tensor:
            v = axes.mT @ to_symmetric(c, self.manifold.n) @ axes * roots
            turned = basis.mT @ average.spread(v.to(self.dtype)) @ basis
            change = average.of(basis @ (turned * factors) @ basis.mT)
            return from_symmetric(axes @ (change * roots) @ axes.mT)

        return times

    def all_distances(self, x: Tensor, y: Tensor) -> Tensor:
        # Picking out the near pairs would make a GPU wait, and small sets don't fill the lanes.
        if not may_branch(x) or x.shape[1] * y.shape[1] < 256 or not len(x):
            return super().all_distances(x, y)
        return torch.stack([self._by_traces(*sets) for sets in zip(x, y, strict=True)])

    def _by_traces(self, x: Tensor, y: Tensor) -> Tensor:
        """dist² = tr x + tr y − 2 tr (y^½ x y^½)^½ on the pair kernel, unless that cancels."""
        p, q = positive(x), positive(y.unsqueeze(1))
        root = q.map(Power(0.5))
        weights = Spectrum(root, q.values.sqrt(), q.vectors), root, q.map(Power(-0.5))
        stage = p.vectors, p.core(Identity())
        traces = [s.map(Identity()).diagonal(0, -2, -1).sum(-1) for s in (p, q)]
        size = traces[0].unsqueeze(1) + traces[1].T
        square = size - 2 * bures_pair(stage, None, *weights, eye(root).expand_as(root))
        near = square < _NEAR[self.dtype] * size
        out, (i, j) = square.masked_fill(near, 1).sqrt().to(self.dtype), near.nonzero().T
        if not len(i):
            return out

        def exact(i: Tensor, j: Tensor) -> Tensor:
            return self.manifold.dist(x[i], y[j])

        step = max(1, ENTRIES // x[0].numel())
        some = zip(i.split(step), j.split(step), strict=True)
        parts = [checkpoint(exact, *pairs, use_reentrant=False) for pairs in some]
        return out.index_put((i, j), torch.cat(parts))


class BuresWasserstein(SPD, StagedManifold):
    """The optimal-transport metric, `spd-bwm`: ⟨V, W⟩_p = ½ tr(L W), where L p + p L = V.

    exp0(c) = (I + sym c)², where that base is positive; the layers need inputs near the identity.
    The response is ⟨(R x R)^½, R⁻¹Z⟩ − ⟨R, Z⟩ with R = I + γU.

    Args:
        n: The size of the matrices.
        weight_transport: `"cholesky"` carries a weight to P as L Z Lᵀ with L = chol(P), as the
            paper does. That is not an isometry, so it changes `response` only.

    Shape:
        A point is [n, n].

    Examples:
        >>> from rietrans_spd import BuresWasserstein
        >>> BuresWasserstein(2).mean(torch.stack([torch.eye(2), 9 * torch.eye(2)])).diag()
        tensor([4., 4.])
    """

    operators = (RESPONSE, PAIR, CONVERT, EIGH_OF_COORDS, EIGH)
    arithmetic = _Arithmetic
    radius, has_edge = 1.0, True
    _coordinates = Chart(0.5, 0.5, 0.5)

    def __init__(
        self, n: int, weight_transport: Literal["parallel", "cholesky"] = "parallel"
    ) -> None:
        super().__init__(n)
        if weight_transport not in ("parallel", "cholesky"):
            raise ValueError(
                f"weight_transport must be 'parallel' or 'cholesky', got {weight_transport!r}"
            )
        self._parallel = weight_transport == "parallel"

    def to_coords(self, v: Tensor) -> Tensor:
        return from_symmetric(v) / 2

    def from_coords(self, c: Tensor) -> Tensor:
        return 2 * to_symmetric(c, self.n)

    def exp0(self, c: Tensor) -> Tensor:
        return self._coordinates.exp0(c, c.dtype)

    def log0(self, x: Tensor) -> Tensor:
        return self._coordinates.log0(x)

    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        base = positive(p)
        limits = Limits.of(p.dtype)
        stretch = limits.point(eye(base.matrix) + base.lyapunov(symmetric(to_widest(v))))
        return limits.point(stretch @ base.map(Identity()) @ stretch).to(p.dtype)

    def log(self, p: Tensor, x: Tensor) -> Tensor:
        start, end = aligned_root(positive(p), positive(x), p.dtype)
        half = (end - start) @ start
        return (half + half.mT).to(p.dtype)

    def inner(self, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
        return ((positive(p).lyapunov(symmetric(to_widest(v))) * w).sum((-2, -1)) / 2).to(p.dtype)

    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        return carry(positive(p), positive(q), symmetric(to_widest(v)), p.dtype).to(p.dtype)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        start, end = aligned_root(positive(x), positive(y), x.dtype)
        return length_of((end - start).flatten(-2)).to(x.dtype) * (x != y).any((-2, -1))

    def geodesic(self, x: Tensor, y: Tensor, t: Tensor | float) -> Tensor:
        # `exp` of `log` would divide by the eigenvalues of x.
        start, end = aligned_root(positive(x), positive(y), x.dtype)
        t = torch.as_tensor(t, dtype=start.dtype, device=x.device)
        root = start + t[..., None, None] * (end - start)
        return Limits.of(x.dtype).point(root @ root.mT).to(x.dtype)

    def carry_weight(self, p: Tensor, v: Tensor) -> Tensor:
        if self._parallel:
            return super().carry_weight(p, v)
        factor = cholesky(p, p.dtype)
        return factor @ v @ factor.mT

    def caveat(self, x: Tensor) -> str | None:
        return scale_caveat(x)

    def check_for_training(self, x: Tensor) -> None:
        check_scale(self, x, 0.5)

    def stage(self, x: Tensor) -> tuple[Tensor, ...]:
        return self._coordinates.stage(x)

    def stage_coords(self, c: Tensor) -> tuple[Tensor, ...]:
        return self._coordinates.stage_coords(c)

    def respond(
        self, stage: tuple[Tensor, ...], fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        if self._parallel:
            return respond(self._coordinates, stage, fields, weight, bias)
        base = Limits.of(weight.dtype).root(to_symmetric(base_coords(weight, bias), self.n))
        root, inverse, z = base.map(Identity()), base.map(Power(-1)), to_symmetric(weight, self.n)
        factor = cholesky(to_widest(root) @ to_widest(root), to_widest(root).dtype).to(z.dtype)
        turn = inverse @ factor
        probe, offset = symmetric(turn @ z @ turn.mT), (factor @ z * factor).sum((1, 2, 3))
        return bures_pair(stage, fields, base, root, inverse, probe) - offset
