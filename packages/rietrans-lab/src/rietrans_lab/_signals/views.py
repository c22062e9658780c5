"""The members that need no descent: fixed second moments of a trial, read by an `MLR`."""

import math
from typing import NamedTuple, cast

import torch
from torch import Tensor

from rietrans import nn
from rietrans.plugins import FrontEnd
from rietrans_lab._data.samples import some
from rietrans_lab._data.trials import Trials
from rietrans_lab._estimator.network import Layout, Network
from rietrans_lab._signals.random_filters import BANKS, FILTERS, RandomFilters
from rietrans_lab._signals.sizes import Sizes, spd_manifold
from rietrans_lab._signals.whitening import MOST_SOURCES, mean_moments, whitening, zeros

_MEASURED_STEPS = 1 << 15


class View(NamedTuple):
    filtered: bool
    """Whether the rows are rectified random filters, or the channels."""
    cosines: int
    gain: float
    floor: float
    """Added to the diagonal. A power far below it enters about linearly, and above it by ratio."""


# Chosen by validation within the training parts of the public sets.
VIEWS = {
    "course": View(False, cosines=24, gain=0.1, floor=1.0),
    "evoked": View(False, cosines=24, gain=3.3, floor=0.11),
    "texture": View(True, cosines=1, gain=1.0, floor=0.03),
    "motifs": View(True, cosines=6, gain=1.0, floor=0.03),
}


class Moments(torch.nn.Module):
    """Second moments of whitened rows and of slow cosines over the trial, which tell timing."""

    def __init__(self, view: View, sizes: Sizes) -> None:
        super().__init__()
        self.view, self.cosines = view, min(view.cosines, sizes.length)
        self.filters = RandomFilters(sizes) if view.filtered else None
        rows, banks = (FILTERS, len(BANKS)) if view.filtered else (sizes.channels, 1)
        n = min(rows, MOST_SOURCES) + self.cosines
        self.mixing = zeros(banks, n, rows + self.cosines)
        self.head = nn.MLR(spd_manifold(sizes.geometry, n), sizes.classes, banks, bias=False)
        self.manifold_for_domains = self.head.source

    def _rows(self, trials: Trials) -> Trials:
        return self.filters(trials) if self.filters else Trials(trials.x[None], trials.lengths)

    def measure(self, trials: Trials) -> None:
        if self.filters:
            enough = max(32, _MEASURED_STEPS // trials.x.shape[-1])
            self.filters.draw(trials := trials.at(some(len(trials.x), enough)))
        for mixing, moments in zip(self.mixing, mean_moments(self._rows, trials), strict=True):
            mixing[: -self.cosines, : len(moments)] = self.view.gain * whitening(moments)
            mixing[-self.cosines :, -self.cosines :].diagonal().fill_(math.sqrt(2))[0] = 1

    def forward(self, trials: Trials) -> Tensor:
        """The points [N, banks, n, n], of trials after `RobustScaling`."""
        moments = self._rows(trials).moments(self.cosines)
        half = torch.einsum("bnij,bkj->bnik", moments, self.mixing)
        points = torch.einsum("bnik,bli->nbkl", half, self.mixing)
        points.diagonal(0, -2, -1).add_(self.view.floor)
        return points

    def logits(self, points: Tensor) -> Tensor:
        logits: Tensor = self.head(points)
        return logits


class Covariance(Network):
    """The plain covariance, through the geometry's front end."""

    def __init__(self, sizes: Sizes, front_end: type[FrontEnd] | None, covariances: Tensor) -> None:
        layout = Layout(sizes.geometry, "covariances", front_end, sizes.classes, 0, False)
        super().__init__(layout, covariances, None)

    @property
    def head(self) -> nn.MLR:
        return cast(nn.MLR, self.layers[0])

    def forward(self, trials: Trials) -> Tensor:
        points: Tensor = self.front_end(covariances_of(trials))
        return points

    def logits(self, points: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoded(points, torch.float64))
        return logits


def covariances_of(trials: Trials) -> Tensor:
    return trials.centred().moments().unsqueeze(1)
