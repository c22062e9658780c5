"""What any fit leaves behind, and the way from a user's samples to its outputs."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rietrans.plugins import Kind
from rietrans_lab._data.preparation import Preparation
from rietrans_lab._data.recordings import Montage
from rietrans_lab._data.samples import Array, finite
from rietrans_lab._data.units import Change, Units
from rietrans_lab._estimator.centring import Centring
from rietrans_lab._estimator.domains import Domains, rows_by_domain
from rietrans_lab.training import History
from rietrans_lab.training._runtime import AT_ONCE

_DOMAIN_MARGIN = 100  # other gains are what domains are for
_SAME_OUTPUTS = 0.05


@dataclass(kw_only=True)
class Fitted(ABC):
    """A trained network in float64, and what its training data was like.

    A subclass has its own form of checked samples, called `data` here.
    """

    history: History
    montage: Montage
    preparation: Preparation
    centring: Centring | None
    units: Units | None = None
    """With domains, what is asked of a new one. Models of format 1 have none."""
    domain_units: dict[Hashable, Units] = field(default_factory=dict)

    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @abstractmethod
    def data(self, x: Any, estimator: str) -> Any:
        """From samples as a user gives them to the estimator of that name."""

    @abstractmethod
    def count(self, data: Any) -> int: ...

    @abstractmethod
    def at(self, data: Any, rows: Array) -> Any: ...

    @abstractmethod
    def levels(self, data: Any) -> Array:
        """Each channel's amplitude, or the features, [N, k]."""

    @abstractmethod
    def divided(self, data: Any, factors: Array) -> Any:
        """With levels that are smaller by these, [k]."""

    @abstractmethod
    def views(self, data: Any) -> list[Tensor]:
        """The points that are centred by domain."""

    @abstractmethod
    def head(self, views: list[Tensor]) -> Tensor:
        """The outputs for some centred points."""

    def centred(self, data: Any, domains: Domains | None) -> list[list[Tensor]]:
        """The views, in parts of a size that bounds the memory."""
        views = self.views(data)
        if self.centring and domains:
            views = self.centring.centred(views, domains)
        return list(map(list, zip(*(view.split(AT_ONCE) for view in views), strict=True)))

    @torch.no_grad()
    def outputs(self, data: Any, domains: Domains | None) -> Tensor:
        return torch.cat(list(map(self.head, self.centred(data, domains))))

    def learn_units(self, data: Any, domains: Domains | None) -> None:
        levels, vectors = self.levels(data), self.kind == "vectors"
        if domains:
            parts = {name: levels[rows] for name, rows in rows_by_domain(domains).items()}
            self.domain_units = {name: Units.of(part, vectors) for name, part in parts.items()}
            levels = np.concatenate(list(map(self._within_domain, parts.values())))
        self.units = Units.of(levels, vectors)

    def _within_domain(self, levels: Array) -> Array:
        """Centring takes a feature's offset away, so only what is left must be as in training."""
        return levels - levels.mean(0) if self.kind == "vectors" else levels

    def check_units(self, data: Any, domains: Domains | None, columns: Sequence[str]) -> None:
        """Refuse samples in other units, unless the outputs don't depend on those."""
        if self.units is None:
            return
        levels, vectors = self.levels(data), self.kind == "vectors"
        for name, rows in rows_by_domain(domains or [None] * len(levels)).items():
            units, own = self.domain_units.get(name), levels[rows]
            if domains and units is None:
                own = self._within_domain(own)
            change = (units or self.units).change(own, vectors, _DOMAIN_MARGIN * bool(domains))
            if change is None:
                continue
            domain = [name] * len(rows) if domains else None
            if vectors or self._matters(change, self.at(data, rows), domain):
                noun, power = "feature" if vectors else "channel", 1 + (self.kind == "covariances")
                raise change.error(noun, columns or self.montage.channels, power)

    def _matters(self, change: Change, data: Any, domains: Domains | None) -> bool:
        """Subspaces and correlations have no scale, and centring may take a domain's away."""
        factors = np.ones(self.levels(data).shape[1])
        factors[slice(None) if change.column is None else change.column] = change.factor
        given, mended = (self.outputs(d, domains) for d in (data, self.divided(data, factors)))
        return not (given - mended).norm() <= _SAME_OUTPUTS * mended.norm()

    @torch.no_grad()
    def adapt(self, centring: Centring, data: Any, name: Hashable) -> None:
        centring.adapt(list(map(finite, self.views(data))), name)
        self.domain_units[name] = Units.of(self.levels(data), self.kind == "vectors")
