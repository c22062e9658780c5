"""The members that need no descent: fixed second moments of a trial, read by an `MLR`."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rietrans import nn
from rietrans.plugins import FrontEnd
from rietrans_lab._data.trials import Trials
from rietrans_lab._estimator.held_out import some
from rietrans_lab._estimator.network import Layout, Network
from rietrans_lab._signals.sizes import Sizes, spd_manifold

_KNEE = 3.0  # median deviations, up to which a channel stays about linear
_RIDGE = 0.05
_MOST_SOURCES = 64
_BANKS, _FILTERS, _TAPS = 8, 24, 9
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


def _zeros(*shape: int) -> Tensor:
    return torch.nn.Buffer(torch.zeros(shape, dtype=torch.float64))


def _whitening(moments: Tensor) -> Tensor:
    """From the moments of rows and a constant, the affine map that whitens those rows."""
    mean = moments[:-1, -1:]
    covariance = moments[:-1, :-1] - mean * mean.T
    variances = covariance.diagonal()
    scale = torch.where(variances > 1e-12, variances.rsqrt(), 0)
    values, vectors = torch.linalg.eigh(scale[:, None] * covariance * scale)
    whitening = (vectors / (values + _RIDGE).sqrt()).T * scale
    # Each stays close to its row, unless they are so many that only the leading ones are kept.
    whitening = whitening[-_MOST_SOURCES:] if len(scale) > _MOST_SOURCES else vectors @ whitening
    return torch.cat([whitening, -whitening @ mean], 1)


def _mean_moments(rows: Callable[[Trials], Trials], trials: Trials) -> Tensor:
    """For each bank, of its rows and a constant."""
    total = sum((rows(part).moments(1).sum(1) for part in trials.parts()), torch.tensor(0))
    return total / len(trials.x)


class RobustScaling(torch.nn.Module):
    """Compresses each channel's tails, so that the loudest trials don't set the scale for all."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.level, self.scale, self.gain = (_zeros(channels, 1) for _ in range(3))

    def measure(self, trials: Trials) -> None:
        inside = torch.arange(trials.x.shape[-1]) < trials.ends[:, 0]
        for channel, x in enumerate(trials.x.unbind(1)):
            level = (values := x[inside]).median()
            away = (values - level).abs()
            # A channel that is mostly constant has no median deviation.
            usual = max(away.median(), 1e-3 * away.mean())
            if away.max() > 1e-12 * level.abs():
                self.level[channel], self.scale[channel] = level, 1 / (_KNEE * usual)
                self.gain[channel] = 1 / ((values - level) * self.scale[channel]).asinh().std()

    def forward(self, trials: Trials) -> Trials:
        return trials.like((trials.x - self.level).mul_(self.scale).asinh_().mul_(self.gain))


class RandomFilters(torch.nn.Module):
    """Banks of rectified filters, from fine to coarse. Each mixes up to three sources."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.dilations = [round(d) for d in np.geomspace(1, max(1, sizes.length / 12), _BANKS)]
        self.spatial = _zeros(_BANKS, _FILTERS, sizes.channels)
        self.temporal = _zeros(_BANKS, _TAPS, _FILTERS, 1)
        self.threshold = _zeros(_BANKS, 1, _FILTERS, 1)

    def draw(self, trials: Trials) -> None:
        """The sources are the whitened channels in every other bank, and else the channels."""
        plain = torch.eye(trials.x.shape[1], dtype=torch.float64)
        white = _whitening(trials.moments(1).mean(0))[:, :-1]
        for spatial, sources in zip(self.spatial, itertools.cycle([white, plain])):
            ranks = torch.rand(_FILTERS, len(sources), dtype=torch.float64).argsort(1)
            chosen = ranks < torch.randint(1, 4, (_FILTERS, 1))
            spatial.copy_(chosen * torch.randn(ranks.shape, dtype=torch.float64) @ sources)
        blind = self.temporal.normal_()[:, :, : _FILTERS // 2]  # to the level
        blind -= blind.mean(1, keepdim=True)
        moments = _mean_moments(self._filtered, trials)[:, None]
        mean, power = moments[..., :-1, -1:], moments.diagonal(0, -2, -1)[..., :-1, None]
        self.threshold.normal_(std=0.5).mul_((power - mean**2).clamp_min(0).sqrt()).add_(mean)

    def _filtered(self, trials: Trials) -> Trials:
        """Before its start and after its end, a trial stays as it is there."""
        (count, channels, length), most = trials.x.shape, _TAPS // 2 * self.dilations[-1]
        times = torch.arange(-most, length + most).clamp_min(0).minimum(trials.ends.long() - 1)
        x = trials.x.gather(-1, times.expand(count, channels, -1))
        out = (-self.threshold).repeat(1, count, 1, length)
        for own, spatial, temporal, dilation in zip(
            out, self.spatial, self.temporal, self.dilations, strict=True
        ):
            spare = most - _TAPS // 2 * dilation
            mixed = spatial @ x[..., spare : x.shape[-1] - spare]
            for shifted, tap in zip(
                mixed.unfold(-1, length, dilation).unbind(2), temporal, strict=True
            ):
                own.addcmul_(shifted, tap)
        return trials.like(out)

    def forward(self, trials: Trials) -> Trials:
        """Signals [banks, N, filters, time]."""
        (out := self._filtered(trials)).x.relu_()
        return out


class Moments(torch.nn.Module):
    """Second moments of whitened rows and of slow cosines over the trial, which tell timing."""

    def __init__(self, view: View, sizes: Sizes) -> None:
        super().__init__()
        self.view, self.cosines = view, min(view.cosines, sizes.length)
        self.filters = RandomFilters(sizes) if view.filtered else None
        rows, banks = (_FILTERS, _BANKS) if view.filtered else (sizes.channels, 1)
        n = min(rows, _MOST_SOURCES) + self.cosines
        self.mixing = _zeros(banks, n, rows + self.cosines)
        self.head = nn.MLR(spd_manifold(sizes.geometry, n), sizes.classes, banks, bias=False)
        self.manifold_for_domains = self.head.source

    def _rows(self, trials: Trials) -> Trials:
        return self.filters(trials) if self.filters else Trials(trials.x[None], trials.lengths)

    def measure(self, trials: Trials) -> None:
        if self.filters:
            enough = max(32, _MEASURED_STEPS // trials.x.shape[-1])
            self.filters.draw(trials := trials.at(some(len(trials.x), enough)))
        for mixing, moments in zip(self.mixing, _mean_moments(self._rows, trials), strict=True):
            whitening = self.view.gain * _whitening(moments)
            mixing[: len(whitening), : len(moments)] = whitening
            mixing[-self.cosines :, -self.cosines :].diagonal().fill_(math.sqrt(2))[0] = 1

    def forward(self, trials: Trials) -> Tensor:
        """The points [N, banks, n, n], of trials after `RobustScaling`."""
        moments = self._rows(trials).moments(self.cosines).transpose(0, 1)
        points = self.mixing @ moments @ self.mixing.mT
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
        return self.layers[0]

    def forward(self, trials: Trials) -> Tensor:
        points: Tensor = self.front_end(covariances_of(trials))
        return points

    def logits(self, points: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoded(points, torch.float64))
        return logits


def covariances_of(trials: Trials) -> Tensor:
    return trials.centred().moments().unsqueeze(1)
