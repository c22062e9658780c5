"""What a `SignalNetwork` listens to: its learned filters, and the waves of an average trial."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from rietrans_lab._data.samples import some
from rietrans_lab._data.trials import Trials
from rietrans_lab._signals.learned import Learned
from rietrans_lab._signals.network import SignalNetwork
from rietrans_lab._signals.views import Moments

BINS = 257
_FOR_FILTERS, _FOR_WAVES = 256, 1024  # trials


class Patterns(NamedTuple):
    """One row per source, the most important first."""

    spatial: Tensor
    responses: Tensor
    importances: Tensor


def _variation(logits: Tensor) -> Tensor:
    """What differs both between trials and between classes."""
    logits = logits - logits.mean(0)
    return (logits - logits.mean(1, keepdim=True)) / math.sqrt(len(logits))


def _gains(temporal: Tensor) -> Tensor:
    step = math.ceil(temporal.shape[-1] / (2 * BINS - 2))
    gains: Tensor = torch.fft.rfft(temporal, step * (2 * BINS - 2)).abs()
    return torch.nn.functional.max_pool1d(gains, step, ceil_mode=True)


def _filters(member: Learned, weight: Tensor, trials: Trials) -> Patterns:
    """Haufe et al. (2014): how each channel, within a filter's band, covaries with its output."""
    filters, signals = member.layers.filters, trials.centred()
    out = signals.like(filters(member.inputs(trials).x)).x
    # Convolving one side backwards is the same as convolving all channels for each filter.
    back = filters._convolved(out.flip(-1), filters.temporal).flip(-1)
    logits, effects = member.logits(points := member(trials)), []
    for row in range(filters.filters):
        without = points.clone()
        without[..., row, :] = without[..., :, row] = 0
        without[..., row, row] = points[..., row, row].mean()
        effects.append(weight * _variation(logits - member.logits(without)).norm())
    spatial = torch.einsum("nft,nct->fc", back, signals.x)
    return Patterns(spatial, _gains(filters.temporal), torch.stack(effects))


def _timed_logits(member: Moments, trials: Trials) -> Tensor:
    """The part that comes from the channels' products with the cosines."""
    without, first = (points := member(trials)).clone(), -member.cosines
    without[..., first:, :first] = without[..., :first, first:] = 0
    return member.logits(points) - member.logits(without)


def _waves(network: SignalNetwork, trials: Trials) -> Patterns:
    """The components of how a trial's values covary with the logits that its timing makes."""

    def timed(part: Trials) -> Tensor:
        each = zip(network.members.values(), network.weights, network.inputs(part), strict=True)
        plain = ((m, w, x) for m, w, x in each if isinstance(m, Moments) and not m.filters)
        return torch.stack([w * _timed_logits(m, x) for m, w, x in plain]).sum(0)

    logits = _variation(torch.cat(list(map(timed, trials.parts()))))
    x = trials.resampled(network.sizes.length).x
    spread = (x := x - x[:1]).std((0, 2))[:, None]
    waves = torch.einsum("nk,nct->ckt", logits, x).flatten(1) / spread.where(spread > 0, 1)
    places, sizes, courses = torch.linalg.svd(waves, full_matrices=False)
    count = network.sizes.filters
    gains = _gains(courses[:count].unflatten(1, (logits.shape[1], -1))).norm(dim=1)
    effects = logits.norm() * normalize(sizes**2, 1, 0, 1e-300)[:count]
    rows = (spread * places).T[:count], gains, effects[:, None]
    spatial, gains, effects = (pad(t, (0, 0, 0, count - len(t))) for t in rows)
    return Patterns(spatial, gains, effects[:, 0])


def patterns_of(network: SignalNetwork, trials: Trials) -> Patterns:
    few, more = (trials.at(some(len(trials.x), most)) for most in (_FOR_FILTERS, _FOR_WAVES))
    weight = network.weights[list(network.members).index("rhythms")]
    both = zip(_filters(network.rhythms, weight, few), _waves(network, more), strict=True)
    spatial, responses, effects = map(torch.cat, both)
    largest = spatial.gather(1, spatial.abs().argmax(1, keepdim=True))
    rows = spatial / largest.where(largest != 0, 1), normalize(responses, torch.inf)
    order = effects.argsort(descending=True, stable=True)
    return Patterns(*(t[order] for t in (*rows, normalize(effects, 1, 0))))
