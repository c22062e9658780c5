"""Moves each domain's points so that their mean is the origin."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from rietrans import Manifold, nn
from rietrans_lab._estimator.domains import Domains, check_count, numbered, rows_by_domain


def centring_layer(m: Manifold, domains: int, channels: int | None) -> nn.DomainBatchNorm:
    # A spread from a few calibration trials, perhaps all at rest, would mislead.
    # Data is not trained towards a cut locus, so it keeps nearly the whole radius.
    limit = 0.95 * m.radius if m.radius < math.inf else None
    return nn.DomainBatchNorm(
        m, domains, channels, affine=False, rescale=False, max_norm=limit, fade=False
    )


@dataclass
class Centring:
    """For a model that sees each sample as one tensor of points [N, C, *point] per manifold."""

    manifolds: list[Manifold]
    means: dict[Hashable, list[Tensor]] = field(default_factory=dict)
    """By domain, coordinates [C, dim] on each manifold."""

    def _means_of(self, views: Sequence[Tensor], name: Hashable) -> list[Tensor]:
        check_count(name, len(views[0]))
        return [
            centring_layer(m, 1, x.shape[1]).double().adapt(x, 0).running_mean[0]
            for m, x in zip(self.manifolds, views, strict=True)
        ]

    def _new_means(self, views: Sequence[Tensor], domains: Domains) -> dict[Hashable, list[Tensor]]:
        return {
            name: self._means_of([x[rows] for x in views], name)
            for name, rows in rows_by_domain(domains).items()
            if name not in self.means
        }

    def learn(self, views: Sequence[Tensor], domains: Domains) -> "Centring":
        self.means |= self._new_means(views, domains)
        return self

    def adapt(self, views: Sequence[Tensor], name: Hashable) -> None:
        self.means[name] = self._means_of(views, name)

    @torch.no_grad()
    def centred(self, views: Sequence[Tensor], domains: Domains) -> list[Tensor]:
        """A domain that is new gets the mean of its samples here, which is not kept."""
        means, (names, index) = self.means | self._new_means(views, domains), numbered(domains)
        moved = []
        for view, (m, x) in enumerate(zip(self.manifolds, views, strict=True)):
            layer = centring_layer(m, len(names), x.shape[1]).eval()
            layer.running_mean = torch.stack([means[name][view] for name in names])
            layer.running_var = layer.running_var.double()
            layer.num_points_tracked.fill_(1)
            moved.append(layer(x, torch.tensor(index)))
        return moved
