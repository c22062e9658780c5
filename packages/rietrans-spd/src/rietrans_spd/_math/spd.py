"""What all metrics on symmetric positive definite matrices share."""

import math
import warnings

import torch
from torch import Tensor

from rietrans import DegeneratePointError, Manifold
from rietrans.extend import Arithmetic
from rietrans.kernels.checks import SLACK, as_count, check_finite, raise_where
from rietrans.kernels.functions import Identity
from rietrans.kernels.numerics import symmetric, to_widest
from rietrans.kernels.reference import is_symmetric
from rietrans.kernels.spectrum import Spectrum, rounding_floor
from rietrans_spd.kernels import CHOLESKY
from rietrans_spd.kernels.limits import Limits


def positive(p: Tensor) -> Spectrum:
    """A point's spectrum in the widest dtype, where its condition number costs no accuracy."""
    return Spectrum.of_positive(to_widest(p), p.dtype)


def cholesky(x: Tensor, held_in: torch.dtype) -> Tensor:
    """The factor of a point that was rounded to `held_in`; see `kernels.reference.cholesky`."""
    return CHOLESKY(x, torch.finfo(held_in).eps)


def congruent(a: Tensor, x: Tensor) -> Tensor:
    """a x aᵀ, exactly symmetric."""
    return symmetric(a @ x @ a.mT)


# Below the first, a layer stays at chance for a thousand steps unless a batch norm follows it.
# Below the second, the variance is lost beside the norm's eps as well.
_SMALL_POWER, _LEAST_POWER = 0.07, 3e-3


def _typical_size(x: Tensor) -> float:
    """The median of the mean diagonal entries, but for padding; NaN if all is padding."""
    sizes = x.detach().diagonal(dim1=-2, dim2=-1).mean(-1)
    return sizes.where(sizes > 0, math.nan).nanmedian().item()


def _advice(size: float) -> str:
    return (
        "this metric's layers need inputs near the identity, but the diagonal is about "
        f"{size:.2g}; divide by that, or whiten by the training mean"
    )


def scale_caveat(x: Tensor, least: float = 1e-3, most: float = 1e3) -> str | None:
    """For the metrics whose coordinates are not all free of the matrix's scale."""
    size = _typical_size(x)
    return _advice(size) if size < least or size > most else None


def check_scale(m: Manifold, x: Tensor, theta: float) -> None:
    """For coordinates of x^θ − I, which are all nearly those of −I if the power is small."""
    size = _typical_size(x)
    if (log_power := theta * math.log(size)) < math.log(_LEAST_POWER):
        raise ValueError(
            f"{m} can learn nothing from this batch: {_advice(size)}. Or take 'spd-lem' or "
            "'spd-aim', which work at any scale"
        )
    if log_power < math.log(_SMALL_POWER):
        warnings.warn(
            f"without a batch norm, {m} will hardly learn from this batch: {_advice(size)}",
            stacklevel=2,
        )


class SPD(Manifold):
    """Points and tangent vectors are symmetric matrices [n, n], and the origin is the identity."""

    def __init__(self, n: int) -> None:
        super().__init__()
        self.n = as_count("n", n)
        self.dim, self.point_shape = self.n * (self.n + 1) // 2, (self.n, self.n)

    def origin(
        self, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
    ) -> Tensor:
        return torch.eye(self.n, dtype=dtype, device=device)

    def project(self, x: Tensor) -> Tensor:
        """The symmetric part, with its eigenvalues raised as far as the dtype needs."""
        spectrum, info = Spectrum.of(to_widest(x)), torch.finfo(x.dtype)
        size = spectrum.values.abs().amax(-1, keepdim=True).clamp_min(info.tiny / info.eps**2)
        floor = math.exp(-Limits.of(x.dtype).span) * size
        return spectrum.saturated(spectrum.values.maximum(floor)).map(Identity()).to(x.dtype)

    def check(self, x: Tensor) -> None:
        check_finite(self, x)
        values = Spectrum.of(x).values
        indefinite = values[..., 0] < -SLACK * values[..., -1]
        asymmetric = ~is_symmetric(x, SLACK)
        raise_where(self, asymmetric, "is not symmetric; if that is rounding, use (x + x.mT) / 2")
        raise_where(self, indefinite, "is not positive definite: it has a negative eigenvalue")
        singular = (values < rounding_floor(values, x.dtype))[..., 0]
        advice = "add shrinkage, such as 1e-3 · trace / n on the diagonal"
        raise_where(self, singular, f"is singular in {x.dtype}; {advice}", DegeneratePointError)


def rounded_positive(x: Tensor) -> Spectrum:
    """The spectrum of a matrix that is positive but for rounding."""
    spectrum = Spectrum.of(x)
    return spectrum.saturated(spectrum.values.maximum(rounding_floor(spectrum.values, x.dtype)))


class MatrixArithmetic(Arithmetic):
    """For the curved metrics: it holds points as matrices in the widest dtype."""

    def hold(self, x: Tensor) -> Tensor:
        return positive(x).map(Identity())

    def release(self, x: Tensor) -> Tensor:
        return Limits.of(self.dtype).point(x).to(self.dtype)
