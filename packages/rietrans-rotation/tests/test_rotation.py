import math
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
import torch
from scipy.spatial.transform import Rotation as SciPy

import rietrans.testing
from rietrans import nn
from rietrans_rotation import Rotation

SIZES = 2, 3, 4, 5
each_size = pytest.mark.parametrize("n", SIZES)


class AnySize(Rotation):
    """A class of its own, so that the slow checks run on matrices as well as on quaternions."""


@rietrans.testing.parametrize_with_checks([Rotation(3), AnySize(4)], quick=True)
def test_conformance(manifold, check):
    check(manifold)


@pytest.mark.thorough
@pytest.mark.parametrize("n", [2, 3, 4, 7])
def test_the_whole_kit(n):
    assert rietrans.testing.check_manifold(Rotation(n)) is None


def skew(c, n):
    a = np.zeros((n, n))
    a[np.tril_indices(n, -1)] = c
    return a - a.T


def turned(n, *angles, count=20):
    """Rotations by these angles in random planes, and their logarithms."""
    r, a = torch.eye(n, dtype=torch.float64), torch.zeros(n, n, dtype=torch.float64)
    for plane, angle in zip(range(0, n - 1, 2), angles, strict=False):
        cos, sin, block = math.cos(angle), math.sin(angle), (slice(plane, plane + 2),) * 2
        r[block] = r.new_tensor([[cos, -sin], [sin, cos]])
        a[block] = a.new_tensor([[0, -angle], [angle, 0]])
    basis = torch.linalg.qr(torch.randn(count, n, n, dtype=torch.float64)).Q
    return basis @ r @ basis.mT, basis @ a @ basis.mT


def test_three_dimensions_agree_with_scipys_rotations(dtype, close):
    m, first, second = Rotation(3), *(SciPy.random(200, rng=seed) for seed in (0, 1))
    x, y = (torch.tensor(r.as_matrix(), dtype=dtype) for r in (first, second))
    c = first.as_rotvec()[:, ::-1] * [1, -1, 1]
    close(m.log0(x), c)
    close(m.exp0(torch.tensor(c, dtype=dtype)), first.as_matrix())
    between = first.inv() * second
    close(m.dist(x, y), between.magnitude())
    close(m.geodesic(x, y, 0.3), (first * between**0.3).as_matrix())
    close(m.cdist(x[:1], y)[0], (first[0].inv() * second).magnitude())
    weights = torch.rand(200, dtype=dtype)
    close(m.centroid(x, weights=weights), first.mean(weights.double().numpy()).as_matrix())


@each_size
def test_exp_and_log_agree_with_scipys_matrix_functions(n, dtype, close):
    m = Rotation(n)
    c = 2 * torch.randn(2, 10, m.dim, dtype=dtype)
    p, x = (np.stack([scipy.linalg.expm(skew(one, n)) for one in part]) for part in c.double())
    close(m.exp0(c), np.stack([p, x]))
    wanted = p @ np.stack([scipy.linalg.logm(a).real for a in p.mT @ x])
    close(m.log(*m.exp0(c)), wanted)


@each_size
def test_response_is_the_derivative_of_scipys_distance(n, dtype, response_by_distance, close):
    m = Rotation(n)
    x, weight = m.random(4, 2, dtype=dtype), torch.randn(3, 2, m.dim, dtype=dtype)
    bias = torch.randn(3, 2, dtype=dtype) / 2
    wanted = response_by_distance(
        lambda c: scipy.linalg.expm(skew(c, n)),
        lambda p, y: np.linalg.norm(np.angle(np.linalg.eigvals(p.T @ y))) / math.sqrt(2),
        x,
        weight,
        bias,
    )
    close(m.response(x, weight, bias), wanted)


@pytest.mark.parametrize("n", [3, 4])
def test_values_agree_with_geomstats(n, geomstats, close):
    m, theirs = Rotation(n), geomstats("special_orthogonal").SpecialOrthogonal(n).metric
    p, q, x = m.random(3, 6, dtype=torch.float64)
    v = m.log(p, x)
    close(v, theirs.log(x.numpy(), p.numpy()))
    close(m.dist(p, x), theirs.dist(p.numpy(), x.numpy()))
    wanted = theirs.parallel_transport(v.numpy(), p.numpy(), end_point=q.numpy())
    close(m.transport(p, q, v), wanted)


@each_size
@pytest.mark.parametrize("angle", [1e-3, 1e-7, 1e-12, 1e-30])
def test_tiny_angles_keep_their_relative_accuracy(n, angle, dtype, with_gradients, close):
    m = Rotation(n)
    c = angle * torch.randn(8, m.dim, dtype=dtype)
    close(m.log0(m.exp0(c)), c)
    got, wanted = (with_gradients(f, c)[1] for f in (lambda c: m.log0(m.exp0(c)), torch.clone))
    close(got, wanted)
    close(m.dist(m.origin(dtype=dtype), m.exp0(c)), c.double().norm(dim=-1))


@pytest.mark.parametrize("n", [*SIZES, 9])
@pytest.mark.parametrize("miss", [0, 1e-13, 1e-9, 1e-7, 1e-5, 1e-3, 0.02])
@pytest.mark.parametrize("others", [0.0, 1.0, math.pi - 1e-6, math.pi])
def test_the_logarithm_of_a_half_turn_leads_back_to_it(n, miss, others, dtype, close):
    m, (x, a) = Rotation(n), turned(n, math.pi - miss, others, others)
    c = m.log0(x.to(dtype))
    close(c.norm(dim=-1), m.to_coords(a).norm(dim=-1))
    close(m.exp0(c), x)
    close(m.cdist(x.to(dtype), m.origin(dtype=dtype)[None])[:, 0], c.norm(dim=-1))
    if miss >= 1e-5 and (n < 4 or others <= 1):  # otherwise rounding may choose another
        close(c, m.to_coords(a))


@each_size
def test_gradients_at_a_half_turn_are_those_beside_it(n, dtype, with_gradients, close):
    m = Rotation(n)
    c = m.log0(turned(n, math.pi, 0.7)[0])
    got = with_gradients(m.log0, m.exp0(c), dtype=dtype)
    wanted = with_gradients(m.log0, m.exp0(got[0].double() * (1 - 2e-7)))
    close(got[1], wanted[1], 1e-4 if dtype == torch.float32 else 1e-6)


@pytest.mark.parametrize("n", [*SIZES, 6])
def test_layers_are_finite_on_every_diagonal_rotation(n, dtype, with_gradients):
    m, signs = Rotation(n), torch.cartesian_prod(*[torch.tensor([1.0, -1])] * n)
    x = torch.diag_embed(signs[signs.prod(1) > 0]).to(dtype)
    assert torch.allclose(m.exp0(m.log0(x)), x, atol=1e-6)
    for layer in (nn.Linear(m, m), nn.Translation(m), nn.BatchNorm(m, mean="centroid")):
        assert all(t.isfinite().all() for t in with_gradients(layer.to(dtype), x))


@each_size
def test_a_mean_at_a_half_turn_has_the_right_gradient(n, with_gradients, close):
    m, p = Rotation(n), turned(n, math.pi, 0.5)[0]
    c = torch.randn(3, 20, m.dim, dtype=torch.float64) / 5
    x = m.exp0(torch.cat([c, -c]))  # their mean is the origin
    moved = with_gradients(lambda x: p.mT @ m.mean(p @ x), x)
    for got, wanted in zip(moved, with_gradients(m.mean, x), strict=True):
        close(got, wanted)


@each_size
def test_a_reflection_is_invalid(n, dtype):
    m = Rotation(n)
    x = m.random(3, dtype=dtype)
    x[1, :, 0] *= -1
    v = torch.zeros_like(x)
    layers = nn.MLR(m, 2), nn.Translation(m), nn.Linear(m, m, bias=False)
    results = [layer.to(dtype)(x) for layer in layers]
    results += [m.dist(x, x[0]), m.log(x[0], x), m.exp(x, v), m.inner(x, v, v)]
    for out in (*results, m.transport(x, x[0], v), m.transport(x[0], x, v)):
        assert out.reshape(3, -1).isnan().all(1).tolist() == [False, True, False]
    with rietrans.validate(), pytest.raises(ValueError, match=r"index \[1\] is a reflection"):
        layers[0](x)
    m.check(m.project(x))


@each_size
@pytest.mark.parametrize("scale", [0, 1e-3, 0.9, 1.1, 1e30])
def test_a_matrix_that_is_not_orthogonal_is_invalid(n, scale):
    m = Rotation(n)
    x = scale * m.random(50)
    assert m.log0(x).isnan().all()
    with pytest.raises(ValueError, match="is not orthogonal; project"):
        m.check(x)


@each_size
def test_project_is_the_nearest_rotation_with_two_right_derivatives(n, close):
    m, a = Rotation(n), torch.randn(6, n, n, dtype=torch.float64)
    nearest, others = m.project(a), m.exp0(torch.randn(2000, 1, m.dim, dtype=torch.float64) / 20)
    assert ((nearest @ others * a).sum((2, 3)) < (nearest * a).sum((1, 2))).all()
    proper = a[a.det() > 0]
    close(m.project(proper), np.stack([scipy.linalg.polar(one)[0] for one in proper]))
    assert torch.autograd.gradcheck(m.project, a.requires_grad_(), fast_mode=True)
    assert torch.autograd.gradgradcheck(m.project, a, fast_mode=True)


@each_size
def test_degenerate_averages_give_rotations_and_finite_gradients(n, dtype, with_gradients, close):
    m, last = Rotation(n), torch.eye(n)[-1]
    a, identity = m.arithmetic(m, dtype), torch.eye(n)
    averages = [
        0 * identity,
        1e-40 * m.random(),
        last.diag(),
        identity - 2 * last.diag(),
        -identity,
    ]
    averages = torch.stack([*averages, torch.ones(n, n)]).flatten(1).to(dtype)
    x, gradient = with_gradients(lambda average: a.release(a.unembed(average)), averages)
    m.check(x)
    close(x[:2], identity.expand(2, n, n))
    assert gradient.isfinite().all()


def test_long_coordinates_are_exact_up_to_the_limit(close):
    for n in (3, 4):
        c = torch.nn.functional.normalize(torch.randn(n * (n - 1) // 2).double(), dim=0)
        wanted = scipy.linalg.expm(skew(1024 * c, n))
        for length in (1024, 1e5, 1e300):
            close(Rotation(n).exp0(length * c), wanted)


def test_a_large_layer_in_four_dimensions_works_in_parts(monkeypatch, with_gradients, close):
    m = Rotation(4)
    layer, x = nn.MLR(m, 2), m.random(10)
    wanted = with_gradients(layer, x)
    monkeypatch.setattr("rietrans._geometry.staged._PAIR_ENTRIES", 3 * 2 * m.pair_size)
    faded = Rotation.respond_faded
    with mock.patch.object(Rotation, "respond_faded", autospec=True, side_effect=faded) as spy:
        for got, expected in zip(with_gradients(layer, x), wanted, strict=True):
            close(got, expected)
    assert max(len(call.args[2]) for call in spy.call_args_list) == 3


def test_it_works_on_the_meta_device():
    m = Rotation(4)
    x = m.random(5, device="meta").requires_grad_()
    out = nn.MLR(m, 2, device="meta")(m.centroid(x))
    assert torch.autograd.grad(out.sum(), x)[0].is_meta


@pytest.mark.parametrize("n", [1, 0, 2.5, "3"])
def test_a_size_without_rotations_is_refused(n):
    with pytest.raises(ValueError, match="n must be a whole number of at least 2"):
        Rotation(n)
