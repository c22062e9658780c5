"""The affine-invariant metric."""

from collections.abc import Callable

import torch
from torch import Tensor

from rietrans.extend import Average, StagedManifold
from rietrans.kernels.functions import Exp, Identity, Log, Power
from rietrans.kernels.numerics import length_of, to_widest
from rietrans.kernels.spectrum import EIGH, Spectrum
from rietrans_spd._math.spd import SPD, MatrixArithmetic, congruent, positive, rounded_positive
from rietrans_spd.kernels.charts import CONVERT, EIGH_OF_COORDS, Chart
from rietrans_spd.kernels.coordinates import Invariant
from rietrans_spd.kernels.limits import Limits
from rietrans_spd.kernels.response import RESPONSE, respond


def _relative(whiten: Tensor, x: Tensor) -> Spectrum:
    """The spectrum of a point, whitened by p^(−½)."""
    return Spectrum.of_positive(congruent(whiten, positive(x).map(Identity())))


class _Arithmetic(MatrixArithmetic):
    """Transport from the identity to p is the congruence with p^½."""

    manifold: "AffineInvariant"

    def exp0(self, c: Tensor) -> Tensor:
        return self.manifold._coordinates.exp0(to_widest(c), self.dtype)

    def log0(self, x: Tensor) -> Tensor:
        return self.manifold._metric.coords_of(rounded_positive(x), Log()).to(self.dtype)

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        return congruent(rounded_positive(p).map(Power(0.5)), self.exp0(c))

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        relative = rounded_positive(congruent(rounded_positive(p).map(Power(-0.5)), x))
        return self.manifold._metric.coords_of(relative, Log())

    def hessian(
        self, p: Tensor, x: Tensor, steps: Tensor, average: Average
    ) -> Callable[[Tensor], Tensor]:
        """In a step's axes it multiplies by δ coth δ, for half the difference δ of eigenvalues."""
        metric = self.manifold._metric
        _, values, axes, _ = Spectrum.of(metric.matrix(steps.to(self.dtype)))
        half = ((values.unsqueeze(-1) - values.unsqueeze(-2)).abs() / 2).clamp_min(1e-9)
        factors = (half / half.tanh()).to(self.dtype)

        def times(c: Tensor) -> Tensor:
            turned = axes.mT @ average.spread(metric.matrix(c.to(self.dtype))) @ axes
            return metric.coords(average.of(axes @ (turned * factors) @ axes.mT))

        return times


class AffineInvariant(SPD, StagedManifold):
    """The metric `spd-aim`: ⟨V, W⟩_p = ⟨p^(−½) V p^(−½), p^(−½) W p^(−½)⟩, exp0(c) = expm(sym c).

    Distances don't change when the signals are mixed linearly. The response is
    ⟨logm(R x R), Z⟩ with R = expm(−γU/2), which costs one decomposition per (input, weight) pair.

    Args:
        n: The size of the matrices.
        alpha: With `beta`, the inner product α⟨V, W⟩ + β tr V tr W at the identity. It is positive.
        beta: It must exceed −α / n.

    Shape:
        A point is [n, n].

    Examples:
        >>> from rietrans_spd import AffineInvariant
        >>> AffineInvariant(2).mean(torch.stack([torch.eye(2), 9 * torch.eye(2)])).diag()
        tensor([3., 3.])
    """

    operators = (RESPONSE, CONVERT, EIGH_OF_COORDS, EIGH)
    arithmetic = _Arithmetic

    def __init__(self, n: int, alpha: float = 1.0, beta: float = 0.0) -> None:
        super().__init__(n)
        self._metric = Invariant(self.n, alpha, beta)
        self._coordinates = Chart(0.0, *self._metric.scales)

    def dtype_radius(self, dtype: torch.dtype) -> float:
        return self._metric.dtype_radius(dtype)

    def to_coords(self, v: Tensor) -> Tensor:
        return self._metric.coords(v)

    def from_coords(self, c: Tensor) -> Tensor:
        return self._metric.matrix(c)

    def exp0(self, c: Tensor) -> Tensor:
        return self._coordinates.exp0(c, c.dtype)

    def log0(self, x: Tensor) -> Tensor:
        return self._coordinates.log0(x)

    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        base = positive(p)
        step = Spectrum.of(congruent(base.map(Power(-0.5)), to_widest(v)))
        limits = Limits.of(p.dtype)
        end = limits.times(2, 2).of_logarithm(step).map(Exp())
        return limits.point(congruent(base.map(Power(0.5)), end)).to(p.dtype)

    def log(self, p: Tensor, x: Tensor) -> Tensor:
        base = positive(p)
        step = _relative(base.map(Power(-0.5)), x).map(Log())
        return congruent(base.map(Power(0.5)), step).to(p.dtype)

    def inner(self, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
        whiten = positive(p).map(Power(-0.5))
        first, second = (self._metric.coords(congruent(whiten, to_widest(t))) for t in (v, w))
        return (first * second).sum(-1).to(p.dtype)

    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        base = positive(p)
        whiten = base.map(Power(-0.5))
        carry = base.map(Power(0.5)) @ _relative(whiten, q).map(Power(0.5)) @ whiten
        return congruent(carry, to_widest(v)).to(p.dtype)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        step = self._metric.coords(_relative(positive(x).map(Power(-0.5)), y).map(Log()))
        return length_of(step).to(x.dtype) * (x != y).any((-2, -1))

    def stage(self, x: Tensor) -> tuple[Tensor, ...]:
        return self._coordinates.stage(x)

    def stage_coords(self, c: Tensor) -> tuple[Tensor, ...]:
        return self._coordinates.stage_coords(c)

    def respond(
        self, stage: tuple[Tensor, ...], fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        return respond(self._coordinates, stage, fields, weight, bias)
