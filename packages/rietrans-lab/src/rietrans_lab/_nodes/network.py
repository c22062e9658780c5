"""The network that classifies a graph's nodes."""

import torch
from torch import Tensor

import rietrans
from rietrans import Manifold, nn


class NodeNetwork(torch.nn.Module):
    """`GraphConv`, ReLU, dropout, `GraphConv` and an `MLR`, on `inputs` of the features."""

    centre: Tensor
    spread: Tensor

    def __init__(self, features: int, manifold: Manifold, classes: int, dropout: float = 0) -> None:
        super().__init__()
        self.manifold, self.dropout = manifold, dropout
        self.register_buffer("centre", torch.zeros(features, dtype=torch.float64))
        self.register_buffer("spread", torch.ones(features, dtype=torch.float64))
        self.first = nn.GraphConv(rietrans.Euclidean(features), manifold)
        self.between = nn.Sequential(
            nn.Activation(manifold, torch.nn.ReLU()), nn.Dropout(manifold, dropout)
        )
        self.second, self.head = nn.GraphConv(manifold, manifold), nn.MLR(manifold, classes)

    def fit_units(self, features: Tensor) -> None:
        """From the median, in units of the entries that differ from it.

        So an absent word stays 0, and a rare one counts no more than a common one.
        """
        self.centre = features.median(0).values
        differs = (gaps := features - self.centre).abs() > 1e-12 * self.centre.abs()
        spread = (gaps.square().sum(0) / differs.sum(0)).sqrt()
        self.spread = torch.where(differs.any(0), spread, torch.inf)

    def inputs(self, features: Tensor) -> Tensor:
        """Within the unit ball, so that a node with many words doesn't drown its neighbours."""
        scaled = (features - self.centre) / self.spread
        return scaled * (1 + scaled.square().sum(-1, keepdim=True)).rsqrt()

    def forward(self, inputs: Tensor, edges: Tensor) -> Tensor:
        """Logits [nodes, classes], from edges [E, 2] that are listed in one direction."""
        both_ways = torch.cat([edges, edges.flip(1)]).T
        if self.training:  # whole nodes, which their neighbours must then stand in for
            inputs = inputs * torch.nn.functional.dropout(
                torch.ones_like(inputs[:, :1]), self.dropout
            )
        hidden = self.between(self.first(inputs, both_ways))
        logits: Tensor = self.head(self.second(hidden, both_ways))
        return logits
