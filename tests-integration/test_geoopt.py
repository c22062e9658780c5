"""The bridge to geoopt, in both directions."""

import pytest
import torch
from specimens import ONE_OF_EACH

import rietrans
import rietrans.testing
from rietrans import nn

if not hasattr(torch.jit, "script"):
    pytest.skip("geoopt needs torch.jit.script, which torch 2.16 removed", allow_module_level=True)

import geoopt

DOUBLE = {"dtype": torch.float64}


def number(value):
    return torch.tensor(value, **DOUBLE)


THEIRS = {
    "sphere": lambda: (geoopt.Sphere(), 4),
    "stereographic+": lambda: (geoopt.Stereographic(number(0.7)), 3),
    "stereographic0": lambda: (geoopt.Stereographic(number(0.0)), 3),
    "stereographic-": lambda: (geoopt.Stereographic(number(-0.7)), 3),
    "learned+": lambda: (geoopt.SphereProjection(number(2.0), learnable=True), 3),
    "learned-": lambda: (geoopt.PoincareBall(number(2.0), learnable=True), 3),
    "poincare": lambda: (geoopt.PoincareBall(number(0.3)), 3),
    "lorentz": lambda: (geoopt.Lorentz(number(4.0)), 4),
    "euclidean": lambda: (geoopt.Euclidean(1), 3),
    "spd": lambda: (geoopt.SymmetricPositiveDefinite(), 3, 3),
    "product": lambda: (geoopt.ProductManifold((geoopt.Sphere(), 3), (geoopt.PoincareBall(), 2)),),
}


@pytest.mark.parametrize("name", THEIRS)
def test_the_geometry_is_geoopts_on_the_same_points(name, close):
    theirs, *shape = THEIRS[name]()
    m = rietrans.from_geoopt(theirs.double(), *shape)
    p, x = m.random(2, 6, **DOUBLE).detach()
    theirs.assert_check_point_on_manifold(x)
    close(m.dist(p, x), theirs.dist(p, x), 1e-6)
    close(m.log(p, x), theirs.logmap(p, x), 1e-6)
    close(m.exp(p, m.log(p, x) / 2), theirs.expmap(p, m.log(p, x) / 2), 1e-6)


@rietrans.testing.parametrize_with_checks(
    [rietrans.from_geoopt(*THEIRS[name]()) for name in THEIRS if name[-1] in "+0"]
    + [rietrans.from_geoopt(geoopt.Stereographic(-0.7, learnable=True), 3)],
    quick=True,
)
def test_the_stereographic_model_conforms(manifold, check):
    check(manifold)


def test_transport_is_parallel_where_geoopts_is_a_projection(close):
    theirs = geoopt.Sphere()
    m = rietrans.from_geoopt(theirs, 3)
    p, q = m.random(2, 6)
    assert (theirs.transp(p, q, m.log(p, q)) + m.log(q, p)).norm() > 0.1
    close(m.transport(p, q, m.log(p, q)), -m.log(q, p))


def test_a_shared_curvature_learns_through_zero():
    theirs = geoopt.Stereographic(-0.2, learnable=True)
    m, c = rietrans.from_geoopt(theirs, 3), torch.randn(2, 40, 3) / 3
    curved = rietrans.from_geoopt(geoopt.Stereographic(0.5), 3)
    goal, optimiser = curved.dist(*curved.exp0(c)), torch.optim.Adam(m.parameters(), 0.03)
    for _ in range(150):
        optimiser.zero_grad()
        (m.dist(*m.exp0(c)) - goal).square().sum().backward()
        optimiser.step()
    assert theirs.k.item() == pytest.approx(0.5, abs=0.01)


def test_a_checkpoint_of_another_stereographic_curvature_is_refused():
    first, second = (
        nn.MLR(rietrans.from_geoopt(geoopt.Stereographic(k), 3), 2) for k in (0.5, 2.0)
    )
    with pytest.raises(RuntimeError, match=r"Stereographic\(3, 0.5\).*Stereographic\(3, 2\)"):
        second.load_state_dict(first.state_dict())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((geoopt.Stiefel(), 4, 2), "no logarithm"),
        ((geoopt.BirkhoffPolytope(), 3, 3), "no logarithm"),
        ((geoopt.Scaled(geoopt.Sphere(), 2.0), 3), "can't take Scaled"),
        ((type("Mine", (geoopt.Sphere,), {})(), 3), "can't take Mine"),
        ((geoopt.Sphere(intersection=torch.eye(4)[:, :3]), 4), "subspace"),
        ((geoopt.Lorentz(learnable=True), 4), "learnable=True"),
        ((geoopt.Sphere(),), "length of a point"),
        ((geoopt.Stereographic(torch.tensor([1.0, 2.0])), 3), "one finite curvature"),
        ((rietrans.Euclidean(3), 3), "takes a geoopt manifold"),
    ],
)
def test_what_would_be_wrong_is_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rietrans.from_geoopt(*arguments)


def test_an_spd_metric_that_geoopt_only_half_has_is_refused():
    with pytest.warns(UserWarning, match="not fully implemented"):
        theirs = geoopt.SymmetricPositiveDefinite("LEM")
    with pytest.raises(ValueError, match="different metrics"):
        rietrans.from_geoopt(theirs, 3, 3)


@pytest.mark.quick_on(*ONE_OF_EACH)
def test_the_riemannian_gradient_of_half_a_squared_distance_is_minus_the_log(geometry, close):
    bridge, (p, x) = rietrans.to_geoopt(geometry), geometry.random(2, 5, **DOUBLE).detach()
    (gradient,) = torch.autograd.grad(bridge.dist2(p.requires_grad_(), x).sum() / 2, p)
    close(bridge.egrad2rgrad(p.detach(), gradient), -geometry.log(p, x))
    tangent = bridge.proju(x, torch.randn_like(x))
    bridge.assert_check_vector_on_tangent(x, tangent)
    close(bridge.proju(x, geometry.log(x, p).detach()), geometry.log(x, p))
    assert rietrans.from_geoopt(bridge) is geometry


@pytest.mark.quick_on("hyperboloid", "spd-lcm", "grassmann-pp", "product")
@pytest.mark.parametrize("optimiser", [geoopt.optim.RiemannianAdam, geoopt.optim.RiemannianSGD])
def test_geoopts_optimisers_find_a_point(geometry, optimiser):
    m, bridge = geometry, rietrans.to_geoopt(geometry)
    goal = m.exp0(m.log0(m.random(3)) / 2).detach()
    point = geoopt.ManifoldParameter(bridge.origin(3, *m.point_shape))
    options = {"betas": (0.5, 0.999)} if "Adam" in optimiser.__name__ else {"momentum": 0.3}
    steps, start = optimiser([point], 0.1, stabilize=7, **options), m.dist(point, goal).max()
    for _ in range(25):
        steps.zero_grad()
        m.dist(point, goal).square().sum().backward()
        steps.step()
    bridge.assert_check_point_on_manifold(point)
    assert m.dist(point, goal).max() < start / 20
