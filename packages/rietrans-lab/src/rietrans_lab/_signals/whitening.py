"""Brings signals to one scale, from statistics of the training trials."""

from collections.abc import Callable

import torch
from torch import Tensor

from rietrans_lab._data.trials import Trials

MOST_SOURCES = 64
_KNEE = 3.0  # median deviations, up to which a channel stays about linear
_RIDGE = 0.05


def zeros(*shape: int) -> Tensor:
    return torch.nn.Buffer(torch.zeros(shape, dtype=torch.float64))


def mean_moments(rows: Callable[[Trials], Trials], trials: Trials) -> Tensor:
    """Of the `rows` that are made of each trial, and a constant."""
    total = sum((rows(part).moments(1).sum(-3) for part in trials.parts()), torch.tensor(0))
    return total / len(trials.x)


def mean_and_spread(moments: Tensor) -> tuple[Tensor, Tensor]:
    """From `mean_moments`."""
    mean, power = moments[..., :-1, -1], moments.diagonal(0, -2, -1)[..., :-1]
    return mean, (power - mean**2).clamp_min(0).sqrt()


def whitening(moments: Tensor, decorrelate: bool = True) -> Tensor:
    """From `mean_moments`: the matrix that standardises the rows, if it also gets the constant."""
    mean, spread = mean_and_spread(moments)
    matrix = torch.where(spread > 1e-6, 1 / spread, 0).diag()
    if decorrelate:
        correlations = matrix @ (moments[:-1, :-1] - mean.outer(mean)) @ matrix
        values, vectors = torch.linalg.eigh(correlations)
        matrix = (vectors / (values + _RIDGE).sqrt()).T @ matrix
        # Each stays close to its row, unless they are so many that only the leading ones are kept.
        matrix = matrix[-MOST_SOURCES:] if len(mean) > MOST_SOURCES else vectors @ matrix
    return torch.column_stack([matrix, -matrix @ mean])


class RobustScaling(torch.nn.Module):
    """Compresses each channel's tails, so that the loudest trials don't set the scale for all.

    A trial whose mean lies beyond those of training is first moved to the nearest of them, since
    the compression would flatten it, and the members know nothing of such levels.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.level, self.scale, self.gain = (zeros(channels, 1) for _ in range(3))
        self.means = zeros(2, channels, 1)

    def measure(self, trials: Trials) -> None:
        self.means.copy_(torch.stack(trials.means().aminmax(dim=0)))
        inside = torch.arange(trials.x.shape[-1]) < trials.ends[:, 0]
        for channel, x in enumerate(trials.x.unbind(1)):
            level = (values := x[inside]).median()
            away = (values - level).abs()
            # Only where it is away at all, since a channel may be constant most of the time.
            if len(away := away[away > 1e-12 * level.abs()]):
                self.level[channel], self.scale[channel] = level, 1 / (_KNEE * away.median())
                self.gain[channel] = 1 / ((values - level) * self.scale[channel]).asinh().std()

    def forward(self, trials: Trials) -> Trials:
        means = trials.means()
        level = self.level + (means - means.clamp(*self.means))
        return trials.like((trials.x - level).mul_(self.scale).asinh_().mul_(self.gain))
