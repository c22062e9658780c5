"""The estimator's network: a fitted front end, hidden layers and an `MLR`."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

import rietrans
from rietrans import nn
from rietrans.plugins import FrontEnd, GapFilling, Kind
from rietrans_lab._data.geometries import Unsuitable, sized
from rietrans_lab._data.samples import Array
from rietrans_lab._data.standardising import centre_and_spread
from rietrans_lab._estimator.centring import Centring
from rietrans_lab._estimator.domains import Domains

_HIDDEN = 64
# Inputs that lie closer to their mean are weighted as if they lay this far from it.
_SPREADS = {"covariances": 2.5, "signals": 2.5, "vectors": 5.0}
_NEEDED_RADIUS = 4.0  # the radius that a hidden layer needs for weights of the usual size
_ALONE = 0.01
_NUMBERS_AT_ONCE = 1 << 22


class _EuclideanFeatures(torch.nn.Module):
    """Standardised entries, for a geometry with no front end for this kind of data."""

    def __init__(self, kind: Kind, data: Tensor) -> None:
        super().__init__()
        self.kind = kind
        features = self._entries(data)
        self.manifold = rietrans.Euclidean(features.shape[-1])
        self.centre, self.spread = map(torch.nn.Buffer, centre_and_spread(features))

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
    outputs: int
    depth: int
    batch_norm: bool


class Network(torch.nn.Module):
    """`layers(inputs(data))` are the outputs. Only `layers` is trained."""

    def __init__(
        self, layout: Layout, data: Tensor, hidden: rietrans.Manifold | int | None
    ) -> None:
        super().__init__()
        self.layout, self.shape = layout, tuple(data.shape[1:])
        offered = layout.front_end
        try:
            self.front_end: FrontEnd | _EuclideanFeatures = (
                offered(layout.geometry, data) if offered else _EuclideanFeatures(layout.kind, data)
            )
        except ValueError as error:  # the data is valid, so it is not for this geometry
            raise Unsuitable(str(error)) from error
        source = self.front_end.manifold
        if self._flat:
            source = rietrans.Euclidean(source.dim)
        if not isinstance(hidden, rietrans.Manifold):
            hidden = self._hidden(hidden) if layout.depth else source
        self.hidden = hidden
        layers: list[torch.nn.Module] = []
        channels: int | None = data.shape[1]
        for _ in range(layout.depth):
            layers.append(nn.Linear(source, self.hidden, channels))
            if layout.batch_norm:
                layers.append(nn.BatchNorm(self.hidden))
            layers.append(nn.Activation(self.hidden, torch.nn.Tanh()))
            source, channels = self.hidden, None
        self.layers = nn.Sequential(*layers, nn.MLR(source, layout.outputs, channels)).float()

    def _hidden(self, coordinates: int | None) -> rietrans.Manifold:
        if coordinates is None and isinstance(self.front_end, FrontEnd):
            if self.front_end.hidden.dim >= self.layout.outputs:
                return self.front_end.hidden
            coordinates = self.layout.outputs
        return sized(self.layout.geometry, coordinates or max(_HIDDEN, self.layout.outputs))

    @property
    def _flat(self) -> bool:
        """A layer sees only the coordinates of a flat manifold, so they are computed once."""
        return isinstance(self.front_end.manifold, rietrans.FlatManifold)

    @torch.no_grad()
    def scale_weights(self, inputs: Tensor) -> dict[str, float]:
        """Scale the new weights to the inputs' spread and the hidden radius, and return the gains.

        One rate and one penalty then serve all data, and closely packed data isn't decayed away.
        """
        some = inputs[:: math.ceil(len(inputs) / 1000)]
        c = some if self._flat else self.front_end.manifold.log0(some)
        spread = max(c.var(0, correction=0).sum().sqrt().item(), 1e-6)
        room = min(1, self.hidden.radius / _NEEDED_RADIUS) if self.layout.depth else 1
        first = room * max(1, _SPREADS[self.layout.kind] / spread)
        gains = {f"{len(self.layers) - 1}.weight": 1 / room} | {"0.weight": first}
        for name, gain in gains.items():
            self.layers.get_parameter(name).mul_(gain)
        if not self.layout.depth:  # what the data doesn't span would stay as it was drawn
            self.layers.get_parameter("0.weight").mul_(_ALONE)
        return gains | {"0.bias": min(1, spread)}

    @property
    def pace(self) -> float:
        """A factor for the learning rate. Few weights must each go far, for an `MLR` alone."""
        inputs = self.hidden.dim * self.shape[0]
        return 1 if self.layout.depth else min(10, max(1, 80 / math.sqrt(inputs)))

    @property
    def manifold_for_domains(self) -> rietrans.Manifold:
        own = self.front_end
        return own.manifold_for_domains() if isinstance(own, FrontEnd) else own.manifold

    def allow_for_domains(self) -> None:
        """Another domain may mix its channels in any way, so only what is nearly zero is lost."""
        for part in self.front_end.modules():
            if isinstance(part, GapFilling):
                part.cutoff.clamp_max_(1e-6)

    def _points(self, data: Array) -> Iterator[Tensor]:
        """The front end works in float64, whatever the units."""
        if data.dtype == object:  # signals of several lengths
            yield from (self.front_end(torch.tensor(trial[None])) for trial in data)
            return
        step = max(1, _NUMBERS_AT_ONCE // math.prod(data.shape[1:]))
        for start in range(0, len(data), step):
            yield self.front_end(torch.tensor(data[start : start + step]))

    @torch.no_grad()
    def points(self, data: Array) -> Tensor:
        return torch.cat(list(self._points(data)))

    @torch.no_grad()
    def encoded(self, points: Tensor, dtype: torch.dtype) -> Tensor:
        """What the first layer takes."""
        return (self.front_end.manifold.log0(points) if self._flat else points).to(dtype)

    @torch.no_grad()
    def inputs(self, data: Array, centring: Centring | None, domains: Domains | None) -> Tensor:
        """What the first layer trains on. Only centring needs all points at once."""
        parts = self._points(data)
        if centring and domains:
            parts = iter(centring.centred([self.points(data)], domains))
        return torch.cat([self.encoded(points, torch.float32) for points in parts])

    def centring(self, data: Array, domains: Domains | None) -> Centring | None:
        """With the means of these domains."""
        if not domains:
            return None
        return Centring([self.manifold_for_domains]).learn([self.points(data)], domains)
