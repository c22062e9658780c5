"""Means in closed form, ⊕ as a method, and residuals with a shortcut, on every geometry."""

import pytest
import torch
from torch.nn.functional import normalize

import rietrans
from rietrans import nn

quick_on_five = pytest.mark.quick_on("learnable", "spd-aim", "grassmann-pp", "sphere", "product")


def points(m, *batch, dtype=torch.float64):
    return m.exp0(0.1 + torch.randn(*batch, m.dim, dtype=dtype) / 6).detach()


def weights_for(x):
    weights = torch.rand(len(x), dtype=x.dtype)
    return weights, lambda values: torch.tensordot(weights / weights.sum(), values, 1)


@pytest.mark.parametrize("name", ["poincare", "klein", "hyperboloid"])
def test_the_hyperbolic_centroid_is_einsteins_midpoint(name, path, dtype, close):
    m, klein = (rietrans.manifold(key, 5, curvature=-2.0) for key in (name, "klein"))
    x = m.random(9, 2, dtype=dtype)
    k, (weights, average) = m.convert(x.double(), klein), weights_for(x.double())
    factor = (1 - 2 * k.square().sum(-1, True)).rsqrt()
    close(m.centroid(x, 0, weights), klein.convert(average(factor * k) / average(factor), m))


@pytest.mark.parametrize(("distance", "tolerance"), [(5, 1e-12), (15, 1e-8), (30, 1e-1)])
def test_the_hyperbolic_centroid_holds_as_far_out_as_a_point_does(distance, tolerance):
    m = rietrans.manifold("hyperboloid", 16)
    x = m.exp0(distance * normalize(torch.randn(50, 16, dtype=torch.float64), dim=-1))
    assert m.dist(m.centroid(x.expand(3, -1, -1)), x).max() < tolerance


def test_the_centroid_of_far_float32_points_stays_among_them(close):
    m = rietrans.manifold("hyperboloid", 3)
    x = m.exp0(torch.tensor([10.0, 20, 20]))
    close(m.log0(m.centroid(x.expand(3, -1))), m.log0(x))


def test_the_spheres_centroid_is_the_normalised_average(close):
    m = rietrans.manifold("sphere", 4)
    weights, average = weights_for(x := points(m, 7))
    close(m.centroid(x, weights=weights), normalize(average(x), dim=-1))


@pytest.mark.parametrize("name", ["grassmann-onb", "grassmann-pp"])
def test_the_grassmannians_centroid_leads_the_average_projector(name, close):
    m, projectors = rietrans.manifold(name, 6, 2), rietrans.manifold("grassmann-pp", 6, 2)
    weights, average = weights_for(x := m.random(7, dtype=torch.float64))
    basis = torch.linalg.eigh(average(m.convert(x, projectors))).eigenvectors[:, -2:]
    close(m.convert(m.centroid(x, weights=weights), projectors), basis @ basis.T)


@pytest.mark.parametrize("name", ["euclidean", "spd-lem", "spd-lcm", "spd-aim", "spd-bwm"])
def test_elsewhere_the_centroid_averages_coordinates(name, close):
    m = rietrans.manifold(name, 3)
    weights, average = weights_for(x := points(m, 7))
    close(m.centroid(x, weights=weights), m.exp0(average(m.log0(x))))


def test_a_products_centroid_is_its_factors(close):
    m = rietrans.Product(rietrans.manifold("klein", 2), rietrans.manifold("grassmann-onb", 4, 2))
    x = points(m, 3, 5)
    parts = (f.centroid(part, 1) for f, part in zip(m.factors, m.split(x), strict=True))
    close(m.centroid(x, -1), m.join(*parts))


def test_padding_counts_for_nothing_and_an_invalid_point_gives_nan(geometry, close):
    m, x = geometry, points(geometry, 3, 2)
    wanted = m.centroid(x[:2])
    x[2, 0] = torch.nan
    close(m.centroid(x, weights=torch.tensor([1.0, 1, 0])), wanted)
    assert m.log0(m.centroid(x)).isnan().any(-1).tolist() == [True, False]


def test_add_follows_its_definition_and_broadcasts(geometry, dtype, close):
    m, origin = geometry, geometry.origin(dtype=dtype)
    x, y = points(m, 3, 1, dtype=dtype), points(m, 2, dtype=dtype)
    close(m.log0(m.add(x, y)), m.log0(m.exp(x, m.transport(origin, x, m.log(origin, y)))))
    with pytest.raises(ValueError, match="y must have shape"):
        m.add(x, torch.zeros(99, dtype=dtype))


def test_add_is_mobius_addition(geoopt, close):
    m = rietrans.manifold("poincare", 4)
    x, y = m.random(2, 9, dtype=torch.float64)
    close(m.add(x, y), geoopt.PoincareBallExact(c=1.0).double().mobius_add(x, y), 1e-6)


def test_the_layers_take_the_centroid(geometry, dtype, close):
    m, x = geometry, points(geometry, 4, 2, 6, dtype=dtype)
    close(m.log0(nn.GlobalAvgPool(m, mean="centroid")(x)), m.log0(m.centroid(x, 2)))
    wanted = m.centroid(x.unflatten(2, (3, 2)), 3)
    close(m.log0(nn.AvgPool1d(m, 2, mean="centroid")(x)), m.log0(wanted))

    norm = nn.BatchNorm(m, 2, eps=0, momentum=1.0, dtype=dtype, mean="centroid")
    norm.weight.data.fill_(0.2)
    rows, out = (t.movedim(2, 1).flatten(0, 1) for t in (x, norm(x)))
    close(norm.running_mean, m.log0(m.centroid(rows)))
    distances = m.dist(m.centroid(rows), rows)
    close(m.log0(out).norm(dim=-1), 0.2 * distances / distances.square().mean(0).sqrt())


@quick_on_five
def test_the_centroid_has_two_right_derivatives(geometry):
    m = geometry.double()
    norm = nn.BatchNorm(m, 1, track_running_stats=False, dtype=torch.float64, mean="centroid")
    model = nn.Sequential(nn.Exp0(m), norm, nn.GlobalAvgPool(m, mean="centroid"), nn.Log0(m))
    c = (torch.randn(2, 1, 2, m.dim, dtype=torch.float64) / 5).requires_grad_()
    assert torch.autograd.gradcheck(model, c, fast_mode=True)
    assert torch.autograd.gradgradcheck(model, c, fast_mode=True)


@pytest.mark.parametrize("layer", [nn.BatchNorm, nn.GlobalAvgPool])
def test_the_kind_of_mean_is_checked_and_shown(layer):
    m = rietrans.Euclidean(2)
    assert "mean='centroid'" in repr(layer(m, mean="centroid"))
    with pytest.raises(ValueError, match="'frechet' or 'centroid', got 'midpoint'"):
        layer(m, mean="midpoint")


def test_a_shortcut_may_come_from_another_manifold(geometry, close):
    m, source = geometry, rietrans.manifold("spd-lem", 2)
    block, shortcut = (nn.Conv1d(source, m, 1, 2, size, 2) for size in (2, 1))
    layer, x = nn.Residual(m, block, shortcut, max_norm=None), source.random(3, 1, 4)
    wanted = m.log0(m.add(shortcut(x), block(x)))
    close(m.log0(layer(x)), wanted)
    close(nn.Sequential(nn.Exp0(source), layer, nn.Log0(m))(source.log0(x)), wanted)
    before = shortcut.weight.clone()
    layer.reset_parameters()
    assert not torch.equal(shortcut.weight, before)


def test_a_shortcut_that_does_not_fit_is_named():
    m, other = rietrans.manifold("poincare", 3), rietrans.manifold("klein", 3)
    with pytest.raises(ValueError, match="the shortcut gives points of KleinBall"):
        nn.Residual(m, nn.Linear(other, m), nn.Linear(other, other))
    with pytest.raises(ValueError, match="the block takes points of PoincareBall"):
        nn.Residual(m, nn.Linear(m, m), nn.Linear(other, m))
    with pytest.raises(TypeError, match="shortcut must be a torch"):
        nn.Residual(m, nn.Linear(m, m), torch.relu)
    layer = nn.Residual(m, nn.Conv1d(m, m, 1, 1, 1), nn.Conv1d(m, m, 1, 1, 2))
    with pytest.raises(ValueError, match=r"shortcut's shape \[2, 1, 3, 3\], but gives \[2, 1, 4"):
        layer(m.random(2, 1, 4))
