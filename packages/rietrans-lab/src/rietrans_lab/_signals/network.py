"""The three members of a `SignalClassifier`, each with its own view of a trial."""

from typing import NamedTuple

import torch
from torch import Tensor

import rietrans
from rietrans import nn
from rietrans.plugins import FrontEnd, front_ends
from rietrans_lab._data.trials import Trials
from rietrans_lab._estimator.network import Layout, Network
from rietrans_lab.signals import LearnedFilters, SecondMoments


class View(NamedTuple):
    """What a member with learned filters looks for."""

    taps: int
    share: float
    """Of a trial, which a filter's length doesn't exceed."""
    cosines: int
    """Without any, each trial's level is taken out. With them, time counts from start to end."""
    whitening: float
    """The share of the channels' correlations that is taken out before the filters."""
    shrinkage: float
    epochs: int
    steps: tuple[int, int]
    """The fewest and the most."""


# Chosen by validation within the training parts of the public sets.
VIEWS = {
    "rhythms": View(
        65, 1 / 2, cosines=0, whitening=0.9, shrinkage=0.15, epochs=40, steps=(100, 400)
    ),
    "course": View(13, 1 / 3, cosines=6, whitening=0, shrinkage=0.05, epochs=40, steps=(100, 250)),
}
_RIDGE = 0.15
MEMBERS = ("covariance", *VIEWS)


def spd_manifold(geometry: str, n: int) -> rietrans.Manifold:
    try:
        m = rietrans.manifold(geometry, n)
        m.check(torch.linspace(1, 2, n, dtype=torch.float64).diag())
        if m.point_shape == (n, n) and "covariances" in front_ends(geometry):
            return m
    except ValueError:
        front_ends(geometry)  # refuses an unknown name
    raise ValueError(
        f"learned filters give SPD matrices, which {geometry!r} doesn't take; name a geometry such "
        "as 'spd-lem'"
    )


class Learned(torch.nn.Module):
    """Learned filters, their second moments, and an `MLR`."""

    def __init__(self, view: View, sizes: "Sizes") -> None:
        super().__init__()
        self.view, self.length = view, sizes.length
        taps = min(view.taps, int(view.share * sizes.length)) | 1
        cosines = min(view.cosines, sizes.length)
        self.centre = torch.nn.Buffer(torch.zeros(sizes.channels, 1, dtype=torch.float64))
        self.whitening = torch.nn.Buffer(torch.eye(sizes.channels, dtype=torch.float64))
        filters = LearnedFilters(sizes.channels, sizes.filters, taps)
        head = nn.MLR(spd_manifold(sizes.geometry, sizes.filters + cosines), sizes.classes, 1)
        torch.nn.init.zeros_(head.weight)
        pooling = SecondMoments(sizes.filters, cosines, shrinkage=view.shrinkage, ridge=_RIDGE)
        self.layers = Layers(filters, pooling, head).float()

    def levelled(self, trials: Trials) -> Trials:
        """The signals that the filters see, in the user's channels and units."""
        if not self.view.cosines:
            return trials.centred()
        return Trials(trials.resampled(self.length).x - self.centre)

    def measure(self, trials: Trials) -> None:
        """Fit the centre and the whitening, so that any units will do."""
        if self.view.cosines:
            self.centre.copy_(trials.means().mean(0))
        moments = self.levelled(trials).moments().mean(0)
        spread = moments.diagonal().sqrt()
        scale = torch.where(spread > 1e-12 * self.centre[:, 0].abs(), 1 / spread, 0)
        identity = torch.eye(len(moments), dtype=moments.dtype)
        correlations = identity.lerp(scale[:, None] * moments * scale, self.view.whitening)
        self.whitening.copy_(rietrans.linalg.powm(correlations, -0.5) * scale)

    def inputs(self, trials: Trials) -> Trials:
        x, lengths = self.levelled(trials)
        return Trials(self.whitening @ x, lengths)


class Layers(torch.nn.Module):
    """What is trained of a `Learned` member."""

    def __init__(self, filters: LearnedFilters, pooling: SecondMoments, head: nn.MLR) -> None:
        super().__init__()
        self.filters, self.pooling, self.head = filters, pooling, head

    def forward(self, inputs: Trials) -> Tensor:
        """The points [N, 1, n, n] that the head takes."""
        points: Tensor = self.pooling(self.filters(inputs.x), inputs.lengths)
        return points.unsqueeze(1)


class Sizes(NamedTuple):
    """What a `SignalNetwork` is built from, besides the covariances of its training data."""

    geometry: str
    channels: int
    length: int
    filters: int
    classes: int


class SignalNetwork(torch.nn.Module):
    """`logits(views(trials))` adds the members' logits with their `weights`."""

    def __init__(self, sizes: Sizes, front_end: type[FrontEnd] | None, covariances: Tensor) -> None:
        super().__init__()
        self.sizes, self.learned = sizes, {name: Learned(v, sizes) for name, v in VIEWS.items()}
        for name, member in self.learned.items():
            self.add_module(name, member)
        layout = Layout(sizes.geometry, "covariances", front_end, sizes.classes, 0, False)
        self.covariance = Network(layout, covariances, None)
        self.weights = torch.nn.Buffer(torch.ones(len(MEMBERS), dtype=torch.float64))

    def manifolds_for_domains(self) -> list[rietrans.Manifold]:
        heads = (member.layers.head for member in self.learned.values())
        return [self.covariance.manifold_for_domains, *(head.source for head in heads)]

    def views(self, trials: Trials) -> list[Tensor]:
        plain = self.covariance.front_end(covariances_of(trials))
        return [plain, *(member.layers(member.inputs(trials)) for member in self.learned.values())]

    def logits(self, views: list[Tensor]) -> Tensor:
        plain = self.covariance.layers(self.covariance.encoded(views[0], torch.float64))
        heads = (member.layers.head for member in self.learned.values())
        each = [plain, *(head(points) for head, points in zip(heads, views[1:], strict=True))]
        return torch.stack(each, -1) @ self.weights


def covariances_of(trials: Trials) -> Tensor:
    return trials.centred().moments().unsqueeze(1)
