"""The Triton kernels that the formulas give."""

import pytest
import torch

import rietrans.testing
from rietrans import nn
from rietrans.testing._suite import points, with_biases

pytest_plugins = ["rietrans.testing._suite.gpu"]


@pytest.mark.thorough
def test_a_block_with_a_norm(dtype, agree):
    m = rietrans.manifold("sphere", 19)
    block = nn.Sequential(with_biases(nn.BatchNorm(m, 2, mean="centroid")), nn.Dropout(m, 0.0))
    agree(nn.Residual(m, block), points(m, 9, 2), dtype)


@pytest.mark.parametrize("fade", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_the_responses_to_points_and_to_coordinates(fade, agree):
    m = rietrans.manifold("sphere", 19)
    layers = nn.Conv1d(m, m, 2, 1, 1, fade=fade), nn.Conv1d(m, m, 1, 1, 2, padding=1, fade=fade)
    agree(nn.Sequential(*map(with_biases, layers)), points(m, 3, 2, 4))


@pytest.mark.thorough
def test_a_norm_and_a_sum_with_their_relus(agree):
    m = rietrans.manifold("sphere", 19)
    norm, relu = with_biases(nn.BatchNorm(m, 2)), nn.Activation(m, torch.relu)
    block = nn.Sequential(nn.Residual(m, nn.Sequential(norm, relu)), relu)
    agree(block, points(m, 29, 2), served=False)  # the search on a closed geometry has no kernel


@pytest.mark.slow_in_float64
def test_steps_all_over_the_manifold(dtype, agree_by_row):
    m = rietrans.manifold("sphere", 19)
    a = m.arithmetic(m, dtype)
    c = torch.nn.functional.normalize(torch.randn(2, 70, m.dim), dim=-1)
    c, d = c * torch.linspace(0, 9, 70)[:, None]

    def steps(c, d):
        p, x = a.exp0(c), a.shift(a.exp0(c), d)
        pull, cost = a.sum_offsets(p[3], x, torch.ones_like(c[:, 0]))
        return (m.fade_step(a.offset(p, x)) + pull / cost).to(c.dtype)

    agree_by_row(steps, c, d, dtype=dtype)
