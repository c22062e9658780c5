"""The hyperbolic kernels that take rows of coordinates."""

import math

import pytest
import torch
from torch.nn.functional import normalize

import rietrans
from rietrans import nn

pytest_plugins = ["rietrans.testing._suite.gpu"]
CURVATURES = {"poincare": -1.0, "klein": -0.3, "hyperboloid": -2.5}
each_model = pytest.mark.parametrize("name", CURVATURES)


def widths(*slower):
    return pytest.mark.parametrize(
        "n", [5, *(pytest.param(n, marks=pytest.mark.thorough) for n in slower)]
    )


def model(name, n):
    return rietrans.manifold(name, n, curvature=CURVATURES[name])


@rietrans.backend("reference")
def points(m, *batch):
    """The first is the origin, the second next to it, and the last far from it."""
    c = torch.randn(math.prod(batch), m.dim, dtype=torch.float64) * (m.unit / m.dim**0.5)
    c[0], c[1], c[-1] = 0, 1e-5 * c[1], 2.5 * m.unit * normalize(c[-1], dim=0)
    return m.exp0(c).unflatten(0, batch)


@each_model
@widths(1, 64, 300)
@pytest.mark.slow_in_float64
def test_log0(name, n, dtype, agree_by_row):
    m = model(name, n)
    agree_by_row(m.log0, points(m, 70), dtype=dtype)


@each_model
def test_an_invalid_point_spoils_only_its_own_coordinates(name, device):
    m = model(name, 5)
    x = points(m, 5).float().to(device)
    wanted = m.log0(x)
    x[1, 0], x[3, 2] = 9, math.nan
    got = m.log0(x)
    assert got[1::2].isnan().all()
    assert torch.equal(got[::2], wanted[::2])


@each_model
@widths(2, 130, 1024)
@pytest.mark.parametrize("batch", [(35, 2), (2,)], ids=["paired", "shared"])
@pytest.mark.slow_in_float64
def test_add(name, n, batch, dtype, agree_by_row):
    m = model(name, n)
    agree_by_row(m.add, points(m, *batch).flip(0), points(m, 35, 2), dtype=dtype)


@each_model
@widths(130, 1024)
@pytest.mark.parametrize("method", ["centroid", "mean"])
@pytest.mark.quick_on("hyperboloid")
@pytest.mark.slow_in_float64
def test_weighted_means(name, n, method, dtype, agree_by_row):
    m = model(name, n)

    def mean(x, weights):
        return getattr(m, method)(x, 0, weights)

    count = 40 if n == 5 else 6
    agree_by_row(mean, points(m, count, 3), torch.rand(count, 3) + 0.1, dtype=dtype)


def test_beyond_the_longest_row_the_reference_serves(both, close):
    m = model("poincare", 2049)
    for function in (m.add, lambda x, y: m.centroid(torch.stack([x, y]))):
        for got, wanted in both(function, *points(m, 2, 2), dtype=torch.float32, served=False):
            close(got, wanted)


@each_model
@widths(64)
@pytest.mark.parametrize("mean", ["frechet", "centroid"])
@pytest.mark.quick_on("poincare")
@pytest.mark.slow_in_float64
def test_batch_norm(name, n, mean, dtype, agree):
    m = model(name, n)
    layer = nn.BatchNorm(m, 2, mean=mean)
    torch.nn.init.normal_(layer.bias, std=0.5 / n**0.5)
    agree(layer, points(m, 40 if n == 5 else 9, 2), dtype)


@widths(1024)
def test_a_program_takes_many_tiles_of_points(n, agree, monkeypatch):
    monkeypatch.setattr("rietrans.kernels.gpu.launch._PROGRAMS", 4)
    layer = nn.BatchNorm(m := model("klein", n), 2, mean="centroid")
    torch.nn.init.normal_(layer.bias, std=0.5 / n**0.5)
    agree(layer, points(m, 140 if n == 5 else 5, 2), torch.float32)


@each_model
@pytest.mark.quick_on("klein")
def test_a_residual_block_hands_on_coordinates_at_a_learned_curvature(name, agree):
    m = rietrans.manifold(name, 5, curvature=-0.7, learnable=True)
    block = nn.Sequential(nn.Conv1d(m, m, 2, 2, 3, padding=1), nn.BatchNorm(m, 2, mean="centroid"))
    layers = (
        nn.Exp0(m),
        nn.Residual(m, block),
        nn.GlobalAvgPool(m, mean="centroid"),
        nn.MLR(m, 3, 2),
    )
    for layer in (*block, layers[-1]):
        torch.nn.init.normal_(layer.bias, std=0.2)
    agree(nn.Sequential(*layers), torch.randn(3, 2, 4, 5) / 2, torch.float32)


@each_model
@widths(1, 130, 1024)
@pytest.mark.slow_in_float64
def test_all_distances(name, n, dtype, agree_by_row, both, monkeypatch):
    monkeypatch.setattr("rietrans.kernels.blockwise._PRODUCTS", 1)
    m = model(name, n)
    x, y = points(m, 2, 3), points(m, 2, 18)
    y[0, :3], y[1, 5:8] = x[0], m.exp0(m.log0(x[1]) * (1 + 1e-5))
    agree_by_row(m.cdist, x, y, dtype=dtype)
    got, wanted = both(m.cdist, x[1], y[1, 5:8], dtype=dtype)[0]
    torch.testing.assert_close(got.double(), wanted, rtol=1e-6, atol=0)


@pytest.mark.thorough
def test_all_distances_over_several_tiles_of_columns(agree_by_row):
    m = model("hyperboloid", 3)
    y = points(m, 600)
    agree_by_row(m.cdist, y[::150], y, dtype=torch.float32)


@each_model
@widths(1, 64, 300)
@pytest.mark.quick_on("hyperboloid")
@pytest.mark.slow_in_float64
def test_attentions_embedding_and_the_way_back(name, n, dtype, agree_by_row):
    m = model(name, n)
    a = m.arithmetic(m, dtype)
    c = torch.randn(70, n, dtype=torch.float64) * torch.logspace(-6, 1, 70)[:, None] / n**0.5
    c[0] = 0
    agree_by_row(a.embed_coords, c, dtype=dtype)
    with rietrans.backend("reference"):
        averages = a.embed_coords(c / 4) * torch.tensor([[0.0], [0.7], [1.2]]).repeat(24, 1)[:70]
    agree_by_row(a.unembed, averages, dtype=dtype)


def test_an_encoder_layer(agree):
    m = rietrans.manifold("poincare", 5, curvature=-0.7, learnable=True)
    agree(nn.TransformerEncoderLayer(m, 1, 5, 0.0), points(m, 2, 4).detach(), torch.float32)
