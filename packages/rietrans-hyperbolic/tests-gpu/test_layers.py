"""The hyperbolic response and `exp0`, through the layers."""

import pytest
import torch
from torch.nn.functional import normalize

import rietrans
from rietrans import nn
from rietrans.testing._suite import points, with_biases

pytest_plugins = ["rietrans.testing._suite.gpu"]


@pytest.mark.parametrize(
    ("name", "n", "rows", "channels"),
    [
        ("poincare", 32, 64, None),
        ("klein", 19, 37, 3),
        ("hyperboloid", 1, 3, None),
        ("hyperboloid", 33, 5, 2),
    ],
)
def test_linear(name, n, rows, channels, dtype, agree):
    m = rietrans.manifold(name, n, curvature=-1.0 if name == "poincare" else -0.3)
    x = points(m, rows, *[channels] * bool(channels))
    agree(with_biases(nn.Linear(m, m, channels)), x, dtype)


@pytest.mark.parametrize("rows", [64, 70])
def test_the_weights_gradient_is_summed_in_parts_of_many_rows(rows, agree, monkeypatch):
    monkeypatch.setattr("rietrans.kernels.formulas.responses.for_gpu._PART", 16)
    m = rietrans.manifold("poincare", 5)
    agree(with_biases(nn.MLR(m, 3, 2)), points(m, rows, 2))


@pytest.mark.usefixtures("not_interpreted")
def test_a_convolution_over_many_rows(agree):
    m = rietrans.manifold("poincare", 16)
    agree(with_biases(nn.Conv2d(m, m, 1, 1, 3, padding=1)), points(m, 9, 1, 31, 33))


def test_hyperbolic_convolution_in_chunks_of_channels(agree, monkeypatch):
    monkeypatch.setattr("rietrans.kernels.formulas.responses.for_gpu._CHUNK_ENTRIES", 1000)
    m = rietrans.manifold("hyperboloid", 5)
    agree(with_biases(nn.Conv2d(m, m, 2, 2, 3, padding=1, groups=2)), points(m, 2, 2, 4, 5))


@pytest.mark.parametrize(
    ("name", "distance"), [("poincare", 12), ("klein", 7), ("hyperboloid", 30)]
)
@pytest.mark.parametrize("curvature", [-1e-6, -1.0, -400.0])
def test_far_points_at_any_curvature(name, distance, curvature, device, agree):
    m, unit = rietrans.manifold(name, 6, curvature=curvature), (-curvature) ** -0.5
    x = m.exp0(distance * unit * normalize(torch.randn(9, 6, device=device), dim=-1))
    m.check(x)
    assert not m.dist(x, x).any()
    agree(with_biases(nn.MLR(m, 3), unit), x.cpu())


def test_the_ball_is_not_clipped_early(device, close):
    m, c = (
        rietrans.manifold("poincare", 8),
        10 * normalize(torch.randn(99, 8, device=device), dim=-1),
    )
    close(m.log0(m.exp0(c)), c)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_offsets_past_two_to_the_31(device, close):
    if torch.cuda.mem_get_info(device)[0] < 24 << 30:
        pytest.skip("needs 24 GiB of free GPU memory")
    m = rietrans.manifold("poincare", 512)
    layer = nn.MLR(m, 3, 2, device=device)
    with torch.no_grad():
        c = torch.empty((1 << 21) + 8, 2, 512, device=device).normal_(std=0.05)
        x = m.exp0(c)
        close(x[-4:], m.exp0(c[-4:]))
        close(layer(x)[-4:], layer(x[-4:]))
