import math

import pytest
import torch

import rietrans.testing
from rietrans_sphere import Sphere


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
