"""Brings covariance matrices, and those of signals, near the origin."""

from typing import ClassVar

import torch
from torch import Tensor

import rietrans
from rietrans.kernels.numerics import eye, symmetric, to_widest
from rietrans.plugins import FrontEnd, GapFilling, Kind
from rietrans_spd._affine_invariant import AffineInvariant
from rietrans_spd._signals import CovariancePooling

_RIDGE = 1e-3
_SINGULAR = 1e-6  # of the largest eigenvalue: the least that float32 data resolves
_MOST_AVERAGED = 1000
_HIDDEN_DIM = 21  # 6 × 6 matrices


class CentredCovariances(FrontEnd):
    """Whitens each channel by its affine-invariant training mean, so that units don't matter.

    Where training data is singular, 1e-3 of the mean variance is added to every diagonal.
    """

    takes: ClassVar[Kind] = "covariances"
    units: Tensor
    ridge: Tensor
    whitening: Tensor

    def __init__(self, geometry: str, data: Tensor) -> None:
        super().__init__(geometry, data)
        x = self._covariances(to_widest(data))
        n = x.shape[-1]
        self.manifold = rietrans.manifold(geometry, n)
        self.hidden = self.manifold.with_dim(_HIDDEN_DIM)
        variances = x.diagonal(dim1=-2, dim2=-1).median(0).values
        # A channel that is mostly flat takes the units of the strongest, and stays near zero.
        strongest = x.diagonal(dim1=-2, dim2=-1).mean(0).amax(-1, keepdim=True)
        variances = variances.where(variances > 0, strongest.where(strongest > 0, 1))
        self.register_buffer("units", variances.sqrt()[..., None] * variances.sqrt()[..., None, :])
        values = rietrans.linalg.eigh(x / self.units)[0]
        singular = (values[..., 0] <= _SINGULAR * values[..., -1]).any(0)
        self.register_buffer("ridge", _RIDGE * singular.to(x.dtype))
        some = x[torch.linspace(0, len(x) - 1, min(len(x), _MOST_AVERAGED)).long()]
        centre = AffineInvariant(n).mean(self._definite(some))
        self.register_buffer("whitening", rietrans.linalg.powm(centre, -0.5))
        self.gaps = GapFilling(x, self._mean(), self.ridge)

    def manifold_for_domains(self) -> rietrans.Manifold:
        """Its centring is whitening, which undoes a change in how the channels mix."""
        return AffineInvariant(self.manifold.point_shape[-1])

    def _covariances(self, data: Tensor) -> Tensor:
        return symmetric(data)

    def _mean(self) -> Tensor:
        mean: Tensor = torch.linalg.inv(self.whitening @ self.whitening) * self.units
        return mean

    def _definite(self, x: Tensor) -> Tensor:
        x = x / self.units
        level = x.diagonal(dim1=-2, dim2=-1).mean(-1)
        x = x + (self.ridge * level.where(level > 0, 1))[..., None, None] * eye(x)
        # Most need no floor, which is cheap to tell: no eigenvalue exceeds the trace.
        trace = x.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None]
        if not torch.linalg.cholesky_ex(x - _SINGULAR * trace * eye(x)).info.any():
            return x
        values, vectors = rietrans.linalg.eigh(x)
        floor = _SINGULAR * values[..., -1:].where(values[..., -1:] > 0, 1)
        return symmetric(vectors * values.maximum(floor).unsqueeze(-2) @ vectors.mT)

    def forward(self, data: Tensor) -> Tensor:
        x = self._definite(self.gaps(self._covariances(to_widest(data)), self._mean(), self.ridge))
        return symmetric(self.whitening @ x @ self.whitening).to(data.dtype)


class SignalCovariances(CentredCovariances):
    """The same, on the covariance of each signal over time."""

    takes = "signals"

    def _covariances(self, data: Tensor) -> Tensor:
        covariances: Tensor = CovariancePooling(shrinkage=0.0)(data)
        return covariances
