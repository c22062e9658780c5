import math

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import torch

import rietrans.testing
from rietrans import nn
from rietrans_correlation import EuclideanCholesky, OffLog, _unit_diagonal

each_metric = pytest.mark.parametrize("metric", [EuclideanCholesky, OffLog])


@rietrans.testing.parametrize_with_checks([EuclideanCholesky(4), OffLog(4)], quick=True)
def test_conformance(manifold, check):
    check(manifold)


@pytest.mark.thorough
@each_metric
@pytest.mark.parametrize("n", [2, 3, 9])
def test_the_whole_kit(metric, n):
    assert rietrans.testing.check_manifold(metric(n)) is None


def scipys_log0(metric, x):
    x = x.detach().double().numpy()
    if metric is OffLog:
        values, vectors = scipy.linalg.eigh(x)
        image = math.sqrt(2) * vectors * np.log(values) @ vectors.T
    else:
        image = (factor := scipy.linalg.cholesky(x, lower=True)) / np.diag(factor)[:, None]
    return image[np.tril_indices(len(x), -1)]


def sampled(n, samples):
    signals = torch.randn(n, samples, dtype=torch.float64)
    return (signals + torch.randn(n, 1) * signals[0]).corrcoef().fill_diagonal_(1)


def alike(n, r):
    """Each correlation is r or −r."""
    signs = (-1.0) ** torch.arange(n, dtype=torch.float64)
    return (r * signs[:, None] * signs).fill_diagonal_(1)


def chain(n, r):
    steps = torch.arange(n, dtype=torch.float64)
    return r ** (steps[:, None] - steps).abs()


HARD = {
    "0.999": lambda: chain(2, 0.999),
    "-0.999": lambda: chain(2, -0.999),
    "all 0.999": lambda: alike(10, 0.999),
    "a chain of -0.999": lambda: chain(30, -0.999),
    "nearly singular": lambda: 0.9998 * sampled(20, 10) + 2e-4 * torch.eye(20),
    "200": lambda: sampled(200, 400),
    "200, all 0.999": lambda: alike(200, 0.999),
}


@each_metric
@pytest.mark.parametrize("case", HARD)
def test_hard_matrices_are_read_and_made_exactly(metric, case, dtype, with_gradients, close):
    x = HARD[case]().to(dtype).fill_diagonal_(1)
    m = metric(len(x))
    m.check(x)
    c = torch.tensor(scipys_log0(metric, x))
    for function, given, value in ((m.log0, x, c), (m.exp0, c.to(dtype), x)):
        got, wanted = (with_gradients(function, given, dtype=d) for d in (dtype, torch.float64))
        close(got[0], value)
        close(got[1], wanted[1])
    # Entries say little of the small eigenvalues, so compare coordinates too.
    close(m.log0(m.exp0(c)), c)


@each_metric
@pytest.mark.parametrize("case", ["all 0.999", "nearly singular", "200"])
def test_gradients_on_hard_matrices_invert_each_other(metric, case, with_gradients, close):
    m = metric(len(x := HARD[case]()))
    got, wanted = (with_gradients(f, m.log0(x)) for f in (lambda c: m.log0(m.exp0(c)), torch.clone))
    close(got[1], wanted[1])


def test_off_log_agrees_with_scipys_logm_and_root_finder(dtype, close):
    m, x = OffLog(6), sampled(6, 12)
    close(m.log0(x.to(dtype)), math.sqrt(2) * scipy.linalg.logm(x)[np.tril_indices(6, -1)])
    c, v = torch.randn(m.dim, dtype=dtype), np.zeros((6, 6))
    v[np.tril_indices(6, -1)] = c.double() / math.sqrt(2)

    def point(d):
        return scipy.linalg.expm(v + v.T + np.diag(d))

    found = scipy.optimize.root(lambda d: np.log(np.diag(point(d))), np.zeros(6), tol=1e-12)
    close(m.exp0(c), point(found.x))


@each_metric
def test_values_agree_with_geomstats(metric, geomstats, dtype, close):
    module, m = geomstats("full_rank_correlation_matrices"), metric(5)
    space = module.FullRankCorrelationMatrices(5, equip=False)
    if metric is OffLog:
        theirs = module.OffLogMetric(space, alpha=1.0, beta=0.0, gamma=0.0)
    else:
        theirs = module.EuclideanCholeskyMetric(space)
    p, q, x = (sampled(5, 30).numpy() for _ in range(3))
    v = theirs.log(x, p)
    own_p, own_q, own_x, own_v = (torch.tensor(a, dtype=dtype) for a in (p, q, x, v))
    close(m.dist(own_p, own_x), theirs.dist(p, x))
    close(m.log(own_p, own_x), v)
    close(m.exp(own_p, own_v / 2), theirs.exp(v / 2, p))
    close(m.transport(own_p, own_q, own_v), theirs.parallel_transport(v, p, end_point=q))


def test_only_off_log_is_the_same_for_any_order_of_the_variables():
    x, y, order = sampled(6, 12), sampled(6, 12), torch.randperm(6)
    for m, same in ((OffLog(6), True), (EuclideanCholesky(6), False)):
        moved = m.dist(x[order][:, order], y[order][:, order])
        assert torch.allclose(moved, m.dist(x, y)) == same


def test_off_logs_gradient_does_not_come_from_its_steps(monkeypatch, with_gradients, close):
    """With the solution given and no step taken, the gradient is the same."""
    m, c = OffLog(5), torch.randn(10, dtype=torch.float64)
    wanted = with_gradients(m.exp0, c)
    d = torch.tensor(scipy.linalg.logm(wanted[0]).diagonal().copy())
    monkeypatch.setattr(_unit_diagonal, "_unit_diagonal", lambda v, eps: d)
    close(with_gradients(m.exp0, c)[1], wanted[1])


def test_a_search_that_fails_says_so(monkeypatch):
    monkeypatch.setattr(_unit_diagonal, "_NEWTON_STEPS", 1)
    with pytest.raises(RuntimeError, match="exp0 did not converge"):
        OffLog(5).exp0(torch.randn(10))


@each_metric
@pytest.mark.parametrize("n", [2, 7, 37, 200])
@pytest.mark.parametrize("scale", [1, 1e30])
def test_any_coordinates_give_a_point_that_can_be_read(metric, n, scale, dtype, with_gradients):
    m = metric(n)
    c = scale * torch.randn(1 + 100 // n, m.dim, dtype=dtype)
    x = m.exp0(c)
    m.check(x)
    assert torch.equal(x, x.mT)
    assert (x.diagonal(0, 1, 2) == 1).all()
    assert (torch.linalg.cholesky_ex(x).info == 0).all()
    assert all(t.isfinite().all() for t in with_gradients(lambda c: m.log0(m.exp0(c)), c))


@pytest.mark.parametrize("n", [8, 16, 40])
@pytest.mark.parametrize("scale", [3, 100, 1e4, 1e8])
def test_a_gradient_passes_a_saturated_point_unchanged_but_for_its_damping(n, scale, close):
    m = EuclideanCholesky(n)
    c, probe = torch.randn(2, 30, m.dim, dtype=torch.float64)
    c = (scale * c).requires_grad_()
    held = m.log0(m.exp0(c))
    held.backward(probe)
    damping = (1 + held.norm(dim=-1, keepdim=True)) / (1 + c.norm(dim=-1, keepdim=True))
    close(c.grad / damping, probe, 1e-2)


@each_metric
def test_a_saturated_point_can_be_trained_back(metric):
    m = metric(4)
    c, goal = (300 * torch.randn(8, m.dim)).requires_grad_(), m.random(8)
    optimiser = torch.optim.Rprop([c], 1.0)
    for _ in range(100):
        optimiser.zero_grad()
        (loss := m.dist(m.exp0(c), goal).sum()).backward()
        optimiser.step()
    assert loss < 0.1


@each_metric
@pytest.mark.parametrize("case", ["ones", "few samples", "rounded"])
def test_a_singular_matrix_is_finite_and_reported(metric, case, dtype, with_gradients):
    x = alike(8, 1.0) if case == "ones" else sampled(8, 5)
    x = (x.round(decimals=5) if case == "rounded" else x).to(dtype)
    layer = nn.MLR(metric(8), 3, dtype=dtype)
    assert all(t.isfinite().all() for t in with_gradients(layer, x))
    with rietrans.validate(), pytest.warns(UserWarning, match="is singular .* shrink it"):
        layer(x)


def test_the_path_for_other_devices_equals_the_cpus(monkeypatch):
    m = EuclideanCholesky(8)
    x = torch.stack([sampled(8, 20), sampled(8, 5), 1.5 * torch.eye(8) - 0.5]).float()
    c = torch.randn(3, m.dim) * torch.tensor([[0.1], [1], [100]])
    wanted = m.log0(x), m.exp0(c)
    monkeypatch.setattr(torch.Tensor, "is_cpu", property(lambda _: False))
    torch.testing.assert_close((m.log0(x), m.exp0(c)), wanted, rtol=0, atol=0, equal_nan=True)


FAULTS = {
    "normalise it with .*project": lambda x: 2 * x,
    "is not symmetric": lambda x: x + 0.1 * torch.ones(4, 4).triu(1),
    "has a negative eigenvalue": lambda x: 1.5 * torch.eye(4) - 0.5,
    "has a NaN or infinite entry": lambda x: x / torch.eye(4),
}


@each_metric
@pytest.mark.parametrize("message", FAULTS)
def test_an_invalid_matrix_gives_nan_and_a_reason(metric, message):
    m = metric(4)
    layer, x = nn.Linear(m, m), m.random(3)
    x[1] = FAULTS[message](x[1])
    assert layer(x).isnan().all((1, 2)).tolist() == [False, True, False]
    with rietrans.validate(), pytest.raises(ValueError, match=rf"index \[1\] .*{message}"):
        layer(x)


@each_metric
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_project_normalises_a_covariance_in_any_units(metric, unit, dtype, close):
    signals = torch.randn(5, 20, dtype=torch.float64) * torch.logspace(-4, 4, 5)[:, None]
    close(metric(5).project((unit * signals.cov()).to(dtype)), np.corrcoef(signals))


@each_metric
def test_project_makes_a_point_of_any_finite_matrix(metric, dtype):
    x = torch.randn(50, 4, 4, dtype=dtype) * torch.logspace(-30, 30, 50)[:, None, None]
    x[0] = 0
    assert metric(4).check(metric(4).project(x)) is None


@each_metric
@pytest.mark.parametrize("n", [1, 2.5])
def test_a_size_without_correlations_is_refused(metric, n):
    with pytest.raises(ValueError, match="n must be a whole number of at least 2"):
        metric(n)
