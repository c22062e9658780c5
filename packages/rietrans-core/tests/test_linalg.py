import math

import numpy as np
import pytest
import scipy.linalg
import torch
from torch.autograd import gradcheck, gradgradcheck

from rietrans import backend, linalg

FUNCTIONS = {
    "logm": (linalg.logm, np.log),
    "expm": (linalg.expm, np.exp),
    "sqrtm": (linalg.sqrtm, np.sqrt),
    "powm(-0.3)": (lambda x: linalg.powm(x, -0.3), lambda t: t**-0.3),
    "powm(2.5)": (lambda x: linalg.powm(x, 2.5), lambda t: t**2.5),
}
each_function = pytest.mark.parametrize(("f", "scalar"), FUNCTIONS.values(), ids=FUNCTIONS)


def with_values(*values):
    turn = torch.linalg.qr(torch.randn(len(values), len(values), dtype=torch.float64)).Q
    x = turn * torch.tensor(values, dtype=torch.float64) @ turn.T
    return (x + x.T) / 2


def by_scipy(scalar, x):
    values, vectors = scipy.linalg.eigh(x.double().numpy())
    return vectors * scalar(values) @ vectors.T


@pytest.mark.parametrize("n", [1, 2, 3, 7, 16, 33, 96, 100])
def test_eigh_decomposes_hard_matrices(n, path, dtype):
    x = torch.randn(11, n, n, dtype=torch.float64)
    x = x + x.mT
    x[0], x[1], x[2], x[3] = torch.eye(n), 1, 0, torch.diag(torch.arange(n, 0, -1))
    grading = torch.logspace(0, -12, n, dtype=torch.float64)
    x[4], x[5] = (
        x[4] * grading * grading[:, None],
        x[5] * grading.flip(0) * grading.flip(0)[:, None],
    )
    x[6], x[7], x[8] = x[6] * 1e30, x[7] * 1e-30, x[8].tril(1).triu(-1)
    x[9, : n // 2, n // 2 :] = x[9, n // 2 :, : n // 2] = 0
    x = x.to(dtype)
    values, vectors = (t.double() for t in linalg.eigh(x))
    slack = 50 * torch.finfo(dtype).eps * math.sqrt(n)
    size = x.double().norm(dim=(1, 2))
    assert (values.diff() >= 0).all()
    assert ((vectors * values[:, None] @ vectors.mT - x).norm(dim=(1, 2)) <= slack * size).all()
    assert (vectors.mT @ vectors - torch.eye(n)).abs().max() <= slack


@each_function
@pytest.mark.parametrize("values", [(0.5, 1, 2, 4), (3, 3, 7), (1e-4, 1e-2, 1), (2,)])
def test_values_match_scipy(f, scalar, values, path, dtype, close):
    x = with_values(*values).to(dtype)
    close(f(x), by_scipy(scalar, x))


@each_function
@pytest.mark.parametrize("values", [(1, 1, 1), (3, 3, 7), (1, 1 + 1e-9, 2), (0.5, 1, 2)])
def test_first_and_second_derivatives_hold_at_repeated_eigenvalues(f, scalar, values, path):
    x = with_values(*values).requires_grad_()
    assert gradcheck(f, x)
    assert gradgradcheck(f, x)


@each_function
def test_float32_gradients_hold_at_close_eigenvalues(f, scalar, path, with_gradients, close):
    x = with_values(1, 1 + 1e-6, 1 + 1e-3, 1.03, 3).float()
    close(with_gradients(f, x)[1], with_gradients(f, x, dtype=torch.float64)[1])


def test_eigh_has_a_gradient(path):
    def projector(x):
        values, vectors = linalg.eigh(x)
        return values, vectors[:, :1] @ vectors[:, :1].T

    assert gradcheck(projector, with_values(1, 2, 4).requires_grad_())
    tied = torch.eye(3, requires_grad=True)
    values, vectors = linalg.eigh(tied)
    (values.sum() + vectors.sum()).backward()
    assert torch.allclose(tied.grad, torch.eye(3))


def test_unsupported_derivatives_raise():
    x = with_values(1, 2, 4).requires_grad_()

    def differentiate(y):
        return torch.autograd.grad(y.sum(), x, create_graph=True)[0]

    second = differentiate(differentiate(linalg.logm(x)))
    with pytest.raises(NotImplementedError, match="order of derivative"):
        differentiate(second + x)
    with pytest.raises(NotImplementedError, match="second derivatives of eigh"):
        differentiate(differentiate(linalg.eigh(x)[0]) + x)


def test_expm_keeps_the_sign_of_eigenvalues(path, close):
    close(linalg.expm(torch.tensor([-2.0, 1]).diag()), torch.tensor([math.exp(-2), math.e]).diag())


@pytest.mark.parametrize("scale", [1e-20, 1e-6, 1e12])
def test_the_floor_is_relative(scale, path, close):
    values = torch.tensor([1.0, 2, 3])
    close(linalg.logm(scale * values.diag()).diagonal(), values.log() + math.log(scale), 1e-6)


@pytest.mark.parametrize("fault", [math.nan, math.inf, "indefinite", "asymmetric"])
def test_one_bad_matrix_leaves_the_others_bit_for_bit(fault, path, dtype):
    x = torch.stack([with_values(1, 2, 3) for _ in range(64)]).to(dtype)
    wanted, others = linalg.logm(x), torch.arange(64) != 5
    if fault == "indefinite":
        x[5] = with_values(-3e-4, 0.5, 1)
    else:
        x[5, 0, 1] += 1 if fault == "asymmetric" else fault
    got = linalg.logm(x)
    assert got[5].isnan().all()
    assert torch.equal(got[others], wanted[others])


@each_function
def test_semi_definite_matrices_give_finite_results(f, scalar, path, dtype, with_gradients):
    x = torch.stack([with_values(-5e-5, 0.5, 1), with_values(0, 0, 1), torch.zeros(3, 3)])
    assert all(t.isfinite().all() for t in with_gradients(f, x, dtype=dtype))


def test_a_hundred_thousand_matrices(path, close):
    x = torch.randn(100_000, 3, 6)
    x = x @ x.mT
    root = linalg.sqrtm(x)
    close(root @ root, x)


def test_batch_shapes_and_strides(path, close):
    x = torch.randn(2, 3, 8, 8)[:, :, ::2, 1::2]
    close(linalg.expm(x), torch.matrix_exp((x + x.mT).double() / 2))
    assert linalg.logm(torch.empty(0, 2, 4, 4)).shape == (0, 2, 4, 4)


def test_autocast_computes_in_float32(path, close):
    x = with_values(1, 2, 3).float()
    with torch.autocast("cpu", torch.bfloat16):
        inside, promoted = linalg.logm(x), linalg.logm(x.bfloat16())
    assert torch.equal(inside, linalg.logm(x))
    assert promoted.dtype == torch.float32


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (torch.ones(3, 2), ValueError, r"\[\.\.\., n, n\]"),
        (torch.ones(2, 2, dtype=torch.long), TypeError, "float32 or float64"),
        (np.eye(2), TypeError, "torch.Tensor"),
    ],
)
def test_wrong_arguments(x, error, message):
    with pytest.raises(error, match=message):
        linalg.logm(x)


def test_a_backward_pass_keeps_the_reference_outside_the_block(monkeypatch, close):
    x = with_values(1, 2, 3).requires_grad_()
    with backend("reference"):
        log_determinant = linalg.logm(x).trace()
    monkeypatch.delattr("rietrans.kernels.cpu.sandwich.forward")
    close(torch.autograd.grad(log_determinant, x)[0], x.inverse())


def test_the_zeroth_power_of_an_invalid_matrix_is_nan(close):
    valid, indefinite = linalg.powm(torch.stack([with_values(1, 2), with_values(-1, 2)]), 0)
    close(valid, torch.eye(2))
    assert indefinite.isnan().all()


def test_powm_differentiates_its_exponent(dtype, path):
    t = torch.tensor(0.5, requires_grad=True)
    linalg.powm(torch.tensor([4.0, 1], dtype=dtype).diag(), t).trace().backward()
    assert t.grad.item() == pytest.approx(2.7726, abs=1e-4)


def test_powm_takes_an_exponent_for_each_matrix(close):
    a = torch.randn(3, 2, 5, dtype=torch.float64, requires_grad=True)
    t = torch.tensor([-1.5, 0, 2], dtype=torch.float64, requires_grad=True)
    x = a @ a.mT
    close(linalg.powm(x, t), torch.stack([*map(linalg.powm, x, t.tolist())]))
    close(linalg.powm(x, torch.tensor(2)), x @ x)
    assert torch.autograd.gradcheck(lambda a, t: linalg.powm(a @ a.mT, t), (a, t))
    assert torch.autograd.gradgradcheck(lambda a, t: linalg.powm(a @ a.mT, t), (a, t))


@pytest.mark.parametrize("values", [(-3, 0.5, 2), (1, 1, 1), (2, 2 + 1e-9, 7)])
def test_the_derivative_of_expm_matches_scipy(values, path, dtype, close):
    x, v = with_values(*values), torch.randn(2, 3, 3, dtype=torch.float64)
    wanted = [scipy.linalg.expm_frechet(x, (one + one.T) / 2)[1] for one in v]
    close(linalg.expm_derivative(x.to(dtype), v.to(dtype)), np.stack(wanted))
    assert gradcheck(linalg.expm_derivative, (x.requires_grad_(), v.requires_grad_()))


def test_the_derivative_of_expm_checks_its_direction():
    with pytest.raises(ValueError, match=r"v must have shape \[..., 2, 2\]"):
        linalg.expm_derivative(torch.eye(2), torch.eye(3))
    with pytest.raises(TypeError, match="convert one of them"):
        linalg.expm_derivative(torch.eye(2), torch.eye(2).double())
