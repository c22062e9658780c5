"""Filters that are drawn once and never trained."""

import numpy as np
import torch

from rietrans_lab._data.trials import Trials
from rietrans_lab._signals.sizes import Sizes
from rietrans_lab._signals.whitening import mean_and_spread, mean_moments, whitening, zeros

FILTERS = 24
_TAPS = 9


def _as_they_are(trials: Trials) -> Trials:
    return trials


def _steps(trials: Trials) -> Trials:
    """In these, fast rhythms are not drowned by slow ones."""
    return trials.like(trials.x.diff(prepend=trials.x[..., :1]))


# Each bank's sources, and whether they are decorrelated.
BANKS = 2 * [(_steps, True), (_as_they_are, False), (Trials.centred, True), (Trials.centred, False)]


class RandomFilters(torch.nn.Module):
    """Banks of rectified filters, from fine to coarse. Each mixes up to three sources."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        banks = len(BANKS)
        self.dilations = [round(d) for d in np.geomspace(1, max(1, sizes.length / 12), banks)]
        self.spatial = zeros(banks, FILTERS, sizes.channels)
        self.temporal = zeros(banks, _TAPS, FILTERS, 1)
        self.threshold = zeros(banks, 1, FILTERS, 1)

    def draw(self, trials: Trials) -> None:
        matrices = {bank: whitening(mean_moments(bank[0], trials), bank[1]) for bank in {*BANKS}}
        for spatial, bank in zip(self.spatial, BANKS, strict=True):
            sources = matrices[bank][:, :-1]
            ranks = torch.rand(FILTERS, len(sources), dtype=torch.float64).argsort(1)
            chosen = ranks < torch.randint(1, 4, (FILTERS, 1))
            spatial.copy_(chosen * torch.randn(ranks.shape, dtype=torch.float64) @ sources)
        blind = self.temporal.normal_()[:, :, : FILTERS // 2]  # to the level
        blind -= blind.mean(1, keepdim=True)
        mean, spread = mean_and_spread(mean_moments(self._filtered, trials)[:, None])
        self.threshold[..., 0] = mean + 0.5 * spread * torch.randn_like(mean)

    def _filtered(self, trials: Trials) -> Trials:
        """Before its start and after its end, a source stays as it is there."""
        (count, channels, length), most = trials.x.shape, _TAPS // 2 * self.dilations[-1]
        times = torch.arange(-most, length + most).clamp_min(0).minimum(trials.ends.long() - 1)
        times = times.expand(count, channels, -1)
        padded = {source: source(trials).x.gather(-1, times) for source in dict(BANKS)}
        out = (-self.threshold).repeat(1, count, 1, length)
        for own, (source, _), spatial, temporal, dilation in zip(
            out, BANKS, self.spatial, self.temporal, self.dilations, strict=True
        ):
            reach = _TAPS // 2 * dilation
            mixed = spatial @ padded[source][..., most - reach : most + length + reach]
            shifts = mixed.unfold(-1, length, dilation).unbind(2)
            for shifted, tap in zip(shifts, temporal, strict=True):
                own.addcmul_(shifted, tap)
        return trials.like(out)

    def forward(self, trials: Trials) -> Trials:
        """Signals [banks, N, filters, time]."""
        (out := self._filtered(trials)).x.relu_()
        return out
