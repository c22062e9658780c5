"""The member that learns its filters by descent."""

from typing import NamedTuple

import torch
from torch import Tensor

import rietrans
from rietrans import nn
from rietrans_lab._data.trials import Trials
from rietrans_lab._signals.sizes import Sizes, spd_manifold
from rietrans_lab.signals import LearnedFilters, SecondMoments

_RIDGE = 0.15
_WHITENING = 0.9  # the share of the channels' correlations that is taken out before the filters


class Design(NamedTuple):
    taps: int
    share: float
    """Of a trial, which a filter's length doesn't exceed."""
    cosines: int
    """Without any, each trial's level is taken out. With them, time counts from start to end."""
    shrinkage: float


RHYTHMS = Design(65, 1 / 2, cosines=0, shrinkage=0.15)
FORMAT_2_COURSE = Design(13, 1 / 3, cosines=6, shrinkage=0.05)


class Layers(torch.nn.Module):
    """What is trained of a `Learned` member."""

    def __init__(self, filters: LearnedFilters, pooling: SecondMoments, head: nn.MLR) -> None:
        super().__init__()
        self.filters, self.pooling, self.head = filters, pooling, head

    def forward(self, inputs: Trials) -> Tensor:
        """The points [N, 1, n, n] that the head takes."""
        points: Tensor = self.pooling(self.filters(inputs.x), inputs.lengths)
        return points.unsqueeze(1)


class Learned(torch.nn.Module):
    """Learned filters, their second moments, and an `MLR`."""

    def __init__(self, design: Design, sizes: Sizes) -> None:
        super().__init__()
        self.design, self.length = design, sizes.length
        taps = min(design.taps, int(design.share * sizes.length)) | 1
        cosines = min(design.cosines, sizes.length)
        self.centre = torch.nn.Buffer(torch.zeros(sizes.channels, 1, dtype=torch.float64))
        self.whitening = torch.nn.Buffer(torch.eye(sizes.channels, dtype=torch.float64))
        filters = LearnedFilters(sizes.channels, sizes.filters, taps)
        head = nn.MLR(spd_manifold(sizes.geometry, sizes.filters + cosines), sizes.classes, 1)
        torch.nn.init.zeros_(head.weight)
        pooling = SecondMoments(sizes.filters, cosines, shrinkage=design.shrinkage, ridge=_RIDGE)
        self.layers = Layers(filters, pooling, head).float()

    @property
    def manifold_for_domains(self) -> rietrans.Manifold:
        return self.layers.head.source

    def measure(self, trials: Trials) -> None:
        """Fit the whitening, so that any units will do."""
        moments = trials.centred().moments().mean(0)
        spread = moments.diagonal().sqrt()
        scale = torch.where(spread > 0, 1 / spread, 0)
        identity = torch.eye(len(moments), dtype=moments.dtype)
        correlations = identity.lerp(scale[:, None] * moments * scale, _WHITENING)
        self.whitening.copy_(rietrans.linalg.powm(correlations, -0.5) * scale)

    def inputs(self, trials: Trials) -> Trials:
        if self.design.cosines:
            return Trials(self.whitening @ (trials.resampled(self.length).x - self.centre))
        return Trials(self.whitening @ trials.centred().x, trials.lengths)

    def forward(self, trials: Trials) -> Tensor:
        points: Tensor = self.layers(self.inputs(trials))
        return points

    def logits(self, points: Tensor) -> Tensor:
        logits: Tensor = self.layers.head(points)
        return logits
