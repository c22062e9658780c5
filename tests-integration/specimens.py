"""One table of geometries, and two networks that hold every layer between them."""

import torch

import rietrans
from rietrans import nn
from rietrans.testing._suite import with_biases

NAMES = [*rietrans.manifolds(), "learnable", "product"]
ONE_OF_EACH = (
    "learnable",
    "product",
    "spd-lcm",
    "spd-bwm",
    "grassmann-pp",
    "sphere",
    "rotation",
    "corr-olm",
)
"""Between them they have every implementation: the product holds Klein and AIM."""


def build(name, size=3):
    if name == "learnable":
        return rietrans.manifold("poincare", size, curvature=-0.7, learnable=True)
    if name == "product":
        return rietrans.Product(rietrans.manifold("klein", 2), rietrans.manifold("spd-aim", 2))
    size = max(size, 2) if name.startswith(("corr", "rotation")) else size
    return rietrans.manifold(name, *((size + 2, 2) if name.startswith("grassmann") else (size,)))


class ConvolutionLayers(torch.nn.Module):
    """From features [B, 1, 4, dim] to logits, with the points between most layers formed."""

    def __init__(self, m, **norm):
        super().__init__()
        self.enter, self.table = nn.Exp0(m), nn.Embedding(4, m)
        self.neighbours, self.leave = nn.GraphConv(m, m), nn.Log0(m)
        self.conv, self.norm = nn.Conv1d(m, m, 1, 2, 2), nn.BatchNorm(m, 2, **norm)
        self.rest = nn.Sequential(
            nn.Activation(m, torch.nn.Tanh()),
            nn.Dropout(m, 0.2).eval(),
            nn.AvgPool1d(m, 2, 1),
            nn.Translation(m),
            nn.GlobalAvgPool(m),
            nn.Residual(m, nn.Linear(m, m, max_norm=0.3)),
            nn.MLR(m, 2, 2),
        )
        self.register_buffer("edges", torch.tensor([[0, 1, 1, 2], [1, 0, 2, 3]]))
        with_biases(self, 0.1)

    def forward(self, c):
        x = self.enter((c + self.leave(self.table(self.edges[1]))) / 3)
        return self.rest(self.norm(self.conv(self.neighbours(x, self.edges))))


class AttentionLayers(torch.nn.Module):
    """The other layers, and `cdist`, with the same input and the same names for their parts."""

    def __init__(self, m, **norm):
        super().__init__()
        self.enter, self.neighbours = nn.Exp0(m, 0.8), nn.GraphAttention(m, m, 2)
        self.conv = nn.ConvTranspose1d(m, m, 1, 1, 2, 2, 2)
        self.pool, self.norm = nn.GraphPool(m, "centroid"), nn.LayerNorm(m, 0.1)
        self.block, self.keys = (
            nn.TransformerEncoderLayer(m, 2, 4, 0.0, activation="gelu"),
            nn.Embedding(2, m),
        )
        self.rest = nn.Sequential(
            nn.Linear(m, m), nn.Dropout(m, 0.2).eval(), nn.MultiheadAttention(m, 1)
        )
        self.register_buffer("edges", torch.tensor([[0, 1, 1, 2], [1, 0, 2, 3]]))
        self.register_buffer("padding", torch.tensor([False, False, True, False]))
        with_biases(self, 0.1)

    def forward(self, c):
        x = self.conv(self.neighbours(self.enter(c / 3), self.edges))
        x = self.block(x, None, self.padding.expand(c.shape[:-1]), True)
        x = self.rest(self.norm(self.pool(x, self.edges[0], 3)))
        return self.enter.manifold.cdist(x, self.keys(self.edges[0, :2])).flatten(1)


NETWORKS = {"convolution": ConvolutionLayers, "attention": AttentionLayers}
