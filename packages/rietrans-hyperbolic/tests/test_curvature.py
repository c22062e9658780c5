"""Learnable curvature, and conversions among the models."""

import itertools
import math

import pytest
import torch

from rietrans import nn
from rietrans_hyperbolic import Hyperboloid, KleinBall, PoincareBall

MODELS = [PoincareBall, KleinBall, Hyperboloid]
each_model = pytest.mark.parametrize("model", MODELS)


def network(m):
    torch.manual_seed(0)
    conv, last = nn.Conv1d(m, m, 1, 2, 2), nn.MLR(m, 2, 2)
    layers = conv, nn.BatchNorm(m, 2), nn.Translation(m), nn.GlobalAvgPool(m), last
    for layer in (*layers[:3], last):
        torch.nn.init.normal_(layer.bias, std=0.3)
    torch.nn.init.ones_(layers[1].weight)  # or it would start from the given curvature
    return nn.Sequential(nn.Exp0(m), *layers).double()


@each_model
def test_a_learned_curvature_acts_as_a_given_one_and_has_its_gradient(model, path, close):
    m, x = model(3, -0.5, learnable=True), torch.randn(4, 1, 3, 3, dtype=torch.float64)
    learning = network(m)
    m.log_scale.data.fill_(math.log(4))
    assert m.curvature.item() == pytest.approx(-2)
    out = learning(x)
    fixed = [network(model(3, -2 * math.exp(step)))(x) for step in (0, 1e-5, -1e-5)]
    out.sum().backward()
    close(out, fixed[0])
    close(m.log_scale.grad, (fixed[1] - fixed[2]).sum()[None] / 2e-5, 1e-6)


@each_model
@pytest.mark.parametrize("sign", [1, -1])
def test_the_curvature_stays_negative_under_any_step(model, sign):
    m, x = model(3, learnable=True), torch.randn(4, 1, 3, 3)
    learning = network(m).float()
    (sign * m.curvature).backward()
    torch.optim.SGD(m.parameters(), 1e30).step()
    assert -math.inf < m.curvature < 0
    learning.zero_grad()
    learning(x).square().sum().backward()
    assert all(p.grad.isfinite().all() for p in learning.parameters())
    m.check(m.exp0(x).detach())


def test_layers_share_one_parameter_of_shape_one():
    m = PoincareBall(3, learnable=True)
    shapes = [p.shape for name, p in network(m).named_parameters() if "log_scale" in name]
    assert shapes == [(1,)]
    assert not list(PoincareBall(3).parameters())


@pytest.mark.parametrize(("first", "second"), list(itertools.product(MODELS, MODELS)))
@pytest.mark.parametrize("curvature", [-0.3, -4])
def test_conversions_keep_coordinates(first, second, curvature, dtype, with_gradients, close):
    a, b = first(4, curvature), second(4, curvature)
    c = torch.randn(20, 4, dtype=dtype) * torch.logspace(-8, -0.3, 20, dtype=dtype)[:, None]
    got = with_gradients(lambda c: a.convert(a.exp0(c), b), c)
    for converted, wanted in zip(got, with_gradients(b.exp0, c), strict=True):
        close(converted, wanted)


@pytest.mark.parametrize("model", [PoincareBall, KleinBall])
def test_a_point_that_the_other_model_cannot_hold_is_refused(model, dtype, close):
    far, ball = Hyperboloid(2, -4), model(2, -4)
    c = torch.tensor([[1.0, 0.0], [20.0, 0.0], [30.0, 0.0]], dtype=dtype) / (
        1 + (dtype.itemsize == 4)
    )
    with pytest.raises(ValueError, match=r"index \[1\] is too far out .*2 of 3 points"):
        far.convert(far.exp0(c), ball)
    mapped = torch.vmap(lambda x: far.convert(x, ball))(far.exp0(c))
    assert mapped.isnan().any(-1).tolist() == [False, True, True]
    edge = ball.exp0(1e3 * torch.randn(500, 2, dtype=dtype))
    close(far.convert(ball.convert(edge, far), ball), edge)


def test_a_conversion_keeps_the_size():
    far = Hyperboloid(2)
    with pytest.raises(ValueError, match="of its size"):
        far.convert(far.origin(), KleinBall(3))
