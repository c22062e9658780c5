"""Brings covariances, and those of signals, to correlation matrices near the origin."""

from typing import ClassVar

from torch import Tensor

import rietrans
from rietrans.plugins import FrontEnd, GapFilling, Kind
from rietrans_correlation._matrices import diagonal, extremes, normalised, shrunk

_RIDGE = 1e-2
_SINGULAR = 1e-6  # of the largest eigenvalue: the least that float32 data resolves
_HIDDEN_DIM = 21  # 7 × 7 matrices


class CovarianceCorrelations(FrontEnd):
    """Drops the variances, and moves each channel's training mean to the origin.

    Widely spread data is drawn in to a distance of about 1, since points further out in many
    dimensions are too nearly singular to be stored. Where training data is singular, every matrix
    is shrunk by 1e-2 towards the identity.
    """

    takes: ClassVar[Kind] = "covariances"
    ridge: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, geometry: str, data: Tensor) -> None:
        super().__init__(geometry, data)
        x = normalised(given := self._covariances(data.double()))
        if x.shape[-1] < 2:
            raise ValueError(f"{geometry} needs at least two channels to correlate, but got one")
        self.manifold = rietrans.manifold(geometry, x.shape[-1])
        self.hidden = self.manifold.with_dim(_HIDDEN_DIM)
        low, high = extremes(x)
        self.register_buffer("ridge", _RIDGE * (low <= _SINGULAR * high).any(0).double())
        c = self._coords(x)
        self.register_buffer("centre", c.mean(0))
        self.register_buffer("spread", c.var(0, correction=0).sum(-1).mean().sqrt().clamp_min(1))
        self.gaps = GapFilling(given, self._mean_like(given), self.ridge)

    def _covariances(self, data: Tensor) -> Tensor:
        return data

    def _mean_like(self, x: Tensor) -> Tensor:
        """The training mean, with the variances of each of these covariances."""
        spread = diagonal(x).where(diagonal(x) > 0, 1).sqrt().unsqueeze(-1)
        return self.manifold.exp0(self.centre) * spread * spread.mT

    def _coords(self, x: Tensor) -> Tensor:
        low, high = extremes(x)
        return self.manifold.log0(shrunk(x, (_SINGULAR * high - low).maximum(self.ridge)))

    def forward(self, data: Tensor) -> Tensor:
        x = self._covariances(data.double())
        c = self._coords(normalised(self.gaps(x, self._mean_like(x), self.ridge)))
        return self.manifold.exp0((c - self.centre) / self.spread).to(data.dtype)


class SignalCorrelations(CovarianceCorrelations):
    """The same, on the covariance of each signal over time."""

    takes = "signals"

    def _covariances(self, data: Tensor) -> Tensor:
        data = data - data[..., :1]  # a flat channel is then exactly zero
        centred = data - data.mean(-1, keepdim=True)
        return centred @ centred.mT
