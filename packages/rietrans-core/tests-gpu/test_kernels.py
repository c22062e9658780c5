"""Core's own kernels: the eigensolver, a flat layer's offset and the limit on lengths."""

import copy

import pytest
import torch

import rietrans
from rietrans import linalg, nn
from rietrans.kernels.vectors import soft_clip_norm
from rietrans.testing._suite import step, with_biases

pytest_plugins = ["rietrans.testing._suite.gpu"]


def rotated(*values):
    turn = torch.linalg.qr(torch.randn(len(values), len(values), dtype=torch.float64)).Q
    x = turn * torch.tensor(values, dtype=torch.float64) @ turn.T
    return ((x + x.T) / 2).float()


@pytest.mark.thorough
@pytest.mark.usefixtures("not_interpreted")
@pytest.mark.parametrize("n", range(1, 33))
def test_hundreds_of_matrices_at_every_size(n, dtype, device, admitted):
    """Compiled code can go wrong for a few matrices in a hundred, so each is judged alone."""
    x = torch.randn(300, n, n, dtype=torch.float64)
    turn, tied = torch.linalg.qr(x[:50]).Q, torch.randint(-1, 3, (50, 1, n))
    x[:50] = turn * tied @ turn.mT
    x = (x + x.mT).to(dtype)
    values, vectors = (t.cpu().double() for t in linalg.eigh(x.to(device)))
    x, tolerance = x.double(), 1e-6 if dtype == torch.float32 else 1e-13
    size = x.norm(dim=(1, 2))
    assert set(admitted) == {True}
    assert ((values - torch.linalg.eigvalsh(x)).norm(dim=1) <= tolerance * size).all()
    assert ((x @ vectors - vectors * values[:, None]).norm(dim=(1, 2)) <= tolerance * size).all()
    assert ((vectors.mT @ vectors - torch.eye(n)).abs() <= tolerance).all()


def test_the_largest_matrix(agree):
    x = torch.randn(32, 64)
    agree(linalg.logm, x @ x.T / 64)


def test_expm_keeps_the_sign_of_eigenvalues(device, close):
    x = torch.tensor([-2.0, 1], device=device)
    close(linalg.expm(x.diag()), x.exp().diag())


def test_invalid_matrices_give_nan(device):
    x = torch.stack(
        [rotated(1, 2, 3), rotated(-1, 2, 3), torch.ones(3, 3).tril(), torch.eye(3) / 0]
    )
    assert linalg.logm(x.to(device)).isnan().all((1, 2)).tolist() == [False, True, True, True]


def test_flat_convolution_avoids_tf32(device, close):
    layer = with_biases(
        nn.Conv2d(rietrans.Euclidean(32), rietrans.Euclidean(32), 2, 2, 3, groups=2)
    )
    x = torch.randn(4, 2, 9, 9, 32)
    wanted = step(copy.deepcopy(layer).double(), x.double())
    for got, expected in zip(step(layer.to(device), x.to(device)), wanted, strict=True):
        close(got, expected, 1e-5)


@pytest.mark.parametrize("n", [5, *(pytest.param(n, marks=pytest.mark.thorough) for n in (1, 300))])
@pytest.mark.slow_in_float64
def test_a_flat_layer_with_a_limit(n, dtype, agree):
    m = rietrans.Euclidean(n)
    layer, x = nn.Linear(m, m, 3, max_norm=2.0), torch.randn(70, 3, n) / n**0.5
    torch.nn.init.normal_(layer.bias, std=0.2 / n**0.5)
    layer.weight.data[0, 1] = 0
    agree(layer, x * torch.logspace(-2, 1, 70)[:, None, None], dtype)


def test_the_limit_holds_for_any_finite_vector(dtype, device, with_gradients, close):
    c = torch.randn(3, 5, dtype=dtype) * torch.tensor(
        [[0], [1e4], [torch.finfo(dtype).max / 8]], dtype=dtype
    )
    out, grad = with_gradients(lambda c: soft_clip_norm(c, 2.0), c.to(device))
    close(out.norm(dim=1), [0, 2, 2])
    assert grad.isfinite().all()


def test_without_triton_the_reference_serves(device, monkeypatch, admitted, close):
    monkeypatch.setattr("rietrans.kernels.operator._HAS_TRITON", False)
    x = rotated(1, 2, 3).to(device)
    close(linalg.expm(linalg.logm(x)), x)
    assert not admitted
