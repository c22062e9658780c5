"""One table of geometries, a network that goes through all of them, and the command."""

import json

import pytest
import torch
from click.testing import CliRunner

import rietrans
from rietrans import nn
from rietrans._cli import main

NAMES = [*rietrans.manifolds(), "learnable", "product"]


def pytest_collection_modifyitems(items):
    # At the end, the longest test would leave the other workers idle.
    items.sort(key=lambda item: item.path.name != "test_wheels.py")


def build(name):
    if name == "learnable":
        return rietrans.manifold("poincare", 3, curvature=-0.7, learnable=True)
    if name == "product":
        return rietrans.Product(rietrans.manifold("klein", 2), rietrans.manifold("spd-aim", 2))
    return rietrans.manifold(name, *((4, 2) if name.startswith("grassmann") else (3,)))


@pytest.fixture(params=NAMES)
def geometry(request):
    return build(request.param)


class EveryLayer(torch.nn.Module):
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
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                torch.nn.init.normal_(parameter, std=0.1)

    def forward(self, c):
        x = self.enter((c + self.leave(self.table(self.edges[1]))) / 3)
        return self.rest(self.norm(self.conv(self.neighbours(x, self.edges))))


@pytest.fixture
def every_layer():
    return EveryLayer


@pytest.fixture
def train():
    """Runs `rietrans train` in this process, and gives each geometry's result."""

    def run(*arguments):
        result = CliRunner().invoke(main, ["train", *map(str, arguments), "--json"])
        assert result.exit_code == 0, result.output
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run
