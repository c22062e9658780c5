import math

import pytest
import torch

import rietrans.testing
from rietrans_sphere import Sphere
from rietrans_sphere._plain import PlainSphere


@rietrans.testing.parametrize_with_checks([Sphere(4), Sphere(1)], quick=True)
def test_conformance(manifold, check):
    check(manifold)


def test_response_is_the_derivative_of_geoopts_distance(dtype, response_by_distance, close, geoopt):
    m, theirs = Sphere(3), geoopt.Sphere()
    x = m.project(torch.randn(5, 2, 4, dtype=dtype))
    weight, bias = torch.randn(4, 2, 3, dtype=dtype), torch.randn(4, 2, dtype=dtype)
    pole = torch.eye(4, dtype=torch.float64)[0]
    wanted = response_by_distance(
        lambda c: theirs.expmap(pole, torch.tensor([0, *c])),
        lambda p, y: theirs.dist(p, theirs.projx(torch.tensor(y))),
        x,
        weight,
        bias,
        step=2e-4,
    )
    close(m.response(x, weight, bias), wanted)


def test_a_point_off_the_sphere_gives_nan_and_a_reason():
    m, x = Sphere(2), torch.eye(3)
    x[1] *= 2
    assert rietrans.nn.MLR(m, 2)(x).isnan().all(1).tolist() == [False, True, False]
    with pytest.raises(ValueError, match=r"index \[1\] is off the manifold"):
        m.check(x)


def test_the_antipode(with_gradients):
    m = Sphere(2)
    assert m.dist(m.origin(), -m.origin()) == pytest.approx(math.pi)
    results = with_gradients(m.response, -m.origin()[None], torch.randn(3, 1, 2), torch.zeros(3, 1))
    assert all(t.isfinite().all() for t in results)


@pytest.mark.parametrize("miss", [0, 1e-7, 1e-5, 1e-3])
def test_log_and_transport_to_any_antipode_are_tangent(miss, dtype):
    m = Sphere(2)
    p = m.project(torch.cat([torch.tensor([[1.0, 2, 3]]), torch.randn(99, 3)]).to(dtype))
    q = m.project(miss * torch.randn_like(p) - p) if miss else -p
    v = m.log(p, q)
    carried = m.transport(p, q, v)
    assert max((v * p).sum(1).abs().max(), (carried * q).sum(1).abs().max()) < 1e-5
    assert (v.norm(dim=1) - math.pi).abs().max() < 1e-5 + 5 * miss
    assert (carried + v).abs().max() < 1e-5 + 20 * miss


def test_every_operation_gives_nan_for_a_point_off_the_sphere(close):
    m, x = Sphere(2), torch.tensor([[0.0, 1, 0], [0, 2, 0]])
    e, v = m.origin(), torch.eye(3)[2]
    for out, wanted in (
        (m.dist(e, x), math.pi / 2),
        (m.dist(x, e), math.pi / 2),
        (m.inner(x, v, v), 1),
        (m.exp(x, math.pi / 2 * v), v),
        (m.transport(e, x, v), v),
        (m.transport(x, e, v), v),
    ):
        close(out[0], wanted)
        assert out[1].isnan().all()


def test_the_plain_file_is_a_whole_geometry():
    assert rietrans.testing.check_manifold(PlainSphere(2), quick=True) is None


@pytest.mark.parametrize("gamma", [0, 0.3, 2])
def test_the_closed_form_holds_in_float32_all_over_the_sphere(gamma, close, with_gradients):
    x = Sphere(3).project(torch.randn(500, 1, 4))
    x[0, 0] = Sphere(3).exp0(torch.tensor([math.pi - 0.05, 0, 0]))
    given = x, torch.randn(3, 1, 3), torch.full((3, 1), float(gamma))
    wanted = with_gradients(PlainSphere(3).response, *given, dtype=torch.float64)
    for got, expected in zip(with_gradients(Sphere(3).response, *given), wanted, strict=True):
        close(got, expected)


@pytest.mark.parametrize("n", [1, 2, 20])
@pytest.mark.parametrize("miss", [0, 1e-7, 1e-3])
def test_the_formulas_take_the_plain_way_to_and_from_the_antipode(n, miss, path, close):
    m, plain = Sphere(n), PlainSphere(n)
    p = m.project(miss * torch.randn(n + 1).double() - m.origin().double())
    x = plain.random(6, dtype=torch.float64)
    close(m.log0(p), plain.log0(p))
    close(m.add(p, x), plain.add(p, x))
    close(m.arithmetic(m, p.dtype).offset(p, m.add(p, x)), plain.log0(x))


@pytest.mark.parametrize("gamma", [0.0, 0.7])
def test_the_closed_form_holds_near_the_antipode_in_line_with_the_weight(gamma, close):
    m, weight = Sphere(3), torch.nn.functional.normalize(torch.randn(1, 1, 3), dim=-1)
    x = m.exp0((gamma + math.pi - 1e-3) * weight)
    close(m.response(x, weight, torch.tensor([[gamma]])), [[math.pi - 1e-3]], 1e-5)
