"""The search for a mean, which decides on the device when to stop."""

import pytest
import torch

import rietrans
from rietrans import nn
from rietrans.testing._suite import points, with_biases

pytest_plugins = ["rietrans.testing._suite.gpu"]


def pooling(n, **options):
    m = rietrans.manifold("hyperboloid", n, **options)
    return nn.Sequential(nn.Exp0(m, None), nn.GlobalAvgPool(m), nn.Log0(m))


@pytest.mark.slow_in_float64
def test_one_program_takes_a_small_group(dtype, agree):
    agree(pooling(5, curvature=-0.4), torch.randn(3, 2, 37, 5), dtype)


@pytest.mark.parametrize("n", [3, pytest.param(40, marks=pytest.mark.thorough)])
def test_a_wide_batch_outlasts_the_rounds_in_parts(n, agree, monkeypatch):
    monkeypatch.setattr("rietrans.kernels.newton.search_gpu._ROUNDS", 2)
    monkeypatch.setattr("rietrans.kernels.newton.search_gpu._ROWS_ALONE", 32)
    agree(pooling(n), torch.randn(2, 1, 70, n).relu() * 12 / n**0.5)


def test_an_invalid_point_spoils_its_own_mean_alone(device):
    c = torch.randn(2, 1, 9, 5, device=device)
    c[0, 0, 4, 1] = torch.nan
    assert pooling(5, curvature=-0.4)(c).isnan().all(-1).flatten().tolist() == [True, False]


def test_a_mean_that_is_not_found_is_nan(device, monkeypatch):
    layer, c = pooling(5, curvature=-0.4), 9 * torch.randn(1, 1, 9, 5, device=device).relu()
    assert layer(c).isfinite().all()
    monkeypatch.setattr("rietrans.kernels.newton.search.SURVEYS", 1)
    assert layer(c).isnan().all()


def test_a_norm_and_a_sum_with_their_relus(agree):
    m = rietrans.manifold("hyperboloid", 5, curvature=-0.4)
    norm, relu = with_biases(nn.BatchNorm(m, 2)), nn.Activation(m, torch.relu)
    norm.running_var[0] = 99  # from which that channel starts at its running mean
    agree(nn.Sequential(nn.Residual(m, nn.Sequential(norm, relu)), relu), points(m, 29, 2))


@pytest.mark.thorough
@pytest.mark.parametrize("relu", [False, True])
def test_a_norm_within_a_limit(relu, agree):
    m = rietrans.manifold("hyperboloid", 5, curvature=-0.4)
    norm = with_biases(nn.BatchNorm(m, 2, mean="centroid", max_norm=0.6))
    agree(nn.Sequential(norm, *[nn.Activation(m, torch.relu)] * relu), points(m, 29, 2))
