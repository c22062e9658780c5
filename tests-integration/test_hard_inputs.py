"""Inputs at the edge of what a geometry can do give the right result or say that they can't."""

import math

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import rietrans
from rietrans import nn

each_name = pytest.mark.parametrize("name", rietrans.manifolds())


@pytest.mark.parametrize("name", ["poincare", "klein", "hyperboloid"])
def test_the_mean_of_far_points_is_the_same_in_any_order(name, dtype):
    m = rietrans.manifold(name, 512)
    x = m.exp0(torch.randn(64, 512, dtype=dtype))
    mean, tolerance = m.mean(x), 100 * torch.finfo(dtype).eps * math.sqrt(512)
    assert m.dist(mean, m.mean(x.flip(0))) < tolerance
    assert m.norm(mean, m.log(mean, x).mean(0)) < tolerance
    norm = nn.BatchNorm(m, dtype=dtype)
    assert m.dist(norm(x), norm(x.flip(0)).flip(0)).max() < tolerance


@pytest.mark.parametrize("fault", ["too few steps", "no step helps"])
def test_a_search_that_fails_says_so(fault, monkeypatch):
    m = rietrans.manifold("poincare", 3)
    monkeypatch.setattr("rietrans.kernels.newton.search.SURVEYS", 0)  # the descent then takes over
    if fault == "too few steps":
        monkeypatch.setattr("rietrans._geometry.solvers._STEPS", 2)
    else:
        monkeypatch.setattr(m.arithmetic, "shift", lambda self, p, c: p)
    with pytest.raises(RuntimeError, match=r"did not converge.*1 of 1"):
        m.mean(m.exp0(torch.randn(9, 3)))


def test_a_gradient_of_a_mean_that_fails_says_so(monkeypatch):
    m = rietrans.manifold("poincare", 9)
    mean = m.mean(m.exp0(torch.randn(5, 9, requires_grad=True)))
    monkeypatch.setattr("rietrans._geometry.solvers._STEPS", 1)
    with pytest.raises(RuntimeError, match=r"did not converge.* gradient of a mean"):
        mean.sum().backward()


@pytest.mark.parametrize("padding", [0.0, 7.0, math.nan])
def test_a_point_of_weight_zero_counts_for_nothing(geometry, padding, close, with_gradients):
    m, weights = geometry, torch.tensor([[1.0, 0], [0, 2], [3, 1]])
    x = m.random(3, 2).detach()
    padded = x.clone()
    padded[weights == 0] = padding

    def mean(x):
        return m.log0(m.mean(x, weights=weights))

    for got, wanted in zip(with_gradients(mean, padded), with_gradients(mean, x), strict=True):
        close(got, wanted)
    close(mean(padded)[0], m.log0(m.mean(x[::2, 0], weights=weights[::2, 0])))


def test_a_weight_of_zero_still_has_its_gradient(geometry, close):
    x = geometry.random(3, dtype=torch.float64).detach()
    at_zero, nearby = (
        torch.autograd.functional.jacobian(
            lambda w: geometry.log0(geometry.mean(x, weights=w)), x.new_tensor([first, 1, 2])
        )
        for first in (0, 1e-10)
    )
    close(at_zero, nearby)


def overdriven(name, gain, **options):
    """Twelve layers that form each point, with weights that drive them into saturation."""
    m = rietrans.manifold(name, *((6, 2) if name.startswith("grassmann") else (8,)))
    network = torch.nn.Sequential(*(nn.Linear(m, m, **options) for _ in range(12)))
    for layer in network:
        layer.weight.data *= gain
    return m, network


@each_name
@pytest.mark.parametrize(("gain", "bias"), [(3, True), (10, True), (10, False)])
def test_saturated_networks_have_finite_gradients(name, gain, bias, dtype, path):
    m, network = overdriven(name, gain, bias=bias)
    network.to(dtype)(m.random(16, dtype=dtype)).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@each_name
def test_saturation_amplifies_no_gradient(name, dtype):
    """Orthogonal weights times 10 give a factor of 10 a layer, and the geometry adds none."""
    m, network = overdriven(name, 10)
    c = (torch.randn(16, m.dim, dtype=dtype) / 5).requires_grad_()
    m.log0(network.to(dtype)(m.exp0(c))).sum().backward()
    assert c.grad.norm() <= 2 * 10**12 * math.sqrt(c.numel())


@pytest.mark.parametrize("name", ["euclidean", "poincare", "spd-lem"])
def test_momentum_one_keeps_the_statistics_of_a_tiny_batch(name, close):
    m = rietrans.manifold(name, 3)
    norm, c = nn.BatchNorm(m, momentum=1), 1e-5 * torch.randn(50, m.dim)
    network = nn.Sequential(nn.Exp0(m), norm)
    network(1 + torch.randn(50, m.dim))
    network(c)
    close(norm.running_var, c.var(0).sum()[None])
    close(norm.running_mean, c.mean(0)[None])


@pytest.mark.parametrize("momentum", [0.2, 0.8])
def test_the_running_mean_moves_its_share_of_the_way(geometry, momentum, close):
    norm, x = nn.BatchNorm(geometry, momentum=momentum), geometry.random(9).detach()
    norm(x)
    close(norm.running_mean[0], momentum * geometry.log0(geometry.mean(x)))


def test_negative_edge_weights(close):
    m = rietrans.Euclidean(2)
    layer, x = nn.GraphConv(m, m), torch.randn(2, 2)
    out = layer(x, torch.tensor([[0], [1]]), torch.tensor([-5.0]))
    signed = torch.tensor([[1, 0], [-5 / 2, 1 / 4]])  # the degrees are 1 and |1 − 5|
    close(out, signed @ x @ layer.weight[:, 0].T)


def test_the_advice_on_complex_input_works():
    z = torch.randn(3, 9, dtype=torch.complex64)
    x = z @ z.mH
    with pytest.raises(TypeError, match=r"\[\[A, -B\], \[B, A\]\]") as caught:
        nn.MLR(rietrans.manifold("spd-lem", 3), 2)(x)
    assert ".float()" not in str(caught.value)
    a, b = x.real, x.imag
    rietrans.manifold("spd-lem", 6).check(torch.cat([torch.cat([a, -b], 1), torch.cat([b, a], 1)]))


@pytest.mark.parametrize(("forward", "backward"), [("reference", "auto"), ("auto", "reference")])
def test_a_checkpoint_recomputes_on_its_forward_path(geometry, forward, backward):
    network = torch.nn.Sequential(nn.Linear(geometry, geometry), nn.MLR(geometry, 2))
    x, parameters = geometry.random(4).detach().requires_grad_(), list(network.parameters())
    with rietrans.backend(forward), rietrans.validate():
        plain, kept = network(x), checkpoint(network, x, use_reentrant=False)
    with rietrans.backend(backward):
        wanted, got = (torch.autograd.grad(y.sum(), [x, *parameters]) for y in (plain, kept))
    assert all(map(torch.equal, got, wanted))


def test_a_checkpoint_may_choose_a_path_for_a_part_of_itself():
    m = rietrans.manifold("poincare", 3)
    first, second, x = nn.Linear(m, m), nn.MLR(m, 2), m.random(4).requires_grad_()

    def network(x):
        return second(rietrans.backend("reference")(first)(x))

    outputs = network(x), checkpoint(network, x, use_reentrant=False)
    assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in outputs))
