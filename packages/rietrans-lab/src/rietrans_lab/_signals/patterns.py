"""What the learned filters of a `SignalNetwork` listen to."""

from typing import NamedTuple

import torch
from torch import Tensor

from rietrans_lab._data.trials import Trials
from rietrans_lab._signals.network import Learned, SignalNetwork

BINS = 257
_MOST_TRIALS = 256


class Patterns(NamedTuple):
    """One row per filter, the most important first."""

    spatial: Tensor
    responses: Tensor
    importances: Tensor


def _spatial(member: Learned, trials: Trials) -> Tensor:
    """Haufe et al. (2014): how each channel, within a filter's band, covaries with its output."""
    filters, signals = member.layers.filters, member.levelled(trials)
    out = signals.like(filters(member.inputs(trials).x)).x
    # Convolving one side backwards is the same as convolving all channels for each filter.
    back = filters._convolved(out.flip(-1), filters.temporal).flip(-1)
    patterns = torch.einsum("nft,nct->fc", back, signals.x)
    largest = patterns.gather(1, patterns.abs().argmax(1, keepdim=True))
    return patterns / largest.where(largest != 0, 1)


def _effects(member: Learned, trials: Trials) -> Tensor:
    """How much of the logits' variation among trials each filter's row of the matrices makes."""
    points, head = member.layers(member.inputs(trials)), member.layers.head
    logits, effects = head(points), []
    for row in range(member.layers.filters.filters):
        without = points.clone()
        without[..., row, :] = without[..., :, row] = 0
        without[..., row, row] = points[..., row, row].mean()
        change = logits - head(without)
        effects.append((change - change.mean(1, keepdim=True)).std(0).norm())
    return torch.stack(effects)


@torch.no_grad()
def patterns_of(network: SignalNetwork, trials: Trials) -> Patterns:
    count = len(trials.x)
    some = trials.at(torch.linspace(0, count - 1, min(count, _MOST_TRIALS)).long())
    members = list(network.learned.values())
    spatial = torch.cat([_spatial(member, some) for member in members])
    gains = [torch.fft.rfft(m.layers.filters.temporal, 2 * BINS - 2).abs() for m in members]
    responses = torch.nn.functional.normalize(torch.cat(gains), torch.inf)
    effects = [w * _effects(m, some) for w, m in zip(network.weights[1:], members, strict=True)]
    importances = torch.nn.functional.normalize(torch.cat(effects), 1, 0)
    order = importances.argsort(descending=True, stable=True)
    return Patterns(spatial[order], responses[order], importances[order])
