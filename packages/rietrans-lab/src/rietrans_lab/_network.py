"""The estimator's network: a fitted front end, hidden layers and a classifier."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

import rietrans
from rietrans import nn
from rietrans.plugins import FrontEnd, Kind
from rietrans_lab._geometries import sized
from rietrans_lab._samples import Array

_HIDDEN = 64
# Inputs that lie closer to their mean are weighted as if they lay this far from it.
_SPREADS = {"covariances": 2.5, "signals": 2.5, "vectors": 5.0}
_ROOM = 4.0  # the radius that a hidden layer needs for weights of the usual size
_NUMBERS_AT_ONCE = 1 << 22


class _EuclideanFeatures(torch.nn.Module):
    """Standardised entries, for a geometry with no front end for this kind of data."""

    centre: Tensor
    spread: Tensor

    def __init__(self, kind: Kind, data: Tensor) -> None:
        super().__init__()
        self.kind = kind
        features = self._entries(data)
        self.manifold = rietrans.Euclidean(features.shape[-1])
        self.register_buffer("centre", features.mean(0))
        spread = features.std(0, correction=0)
        varies = spread > 1e-12 * self.centre.abs()
        self.register_buffer("spread", torch.where(varies, spread, torch.inf))

    def _entries(self, data: Tensor) -> Tensor:
        if self.kind == "vectors":
            return data
        if self.kind == "signals":
            centred = data - data.mean(-1, keepdim=True)
            data = centred @ centred.mT / (data.shape[-1] - 1)
        rows, columns = torch.tril_indices(*data.shape[-2:])
        return data[..., rows, columns]

    def forward(self, data: Tensor) -> Tensor:
        return (self._entries(data) - self.centre) / self.spread


class Layout(NamedTuple):
    """What a network is built from, besides its training data."""

    geometry: str
    kind: Kind
    front_end: type[FrontEnd] | None
    classes: int
    depth: int
    batch_norm: bool


class Network(torch.nn.Module):
    """`layers(inputs(data))` are the logits. Only `layers` is trained."""

    def __init__(
        self, layout: Layout, data: Tensor, hidden: rietrans.Manifold | int | None
    ) -> None:
        super().__init__()
        self.layout, self.shape = layout, tuple(data.shape[1:])
        offered = layout.front_end
        self.front_end: FrontEnd | _EuclideanFeatures = (
            offered(layout.geometry, data) if offered else _EuclideanFeatures(layout.kind, data)
        )
        self.hidden = hidden if isinstance(hidden, rietrans.Manifold) else self._hidden(hidden)
        source = self.front_end.manifold
        if self._flat:
            source = rietrans.Euclidean(source.dim)
        layers: list[torch.nn.Module] = []
        channels: int | None = data.shape[1]
        for _ in range(layout.depth):
            layers.append(nn.Linear(source, self.hidden, channels))
            if layout.batch_norm:
                layers.append(nn.BatchNorm(self.hidden))
            layers.append(nn.Activation(self.hidden, torch.nn.Tanh()))
            source, channels = self.hidden, None
        self.layers = nn.Sequential(*layers, nn.MLR(self.hidden, layout.classes)).float()

    def _hidden(self, coordinates: int | None) -> rietrans.Manifold:
        if coordinates is None and isinstance(self.front_end, FrontEnd):
            if self.front_end.hidden.dim >= self.layout.classes:
                return self.front_end.hidden
            coordinates = self.layout.classes
        return sized(self.layout.geometry, coordinates or max(_HIDDEN, self.layout.classes))

    @property
    def _flat(self) -> bool:
        """A layer sees only the coordinates of a flat manifold, so they are computed once."""
        return isinstance(self.front_end.manifold, rietrans.FlatManifold)

    @torch.no_grad()
    def suit_weights(self, inputs: Tensor) -> dict[str, float]:
        """Scale the new weights to the inputs' spread and the hidden radius, and return the gains.

        One rate and one penalty then serve all data, and closely packed data isn't decayed away.
        """
        some = inputs[:: math.ceil(len(inputs) / 1000)]
        c = some if self._flat else self.front_end.manifold.log0(some)
        spread = max(c.var(0, correction=0).sum().sqrt().item(), 1e-6)
        room = min(1, self.hidden.radius / _ROOM)
        first = room * max(1, _SPREADS[self.layout.kind] / spread)
        gains = {"0.weight": first, f"{len(self.layers) - 1}.weight": 1 / room}
        for name, gain in gains.items():
            self.layers.get_parameter(name).mul_(gain)
        return gains | {"0.bias": min(1, spread)}

    @torch.no_grad()
    def inputs(self, data: Array, dtype: torch.dtype) -> Tensor:
        """What the first layer takes. The front end works in float64, whatever the units."""
        parts, step = [], max(1, _NUMBERS_AT_ONCE // math.prod(data.shape[1:]))
        for start in range(0, len(data), step):
            points = self.front_end(torch.tensor(data[start : start + step]))
            parts.append((self.front_end.manifold.log0(points) if self._flat else points).to(dtype))
        return torch.cat(parts)
