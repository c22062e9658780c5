"""Starts filters at the bands whose power tells the classes apart.

Descent alone misses a narrow band, as of a flicker, that no filter happens to start near.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rietrans_lab._data.samples import some
from rietrans_lab._data.trials import Trials
from rietrans_lab.signals import LearnedFilters

_RIDGE = 0.1
_MOST_CHANNELS = 32
_MOST_TRIALS = 1000
_TINY = 1e-30


def _mixtures(spectra: Tensor, passing: Tensor, members: Tensor) -> Tensor:
    """In each band, those in which a class has the least and the most of the power (CSP).

    `spectra` is [bins, 2 N, C], `passing` [bands, bins] and `members` [N, classes]. The result is
    [bands, 2 classes, C].
    """
    own = (spectra[:, rows.repeat(2)] for rows in members.T)
    each = torch.stack([part.mT @ part / part.shape[1] for part in own], 1)
    each = torch.einsum("fb,bkij->fkij", passing, each)
    pooled = each.mean(1)
    level = pooled.diagonal(0, 1, 2).mean(1)[:, None, None]
    ridge = (_RIDGE * level + 1e-4 * level.mean() + _TINY) * torch.eye(spectra.shape[-1])
    root = torch.linalg.inv(torch.linalg.cholesky(pooled + ridge))[:, None]
    vectors: Tensor = root.mT @ torch.linalg.eigh(root @ each @ root.mT).eigenvectors
    return vectors[..., [0, -1]].mT.flatten(1, 2)


def _merits(spectra: Tensor, passing: Tensor, mixtures: Tensor, members: Tensor) -> Tensor:
    """In one band, how the logarithm of each mixture's power correlates with its class."""
    near = passing > 0.02
    power = (spectra[near] @ mixtures.T).square().unflatten(1, (2, -1)).sum(1)
    power = torch.einsum("b,bnk->nk", passing[near], power)
    sides = (power + 1e-3 * power.mean(0) + _TINY).log(), members.repeat_interleave(2, 1).double()
    a, b = (normalize(side - side.mean(0), dim=0) for side in sides)
    return (a * b).sum(0).abs()


def _varied_best(merits: Tensor, count: int) -> Tensor:
    """The bands and mixtures, [2, count]. Each choice counts against others like it."""
    found = []
    for _ in range(min(count, merits.numel())):
        band, mixture = divmod(int(merits.argmax()), merits.shape[1])
        found.append((band, mixture))
        merits[max(band - 2, 0) : band + 3] *= 0.7
        merits[:, mixture] *= 0.8
        merits[band, mixture] = -1
    return torch.tensor(found).T


@torch.no_grad()
def start_at_telling_bands(filters: LearnedFilters, trials: Trials, answers: Tensor) -> None:
    """Sets half of the filters. The others keep covering all frequencies."""
    rows = some(len(answers), _MOST_TRIALS)
    trials, answers, taps = trials.at(rows), answers[rows].cpu(), filters.taps
    x, members = (
        (trials.x / trials.ends.sqrt()).cpu().double(),
        answers[:, None] == answers.unique(),
    )
    basis = torch.linalg.eigh(torch.einsum("nct,ndt->cd", x, x)).eigenvectors[:, -_MOST_CHANNELS:]
    size = max(x.shape[-1], 2 * taps)
    spectra = torch.fft.rfft(basis.T @ x, size).permute(2, 0, 1)
    spectra = torch.cat([spectra.real, spectra.imag], 1)
    frequencies = torch.arange(taps + 1) / (2 * taps)
    distances = (torch.fft.rfftfreq(size) - frequencies[:, None]).double()
    passing = (-((1.15 * taps * distances) ** 2)).exp()  # about the power of a filter's window
    mixtures = _mixtures(spectra, passing, members)
    merits = [_merits(spectra, *band, members) for band in zip(passing, mixtures, strict=True)]
    band, mixture = _varied_best(torch.stack(merits), filters.filters // 2)
    others = torch.linspace(0, filters.filters - 1, filters.filters - len(band)).round().long()
    filters.temporal[len(band) :] = filters.temporal[others]
    filters.temporal[: len(band)] = filters._band_passes(frequencies[band])
    filters.spatial[: len(band)] = normalize(mixtures[band, mixture] @ basis.T)
