import math
from functools import partial

import numpy as np
import pytest
import scipy.linalg
import torch
from pyriemann.geometry import distance, mean

import rietrans.testing
from rietrans import nn
from rietrans_spd import (
    AffineInvariant,
    BuresWasserstein,
    LogCholesky,
    LogEuclidean,
    PowerEuclidean,
)

METRICS = [LogEuclidean, AffineInvariant, PowerEuclidean, LogCholesky, BuresWasserstein]
each_metric = pytest.mark.parametrize("metric", METRICS)
each_curved = pytest.mark.parametrize("metric", [AffineInvariant, BuresWasserstein])


def conditioned(condition, *batch, n):
    turn = torch.linalg.qr(torch.randn(*batch, n, n, dtype=torch.float64)).Q
    half = math.log10(condition) / 2
    x = turn * torch.logspace(-half, half, n, dtype=torch.float64) @ turn.mT
    return (x + x.mT) / 2


def lower(c):
    n = (math.isqrt(8 * len(c) + 1) - 1) // 2
    out = np.zeros((n, n))
    out[np.tril_indices(n)] = c
    return out


def sym(c):
    off = np.tril(lower(c), -1) / math.sqrt(2)
    return off + off.T + np.diag(np.diag(lower(c)))


def shifted(c, theta):
    values, vectors = scipy.linalg.eigh(sym(c))
    return vectors * (1 + theta * values) ** (1 / theta) @ vectors.T


def from_factor(c):
    factor = np.tril(lower(c), -1) + np.diag(np.exp(np.diag(lower(c))))
    return factor @ factor.T


PEERS = {
    LogEuclidean: (lambda c: scipy.linalg.expm(sym(c)), distance.distance_logeuclid),
    AffineInvariant: (lambda c: scipy.linalg.expm(sym(c)), distance.distance_riemann),
    PowerEuclidean: (
        lambda c: shifted(c, 0.5),
        lambda a, b: distance.distance_poweuclid(a, b, 0.5),
    ),
    LogCholesky: (from_factor, distance.distance_logchol),
    BuresWasserstein: (lambda c: shifted(2 * c, 0.5), distance.distance_wasserstein),
}


@rietrans.testing.parametrize_with_checks(
    [metric(n) for metric in METRICS for n in (3, 1)]
    + [
        LogEuclidean(4, alpha=2.0, beta=0.3),
        AffineInvariant(4, alpha=0.5, beta=-0.1),
        PowerEuclidean(3, theta=-0.5, alpha=2.0, beta=1.0),
        PowerEuclidean(2, theta=2.0),
        BuresWasserstein(3, weight_transport="cholesky"),
    ],
    quick=True,
)
def test_conformance(manifold, check):
    check(manifold)


@each_metric
@pytest.mark.parametrize("condition", [3, 1e4])
def test_response_is_the_derivative_of_pyriemanns_distance(
    metric, condition, path, dtype, response_by_distance, close
):
    m, x = metric(4), conditioned(condition, 4, 2, n=4).to(dtype)
    gamma = 0.9 if m.radius < math.inf else 2
    weight, bias = (
        torch.randn(3, 2, 10, dtype=dtype),
        gamma * (2 * torch.rand(3, 2, dtype=dtype) - 1),
    )
    close(m.response(x, weight, bias), response_by_distance(*PEERS[metric], x, weight, bias, 3e-3))


@each_metric
def test_exp0_and_dist_match_the_peers(metric, path, dtype, close):
    m, (exp0, dist) = metric(4), PEERS[metric]
    c, (x, y) = torch.randn(10, dtype=dtype) / 5, conditioned(1e3, 2, n=4).to(dtype)
    close(m.exp0(c), exp0(c.double().numpy()))
    close(m.dist(x, y), np.array(dist(x.double().numpy(), y.double().numpy())))


@pytest.mark.parametrize(
    ("metric", "theirs"),
    [
        (LogEuclidean, mean.mean_logeuclid),
        (LogCholesky, mean.mean_logchol),
        (PowerEuclidean, partial(mean.mean_poweuclid, p=0.5)),
        (AffineInvariant, partial(mean.mean_riemann, tol=1e-10, maxiter=500)),
        (BuresWasserstein, partial(mean.mean_wasserstein, tol=1e-10, maxiter=500)),
    ],
)
def test_means_match_pyriemanns(metric, theirs, dtype, close):
    x = conditioned(100, 9, n=4).to(dtype)
    close(metric(4).mean(x), theirs(x.double().numpy()))
    weights = np.linspace(1, 5, 9)
    wanted = theirs(x.double().numpy(), sample_weight=weights / weights.sum())
    close(metric(4).mean(x, 0, torch.tensor(weights)), wanted)


@pytest.mark.parametrize("condition", [1, 1e2, 1e4])
@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_the_bures_translation_is_exp_of_the_transported_step(condition, scale, dtype, close):
    m = BuresWasserstein(4)
    x, layer = scale * conditioned(condition, 5, n=4), nn.Translation(m, dtype=dtype)
    torch.nn.init.normal_(layer.bias, std=0.1 * (scale / condition**0.5) ** 0.5)
    step = m.transport(m.origin(dtype=x.dtype), x, m.from_coords(layer.bias.double()))
    close(layer(x.to(dtype)), m.exp(x, step))


@pytest.mark.parametrize("metric", [LogEuclidean, AffineInvariant, PowerEuclidean])
def test_alpha_and_beta_give_the_stated_inner_product(metric, close):
    m, v = metric(3, alpha=2.0, beta=-0.4), conditioned(5, n=3)
    wanted = 2 * v.square().sum() - 0.4 * v.trace() ** 2
    close(m.inner(m.origin(dtype=v.dtype), v, v), wanted)


def test_the_power_metrics_radius_is_where_its_domain_ends():
    assert PowerEuclidean(3, theta=-0.25).radius == pytest.approx(4)
    m = PowerEuclidean(3, theta=1.0, alpha=2.0, beta=-0.5)
    corner = torch.autograd.functional.jacobian(m.from_coords, torch.zeros(6))[0, 0]
    edge = -m.radius * corner / corner.norm()
    assert m.from_coords(edge)[0, 0].item() == pytest.approx(-1)


@each_curved
@pytest.mark.parametrize("gamma", [0, 1e-3, 0.9])
def test_the_response_vanishes_at_its_anchor(metric, gamma, path, dtype, close):
    m, weight = metric(6), torch.nn.functional.normalize(torch.randn(1, 5, 21, dtype=dtype), dim=-1)
    out = m.response(m.exp0(gamma * weight), weight, torch.full((1, 5), gamma, dtype=dtype))
    close(out, torch.zeros(1, 1), scale=1)


@pytest.mark.parametrize("size", [3e-5, 3e-4, 1e-2])
def test_clustered_eigenvalues_converge_to_rounding(size, close):
    """These responses are nearly zero, so the error is measured against the weights' length."""
    m = AffineInvariant(12)
    x, weight = m.exp0(size * torch.randn(8, 1, m.dim)), torch.randn(9, 1, m.dim)
    bias = size * 9 * torch.randn(9, 1)
    with rietrans.backend("reference"):
        wanted = m.response(x.double(), weight.double(), bias.double())
    close(m.response(x, weight, bias), wanted, 1e-6, scale=weight.norm().item() * 8**0.5)


@each_metric
@pytest.mark.parametrize("values", [(1.0, 1, 1), (3.0, 3, 7)])
@pytest.mark.parametrize("gamma", [0, 0.4])
def test_gradcheck_at_repeated_eigenvalues(metric, values, gamma, path):
    m, turn = metric(3), torch.linalg.qr(torch.randn(3, 3, dtype=torch.float64)).Q
    x = (turn * torch.tensor(values) @ turn.T)[None]
    weight = torch.stack([torch.randn(6), m.to_coords(torch.eye(3))]).double()[:, None]
    inputs = [t.requires_grad_() for t in (x, weight, torch.full((2, 1), gamma, dtype=x.dtype))]
    assert torch.autograd.gradcheck(m.response, inputs)
    assert torch.autograd.gradgradcheck(m.response, inputs, fast_mode=True)


@pytest.mark.parametrize("metric", [LogEuclidean, AffineInvariant])
def test_a_scale_only_shifts_the_logarithm(metric, path, close):
    m, x = metric(3), conditioned(10, n=3).float()
    close(m.log0(1e-10 * x) - math.log(1e-10) * m.to_coords(torch.eye(3)), m.log0(x))


@each_metric
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_tiny_and_huge_covariances_keep_their_accuracy(metric, scale, path, close, with_gradients):
    m, (x, y) = metric(4), (scale * conditioned(100, 2, 3, n=4)).float()
    m.check(x)
    close(m.dist(x, y), m.dist(x.double(), y.double()))
    close(m.exp(x, m.log(x, y)) / scale, y / scale)
    inputs = x, torch.randn(5, 3, 10), torch.randn(5, 3) / 3
    wanted = with_gradients(m.response, *inputs, dtype=torch.float64)
    for got, expected in zip(with_gradients(m.response, *inputs), wanted, strict=True):
        close(got, expected)


@pytest.mark.parametrize("metric", [PowerEuclidean, BuresWasserstein])
def test_validate_warns_of_unscaled_input(metric):
    layer, x = nn.MLR(metric(3), 2), conditioned(10, 4, n=3).float()
    with rietrans.validate():
        layer(x)
        with pytest.warns(UserWarning, match="near the identity"):
            layer(1e-12 * x)


@each_metric
@pytest.mark.parametrize("kind", ["ten samples", "a flat channel", "all zero", "began as float32"])
def test_singular_covariances(metric, kind, path, dtype, with_gradients):
    signals = torch.randn(3, 1, 16, 40 if kind == "a flat channel" else 10, dtype=dtype)
    signals[:, :, 4] *= kind != "a flat channel"
    x = signals @ signals.mT * (kind != "all zero") / 10
    x = x.float().to(dtype) if kind == "began as float32" else x
    m = metric(16)
    results = with_gradients(
        m.response, x, torch.randn(4, 1, m.dim), torch.randn(4, 1) / 3, dtype=dtype
    )
    assert all(t.isfinite().all() for t in results)
    with pytest.raises(ValueError, match=r"index \[0, 0\] is singular.*shrinkage"):
        m.check(x)
    with rietrans.validate(), pytest.warns(UserWarning, match="singular|near the identity"):
        nn.MLR(m, 2, 1, dtype=dtype)(x)


@each_metric
@pytest.mark.parametrize("bias", [True, False])
def test_invalid_matrices_give_nan_and_a_reason(metric, bias, path, dtype):
    m, x = metric(3), conditioned(10, 5, n=3).to(dtype)
    x[1], x[2] = torch.tensor([1, 1, -2e-4]).diag(), -x[2]
    x[4, 0, 1] += 1
    out = nn.MLR(m, 2, bias=bias, dtype=dtype)(x)
    assert out.isnan().all(1).tolist() == out.isnan().any(1).tolist() == [0, 1, 1, 0, 1]
    with pytest.raises(ValueError, match=r"index \[4\] is not symmetric"):
        m.check(x)
    with pytest.raises(ValueError, match=r"index \[1\] is not positive definite"):
        m.check(x[:4])
    m.check(m.project(x))
    assert m.inner(x[2], x[0], x[0]).isnan()
    assert m.transport(x[0], x[2], x[0]).isnan().all()


@pytest.mark.parametrize(
    "m", [metric(5) for metric in METRICS] + [PowerEuclidean(5, t) for t in (-1, 0.1, 3)], ids=repr
)
def test_any_finite_coordinates_give_a_usable_point(m, path, dtype, with_gradients):
    sizes = torch.tensor([0, 1e-30, 3, 20, 1e3, 1e19, torch.finfo(dtype).max / 8], dtype=dtype)
    c = torch.randn(8, 7, 1, 15, dtype=dtype)
    c[0], c[1] = m.to_coords(torch.eye(5)), -m.to_coords(torch.eye(5))
    c = c * sizes[:, None, None]
    m.check(m.exp0(c))
    weight, bias = torch.randn(4, 1, 15), torch.tensor([[0], [1], [-50], [1e9]])
    results = with_gradients(lambda c, *w: m.response(m.exp0(c), *w), c, weight, bias, dtype=dtype)
    assert all(t.isfinite().all() for t in results)


@each_metric
def test_a_saturated_eigenvalue_can_come_back(metric, path):
    m, c = metric(2), torch.tensor([0.0, 0, -40], requires_grad=True)
    m.log0(m.exp0(c))[2].backward()
    assert c.grad[2] > 0.1


def test_sequential_is_right_where_float32_cannot_hold_the_point(path, close, with_gradients):
    m = AffineInvariant(4)
    network = nn.Sequential(nn.Linear(rietrans.Euclidean(10), m), nn.MLR(m, 5))
    network[0].weight.data, network[1].bias.data = torch.eye(10)[:, None], torch.randn(5, 1) / 2
    c = m.log0(conditioned(1e9, 6, n=4)).float()
    got = with_gradients(network, c)
    with rietrans.backend("reference"):
        wanted = with_gradients(torch.nn.Sequential(*network.double()), c.double())
    close(got[0], wanted[0])
    close(got[1], wanted[1])


def test_bures_transport_from_the_origin_has_its_closed_form(dtype, close):
    m, q, v = BuresWasserstein(4), 1e6 * conditioned(1e4, n=4), conditioned(5, n=4)
    values, vectors = torch.linalg.eigh(q)
    wanted = (
        vectors @ (vectors.T @ v @ vectors * ((values + values[:, None]) / 2).sqrt()) @ vectors.T
    )
    close(m.transport(m.origin(dtype=dtype), q.to(dtype), v.to(dtype)), wanted)


def test_bures_transport_between_ill_conditioned_points(close):
    m, (p, q, v) = BuresWasserstein(4), conditioned(1e4, 3, 5, n=4)
    close(m.transport(q, p, m.transport(p, q, v)), v)
    close(m.norm(q, m.transport(p, q, v)), m.norm(p, v))


@each_curved
@pytest.mark.parametrize(
    ("rows", "n", "outputs"),
    [(1, 2, 1), (19, 5, 17), (3, 21, 9), (2, 40, 3), (1, 113, 2), (0, 3, 2)],
)
def test_kernels_match_the_reference(metric, rows, n, outputs, dtype, with_gradients, close):
    m = metric(n)
    inputs = conditioned(1e4, rows, 2, n=n).float(), torch.randn(outputs, 2, m.dim)
    inputs += ((0.9 if metric is BuresWasserstein else 2) * (2 * torch.rand(outputs, 2) - 1),)
    with rietrans.backend("reference"):
        wanted = with_gradients(m.response, *inputs, dtype=torch.float64)
    for got, expected in zip(with_gradients(m.response, *inputs, dtype=dtype), wanted, strict=True):
        close(got, expected)


@pytest.mark.parametrize("budget", [0, 20_000])
def test_recomputing_beyond_the_budget_gives_the_same_bits(
    budget, path, monkeypatch, with_gradients
):
    m = AffineInvariant(5)
    inputs = m.random(12, 2), torch.randn(9, 2, 15), torch.randn(9, 2)
    wanted = with_gradients(m.response, *inputs)
    for module in ("rietrans.kernels.cpu.grid", "rietrans_spd.kernels.chunked"):
        monkeypatch.setattr(f"{module}.SAVED_BYTES", budget)
    assert all(map(torch.equal, with_gradients(m.response, *inputs), wanted))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: LogEuclidean(0), "n must be"),
        (lambda: LogEuclidean(3, alpha=0), "alpha > 0"),
        (lambda: AffineInvariant(4, beta=-0.25), "alpha \\+ n·beta > 0"),
        (lambda: PowerEuclidean(3, theta=0), "spd-lem"),
        (lambda: BuresWasserstein(3, weight_transport="chol"), "'parallel' or 'cholesky'"),
    ],
)
def test_impossible_options(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_second_derivative_keeps_the_reference_outside_the_block(monkeypatch, close):
    m = AffineInvariant(2)
    x, weight = m.random(3, 1, dtype=torch.float64), torch.randn(2, 1, 3, dtype=torch.float64)
    bias = torch.zeros(2, 1, dtype=torch.float64, requires_grad=True)
    with rietrans.backend("reference"):
        out = m.response(x, weight, bias).sum()
        (wanted,) = torch.autograd.grad(out, bias, retain_graph=True)
    for module in ("eigh", "sandwich"):
        monkeypatch.delattr(f"rietrans.kernels.cpu.{module}.forward")
    close(torch.autograd.grad(out, bias, create_graph=True)[0], wanted)


def test_log_cholesky_takes_the_zero_matrix_for_a_singular_point(dtype, path, close):
    m, zero = LogCholesky(2), torch.zeros(2, 2, dtype=dtype)
    v = torch.tensor([[2, 0.5], [0.5, 1]], dtype=dtype)
    m.check(m.exp(zero, v))
    close(m.transport(zero, zero, v), v)


@pytest.mark.parametrize("ranks", [(0, 5), (2, 5), (5, 2), (3, 3), (1, 4)])
def test_the_bures_distance_of_singular_matrices_in_float64(ranks):
    a, b = (torch.randn(20, 5, rank, dtype=torch.float64) for rank in ranks)
    overlap = torch.linalg.svdvals(a.mT @ b).sum(-1)
    wanted = (a.square().sum((1, 2)) + b.square().sum((1, 2)) - 2 * overlap).sqrt()
    m, x, y = rietrans.manifold("spd-bwm", 5), a @ a.mT, b @ b.mT
    # The root of the eigenvalues' floor is 3e-8.
    torch.testing.assert_close(m.dist(x, y), wanted, rtol=1e-6, atol=0)
    torch.testing.assert_close(m.dist(m.geodesic(x, y, 0.75), y), wanted / 4, rtol=1e-5, atol=0)
