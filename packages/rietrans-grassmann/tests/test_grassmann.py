import math

import numpy as np
import pytest
import scipy.linalg
import torch

import rietrans.testing
from rietrans import nn
from rietrans_grassmann import GrassmannONB, GrassmannProjector

each_view = pytest.mark.parametrize("view", [GrassmannONB, GrassmannProjector])


def uniform(*shape):
    return torch.linalg.qr(torch.randn(*shape, dtype=torch.float64)).Q


def stored(view, basis):
    return basis if view is GrassmannONB else basis @ basis.mT


def rotation_of_origin(n, p):
    def exp0(c):
        generator = np.zeros((n, n))
        generator[p:, :p] = c.reshape(n - p, p)
        return scipy.linalg.expm(generator - generator.T)[:, :p]

    return exp0


def angles(a, b):
    return np.linalg.norm(scipy.linalg.subspace_angles(a, b))


@rietrans.testing.parametrize_with_checks(
    [
        view(*sizes)
        for view in (GrassmannONB, GrassmannProjector)
        for sizes in ((7, 3), (2, 1), (5, 4))
    ],
    quick=True,
)
def test_conformance(manifold, check):
    check(manifold)


@each_view
@pytest.mark.parametrize(("n", "p"), [(4, 1), (9, 4), (5, 3)])
def test_response_is_the_derivative_of_scipys_angles(
    view, n, p, path, dtype, response_by_distance, close
):
    m, bases = view(n, p), uniform(6, 2, n, p)
    weight, bias = torch.randn(3, 2, m.dim, dtype=dtype), 2 * torch.randn(3, 2, dtype=dtype)
    wanted = response_by_distance(rotation_of_origin(n, p), angles, bases, weight, bias, 1e-4)
    close(m.response(stored(view, bases).to(dtype), weight, bias), wanted)


@each_view
@pytest.mark.parametrize("length", [0, 1e-3, 1, 20])
def test_exp0_is_a_rotation_of_the_origin(view, length, path, dtype, close):
    c = length * torch.randn(12, dtype=dtype)
    wanted = torch.from_numpy(rotation_of_origin(7, 3)(c.double().numpy()))
    close(view(7, 3).exp0(c), stored(view, wanted))


@each_view
def test_uniformly_random_subspaces_in_float32(view, path, with_gradients, close):
    m = view(20, 4)
    inputs = (
        stored(view, uniform(100, 3, 20, 4)).float(),
        torch.randn(20, 3, 64),
        torch.randn(20, 3),
    )
    with rietrans.backend("reference"):
        wanted = with_gradients(m.response, *inputs, dtype=torch.float64)
    for got, expected in zip(with_gradients(m.response, *inputs), wanted, strict=True):
        close(got, expected)


@each_view
@pytest.mark.parametrize("gamma", [0, 1e-3, 1.2])
def test_the_response_vanishes_at_its_anchor(view, gamma, path, dtype, close):
    m, weight = (
        view(7, 3),
        torch.nn.functional.normalize(torch.randn(1, 5, 12, dtype=dtype), dim=-1),
    )
    out = m.response(m.exp0(gamma * weight), weight, torch.full((1, 5), gamma, dtype=dtype))
    close(out, torch.zeros(1, 1), scale=1)


@each_view
@pytest.mark.parametrize("axes", [(2, 3), (0, 3)])
def test_the_cut_locus(view, axes, path, dtype, with_gradients):
    m, x = view(4, 2), stored(view, torch.eye(4, dtype=dtype)[:, axes])
    right_angles = sum(axis > 1 for axis in axes)
    assert m.dist(m.origin(dtype=dtype), x).item() == pytest.approx(math.pi / 2 * right_angles**0.5)
    results = with_gradients(
        m.response, x[None], torch.randn(3, 1, 4), torch.zeros(3, 1), dtype=dtype
    )
    assert all(t.isfinite().all() for t in [*results, *with_gradients(m.log0, x)])


@each_view
@pytest.mark.parametrize("block", [[0.0, 0, 0, 0], [0.7, 0, 0, 0.7], [0.7, 0, 0, 0]])
@pytest.mark.parametrize("gamma", [0, 0.5])
def test_gradcheck_at_zero_and_repeated_angles(view, block, gamma, path):
    m, c = view(4, 2), torch.tensor([block], dtype=torch.float64)
    weight = torch.tensor([[[1.0, 0, 0, 1]], [[1, 0, 0, 0]], [[0.3, -1, 2, 0.5]]], dtype=c.dtype)
    inputs = [
        t.requires_grad_() for t in (m.exp0(c), weight, torch.full((3, 1), gamma, dtype=c.dtype))
    ]
    assert torch.autograd.gradcheck(m.response, inputs)
    assert torch.autograd.gradcheck(m.exp0, c.requires_grad_())
    assert torch.autograd.gradgradcheck(m.exp0, c)


@each_view
def test_project_has_a_gradient_and_copes_with_any_matrix(view):
    m = view(4, 2)
    noisy = m.random(dtype=torch.float64) + 0.1 * torch.randn(m.point_shape)
    for x in (noisy, m.origin(dtype=torch.float64)):
        assert torch.autograd.gradcheck(m.project, x.requires_grad_())
    m.check(m.project(torch.stack([torch.zeros(m.point_shape), torch.ones(m.point_shape)])))


def test_project_of_a_basis_at_any_scale(dtype, with_gradients, close):
    m, x = GrassmannONB(4, 2), torch.randn(4, 2, dtype=dtype)
    value, grad = with_gradients(m.project, x)
    close(value, scipy.linalg.polar(x.double())[0])
    for scale in (torch.finfo(dtype).max ** power for power in (-0.7, 0.7)):
        scaled_value, scaled_grad = with_gradients(m.project, scale * x)
        close(scaled_value, value)
        close(scale * scaled_grad, grad)
    value, grad = with_gradients(m.project, 0 * x)
    close(value, m.origin())
    assert (grad == 0).all()
    for bad in (math.nan, math.inf):
        x[0, 0] = bad
        assert m.project(x).isnan().all()


def test_the_choice_of_basis_does_not_matter(path, close):
    m, (p, q), (r, s) = GrassmannONB(6, 3), uniform(2, 6, 3), uniform(2, 3, 3)
    weight, bias, v = (
        torch.randn(4, 1, 9).double(),
        torch.randn(4, 1).double(),
        m.log(p, uniform(6, 3)),
    )
    close(m.response(p[None] @ r, weight, bias), m.response(p[None], weight, bias))
    close(m.transport(p @ r, q @ s, v @ r), m.transport(p, q, v) @ s)
    assert m.dist(p, p @ r) < 1e-14


@each_view
@pytest.mark.parametrize("bias", [True, False])
def test_invalid_points_give_nan_and_a_reason(view, bias, path):
    m = view(5, 2)
    x = m.random(4)
    x[1] *= 1.1
    x[3] = torch.ones(5, 2) if view is GrassmannONB else stored(view, uniform(5, 3))
    assert nn.MLR(m, 2, bias=bias)(x).isnan().all(1).tolist() == [False, True, False, True]
    with pytest.raises(ValueError, match=r"index \[1\] .*(orthonormal|rank 2).*2 of 4"):
        m.check(x)


@pytest.mark.parametrize(
    ("rows", "n", "p", "outputs"), [(1, 2, 1, 1), (19, 11, 5, 17), (3, 40, 13, 9), (0, 3, 1, 2)]
)
def test_kernels_match_the_reference(rows, n, p, outputs, dtype, with_gradients, close):
    m = GrassmannONB(n, p)
    inputs = m.random(rows, 2), torch.randn(outputs, 2, m.dim), torch.randn(outputs, 2) / 2
    with rietrans.backend("reference"):
        wanted = with_gradients(m.response, *inputs, dtype=torch.float64)
    for got, expected in zip(with_gradients(m.response, *inputs, dtype=dtype), wanted, strict=True):
        close(got, expected)


@each_view
def test_impossible_sizes(view):
    with pytest.raises(ValueError, match="p=3 must be smaller than n=3"):
        view(3, 3)
    with pytest.raises(ValueError, match="p must be"):
        view(3, 0)
