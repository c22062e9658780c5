"""What the fit of a classifier or regressor on a `Network` leaves behind."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rietrans import nn
from rietrans.plugins import Kind
from rietrans_lab._data import samples
from rietrans_lab._data.samples import Array
from rietrans_lab._estimator.domains import Domains
from rietrans_lab._estimator.fitted import Fitted
from rietrans_lab._estimator.network import Network
from rietrans_lab._samples.dead_channels import zero_dead_channels


@dataclass(kw_only=True)
class FittedNetwork(Fitted):
    """Its data is [N, C, ...], as front ends take it, or N signals of several lengths."""

    network: Network
    features: int
    """The length of the samples' second axis, which scikit-learn calls `n_features_in_`."""
    dead: Array | None
    """Models of format 1 have none."""

    @property
    def kind(self) -> Kind:
        return self.network.layout.kind

    @property
    def shape(self) -> tuple[int, ...]:
        return self.network.shape

    def data(self, x: Any, estimator: str) -> Array:
        x = self.preparation.apply(self.montage.pick(x)[0], self.kind)
        if self.kind == "signals" and samples.is_ragged(x):
            each = (self._checked(np.asarray(trial)[None], estimator)[0] for trial in x)
            return samples.as_list_of_arrays(list(each))
        return self._checked(x, estimator)

    def _checked(self, x: Any, estimator: str) -> Array:
        x = samples.as_numbers(x)
        samples.check_like(x, self.kind, self.network.shape, estimator)
        data = samples.as_kind(x, self.kind)
        return data if self.dead is None else zero_dead_channels(data, self.kind, self.dead)

    def count(self, data: Array) -> int:
        return len(data)

    def at(self, data: Array, rows: Array) -> Array:
        part: Array = data[rows]
        return part

    def levels(self, data: Array) -> Array:
        if data.dtype == object:
            return np.stack([trial.std(-1).ravel() for trial in data])
        if self.kind == "covariances":
            data = np.sqrt(abs(data.diagonal(0, -2, -1)))
        return (data.std(-1) if self.kind == "signals" else data).reshape(len(data), -1)

    def divided(self, data: Array, factors: Array) -> Array:
        rows = factors.reshape(*data[0].shape[:2], 1)
        if data.dtype == object:
            return samples.as_list_of_arrays([trial / rows for trial in data])
        return data / rows / (rows.swapaxes(-2, -1) if self.kind == "covariances" else 1)

    def views(self, data: Array) -> list[Tensor]:
        return [self.network.points(data)]

    def head(self, views: list[Tensor]) -> Tensor:
        out: Tensor = self.network.layers(self.network.encoded(views[0], torch.float64))
        return out

    @torch.no_grad()
    def hidden_coordinates(self, data: Array, domains: Domains | None) -> Tensor:
        *hidden, _ = self.network.layers
        layers = nn.Sequential(*hidden, nn.Log0(self.network.hidden))
        parts = (self.network.encoded(x, torch.float64) for (x,) in self.centred(data, domains))
        return torch.cat(list(map(layers, parts))).flatten(1)
