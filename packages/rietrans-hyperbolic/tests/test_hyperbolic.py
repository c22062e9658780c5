import math

import mpmath
import pytest
import torch
from torch.nn.functional import normalize

import rietrans.testing
from rietrans import nn
from rietrans_hyperbolic import Hyperboloid, KleinBall, PoincareBall

MODELS = [PoincareBall, KleinBall, Hyperboloid]
CURVATURES = [-1e-6, -0.3, -4, -400]
each_model = pytest.mark.parametrize("model", MODELS)


def at_distance(r, *shape, dtype=torch.float32):
    return r * normalize(torch.randn(*shape, dtype=dtype), dim=-1)


@rietrans.testing.parametrize_with_checks(
    [model(n, curvature) for model in MODELS for n, curvature in ((5, -0.3), (1, -1.0), (3, -400))]
    + [model(3, -0.5, learnable=True) for model in MODELS],
    quick=True,
)
def test_conformance(manifold, check):
    check(manifold)


@each_model
@pytest.mark.parametrize("curvature", [-1.0, -0.3, -4.0])
def test_response_is_the_derivative_of_geoopts_distance(
    model, curvature, path, dtype, response_by_distance, close, geoopt
):
    m, ball = (
        model(4, curvature),
        geoopt.PoincareBall(torch.tensor(-curvature, dtype=torch.float64)),
    )
    c, weight, bias = (torch.randn(s, dtype=dtype) for s in ((5, 2, 4), (3, 2, 4), (3, 2)))
    c, bias = c / 3, bias / 2

    def point(c):
        return ball.expmap0(torch.as_tensor(c) / 2)

    wanted = response_by_distance(point, lambda p, c: ball.dist(p, point(c)), c, weight, bias)
    close(m.response(m.exp0(c), weight, bias), wanted)


def exact_point(m, x):
    """Time and space on the unit hyperboloid of exactly this stored point, at curvature −1."""
    x = mpmath.matrix(x.tolist())
    if isinstance(m, Hyperboloid):
        space = x[1:, 0]
    else:
        margin = 1 - mpmath.fdot(x, x)
        space = 2 * x / margin if isinstance(m, PoincareBall) else x / mpmath.sqrt(margin)
    return mpmath.sqrt(1 + mpmath.fdot(space, space)), space


def exact_response(m, x, z, gamma):
    time, space = exact_point(m, x)
    z = mpmath.matrix(z.tolist())
    along = mpmath.fdot(space, z) / mpmath.norm(z)

    def energy(t):
        return mpmath.acosh(time * mpmath.cosh(t) - along * mpmath.sinh(t)) ** 2 / 2

    return float(-mpmath.norm(z) * mpmath.diff(energy, float(gamma)))


@pytest.mark.parametrize(
    ("model", "r"),
    [(model, r) for model in MODELS for r in (1e-4, 1, 7)]
    + [(PoincareBall, 15), (Hyperboloid, 15), (Hyperboloid, 35)],
)
@pytest.mark.parametrize("spread", [0, 2, 30])
@mpmath.workdps(80)
def test_far_points_and_far_anchors(model, r, spread, path, dtype, close, with_gradients):
    m = model(6)
    x = m.exp0(at_distance(r, 4, 1, 6, dtype=dtype))
    weight, bias = torch.randn(3, 1, 6, dtype=dtype), spread * torch.linspace(-1, 1, 3)[:, None]
    wanted = [
        [exact_response(m, p[0], z[0], g) for z, g in zip(weight, bias, strict=True)] for p in x
    ]
    results = with_gradients(m.response, x, weight, bias, dtype=dtype)
    close(results[0], torch.tensor(wanted, dtype=torch.float64))
    with rietrans.backend("reference"):
        double = with_gradients(m.response, x, weight, bias, dtype=torch.float64)
    for got, expected in zip(results[1:], double[1:], strict=True):
        close(got, expected)


@each_model
@pytest.mark.parametrize("gamma", [0, 1e-3, 1, -3])
def test_the_response_vanishes_at_its_anchor(model, gamma, path, dtype, close):
    m, weight = model(5), at_distance(1, 1, 7, 5, dtype=dtype)
    out = m.response(m.exp0(gamma * weight), weight, torch.full((1, 7), gamma, dtype=dtype))
    close(out, torch.zeros(1, 1), scale=7)


@pytest.mark.parametrize("model", [PoincareBall, Hyperboloid])
@mpmath.workdps(60)
def test_nothing_cancels_at_radius_12(model, path, close):
    m, c = model(8), at_distance(12, 300, 8)
    x, y = m.exp0(c), m.exp0(c * 1.05)
    m.check(x)
    assert not m.dist(x, x).any()
    assert not m.log(x, x).any()
    pairs = [(exact_point(m, a), exact_point(m, b)) for a, b in zip(x[:9], y[:9], strict=True)]
    wanted = [float(mpmath.acosh(a[0] * b[0] - mpmath.fdot(a[1], b[1]))) for a, b in pairs]
    close(m.dist(x[:9], y[:9]), torch.tensor(wanted))


def test_far_along_an_axis_and_back(dtype, close):
    m, axis = Hyperboloid(3), torch.tensor([1.0, 0, 0], dtype=dtype)
    close(m.dist(m.exp0(39 * axis), m.exp0(38 * axis)), torch.tensor(1.0))
    far = m.exp0(at_distance(12, 9, 3, dtype=dtype))
    close(m.log0(m.geodesic(far, m.origin(dtype=dtype), 0.75)), m.log0(far) / 4)


def test_the_ball_is_not_clipped_early(path, close):
    m, c = PoincareBall(8), at_distance(10, 200, 8)
    close(m.log0(m.exp0(c)), c)


@pytest.mark.parametrize(("model", "limit"), list(zip(MODELS, (15.9, 8.0, 39.9), strict=True)))
def test_exp0_saturates_at_the_documented_limit_and_can_come_back(model, limit, path):
    m, c = model(4), at_distance(100, 50, 4).requires_grad_()
    reached = m.dist(m.origin(), m.exp0(c))
    assert reached.mean().item() == pytest.approx(limit, abs=0.1)
    assert ((torch.autograd.grad(reached.sum(), c)[0] * c).sum(-1) > 0).all()


@each_model
@pytest.mark.parametrize("curvature", CURVATURES)
def test_any_finite_coordinates_give_a_usable_point(model, curvature, path, dtype, with_gradients):
    m, info = model(9, curvature), torch.finfo(dtype)
    sizes = torch.tensor([0, info.tiny, 1e-20, 1e3, 1e19, 1e30, info.max / 2], dtype=dtype)
    c = at_distance(1, 40, 7, 1, 9, dtype=dtype) * sizes[:, None, None]
    c[0, -1] = info.max
    m.check(m.exp0(c))
    weight, bias = torch.randn(4, 1, 9), torch.tensor([[0], [1], [-50], [1e30]])
    results = with_gradients(lambda c, *w: m.response(m.exp0(c), *w), c, weight, bias, dtype=dtype)
    assert all(t.isfinite().all() for t in results)


@each_model
@pytest.mark.parametrize("curvature", CURVATURES)
def test_curvature_only_rescales(model, curvature, path, dtype, close):
    m, unit, root = model(4, curvature), model(4), math.sqrt(-curvature)
    a, b, weight, bias = (
        torch.randn(s, dtype=dtype) / 2 for s in ((5, 1, 4), (4,), (3, 1, 4), (3, 1))
    )
    x = m.exp0(a / root)
    close(m.dist(x, m.exp0(b / root)) * root, unit.dist(unit.exp0(a), unit.exp0(b)))
    close(m.response(x, weight, bias / root) * root, unit.response(unit.exp0(a), weight, bias))


@each_model
def test_near_zero_curvature_the_layer_is_euclidean(model, path, close):
    m = model(4, -1e-6)
    c, weight, bias = torch.randn(5, 2, 4), torch.randn(3, 2, 4), torch.randn(3, 2)
    close(m.response(m.exp0(c), weight, bias), rietrans.Euclidean(4).response(c, weight, bias))


@each_model
def test_the_sign_of_the_curvature(model):
    assert model(2, curvature=-0.5).curvature == -0.5
    for value, message in (
        (1.0, r"pass -1\.0"),
        (0, "euclidean"),
        (math.nan, "finite"),
        ("1", "number"),
    ):
        with pytest.raises(ValueError, match=message):
            model(2, curvature=value)


@each_model
@pytest.mark.parametrize("bias", [True, False])
def test_a_point_outside_gives_nan_and_a_reason(model, bias, path):
    m = model(3)
    x = m.random(4)
    x[2] = -x[2] if model is Hyperboloid else 1.01 * normalize(x[2], dim=0)
    assert nn.MLR(m, 2, bias=bias)(x).isnan().all(1).tolist() == [False, False, True, False]
    with pytest.raises(ValueError, match=r"index \[2\] is (outside|off).*exp0"):
        m.check(x)
    m.check(m.project(x))


def test_sequential_is_right_beyond_the_klein_limit(path, close):
    def network(m):
        torch.manual_seed(1)
        layers = nn.Sequential(nn.Linear(rietrans.Euclidean(4), m), nn.MLR(m, 3))
        torch.nn.init.normal_(layers[1].bias)
        return layers

    x = at_distance(25, 6, 4)
    wanted = torch.nn.Sequential(*network(Hyperboloid(4)).double())(x.double())
    close(network(KleinBall(4))(x), wanted)


@each_model
def test_the_mean_of_widely_spread_points(model):
    m = model(3)
    x = m.exp0(at_distance(6, 30, 3, dtype=torch.float64))
    mean = m.mean(x)
    assert m.norm(mean, m.log(mean, x).mean(0)) < 1e-9


@pytest.mark.parametrize(
    ("rows", "channels", "n", "outputs"),
    [(1, 1, 1, 1), (700, 1, 33, 17), (1100, 7, 5, 70), (0, 2, 3, 4)],
)
@each_model
def test_kernels_match_the_reference(
    model, rows, channels, n, outputs, dtype, with_gradients, close
):
    m = model(n, -0.7)
    inputs = [torch.randn(s) / n**0.5 for s in ((rows, channels, n), (outputs, channels, n))]
    inputs.append(torch.randn(outputs, channels) / 2)

    def respond(c, weight, bias):
        return m.response(m.exp0(c), weight, bias)

    with rietrans.backend("reference"):
        wanted = with_gradients(respond, *inputs, dtype=torch.float64)
    for got, expected in zip(with_gradients(respond, *inputs, dtype=dtype), wanted, strict=True):
        close(got, expected)


@pytest.mark.parametrize(
    ("first", "second"), [((), ()), ((70,), (70,)), ((), (9,)), ((5, 1), (4,)), ((0,), (1,))]
)
@pytest.mark.parametrize("r", [0.5, 6])
@each_model
def test_the_distance_kernel_matches_the_reference(
    model, r, first, second, dtype, with_gradients, close
):
    m, centre = model(7, -0.7), at_distance(r, 7, dtype=dtype)
    x, y = (m.exp0(centre + at_distance(0.1, *s, 7, dtype=dtype)) for s in (first, second))
    with rietrans.backend("reference"):
        wanted = with_gradients(m.dist, x, y, dtype=torch.float64)
    for got, expected in zip(with_gradients(m.dist, x, y), wanted, strict=True):
        close(got, expected)
