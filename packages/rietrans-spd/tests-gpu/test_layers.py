"""The SPD kernels, through the layers."""

import pytest
import torch

import rietrans
from rietrans import nn
from rietrans.testing._suite import points, step, with_biases

pytest_plugins = ["rietrans.testing._suite.gpu"]


@pytest.mark.parametrize(
    ("name", "n", "rows", "channels"),
    [
        ("spd-aim", 1, 2, None),
        ("spd-aim", 3, 2, 2),
        ("spd-lem", 3, 9, None),
        pytest.param("spd-bwm", 4, 2, None, marks=pytest.mark.thorough),
        ("spd-pem", 4, 3, None),
    ],
)
def test_linear(name, n, rows, channels, dtype, agree):
    m = rietrans.manifold(name, n)
    x = points(m, rows, *[channels] * bool(channels))
    agree(with_biases(nn.Linear(m, m, channels)), x, dtype)


def test_log_cholesky_where_it_needs_the_eigensolver(agree):
    """Its condition is within the limit, but the cheap bound on it is not."""
    agree(rietrans.manifold("spd-lcm", 3).exp0, torch.tensor([[2.5, 0.1, -2.5, 0.1, 0.0, -2.5]]))


# Triton 3.6's interpreter misreads the mask of an atomic addition to one matrix, so n = 17 fails.
@pytest.mark.quick_on("spd-bwm")
@pytest.mark.parametrize(("name", "n", "classes"), [("spd-aim", 17, 1), ("spd-bwm", 5, 5)])
def test_larger_matrices(name, n, classes, agree):
    m = rietrans.manifold(name, n)
    agree(with_biases(nn.MLR(m, classes)), points(m, 1))


def test_beyond_the_kernels_the_library_serves(agree):
    m = rietrans.manifold("spd-aim", 33)
    agree(with_biases(nn.MLR(m, 2)), points(m, 3), served=False)


@pytest.mark.parametrize("name", ["spd-aim", "spd-bwm"])
@pytest.mark.parametrize(
    "values", [(3, 3, 7), (1e-2, 1, 1e2), (1e-12, 2e-12, 3e-12), (1e12, 2e12, 9e12)]
)
def test_repeated_spread_and_scaled_eigenvalues(name, values, agree):
    turn = torch.linalg.qr(torch.randn(3, 3, dtype=torch.float64)).Q
    x = turn * turn.new_tensor(values) @ turn.T
    agree(with_biases(nn.MLR(rietrans.manifold(name, 3), 3)).eval(), (x + x.T) / 2)


@pytest.mark.parametrize("name", ["spd-lem", "spd-lcm", "spd-aim"])
def test_singular_covariances(name, dtype, device):
    signals = torch.randn(2, 4, 2, dtype=dtype, device=device)
    signals[1] = 0
    m, x = rietrans.manifold(name, 4), signals @ signals.mT
    assert all(t.isfinite().all() for t in step(with_biases(nn.MLR(m, 2)).to(x), x))
    with pytest.raises(ValueError, match="singular"):
        m.check(x[0])
