"""The kernels that add and average coordinates, and the response to a few points."""

import mpmath
import pytest
import torch
from torch.nn.functional import normalize

import rietrans
from rietrans import nn
from rietrans_hyperbolic import Hyperboloid, PoincareBall
from rietrans_hyperbolic.kernels.rows import MOVES

ROOT = 1.3
add = MOVES.shift


def rescale(x, p, scale, q, root):
    return MOVES.norms[False, False](x, p, scale + 1, scale * (scale + 2).sqrt(), q, 1.0, root)


PASSES = {
    "add": lambda x, weights, p, q: add(x.flip(0).roll(1, -1) + p, x, ROOT),
    "add to one": lambda x, weights, p, q: add(p, x, ROOT),
    "rescale": lambda x, weights, p, q: rescale(x, p, weights[0], q, ROOT),
    "sum of lifts": lambda x, weights, p, q: MOVES.sum_embedded(x, weights, ROOT),
    "sum of steps": lambda x, weights, p, q: MOVES.sum_offsets(x, weights, p, ROOT),
}


@pytest.mark.parametrize(("rows", "groups", "n"), [(1, 1, 1), (2100, 2, 19), (3, 45, 70)])
@pytest.mark.parametrize("r", [0, 1e-3, 1, 6])
@pytest.mark.parametrize("name", PASSES)
def test_kernels_match_the_reference(name, r, rows, groups, n, dtype, with_gradients, close):
    x, p, q = (r * torch.randn(*s, groups, n) / n**0.5 for s in ((rows,), (), ()))
    inputs = x, torch.rand(rows, groups, 1), p, q

    def run(*given):
        return PASSES[name](*given) + sum(0 * t.sum() for t in given)  # each has a gradient

    with rietrans.backend("reference"):
        wanted = with_gradients(run, *inputs, dtype=torch.float64)
    for got, expected in zip(with_gradients(run, *inputs, dtype=dtype), wanted, strict=True):
        close(got.to(dtype), expected)


def test_a_norm_may_take_its_two_steps_apart(with_gradients, close, monkeypatch):
    monkeypatch.setattr(PoincareBall.arithmetic, "_fuses", lambda *_: False)
    m = PoincareBall(300, -(ROOT**2))
    a, (x, p, q) = m.arithmetic(m, torch.float32), torch.randn(3, 4, 300) / 10
    given = x, p[:1], torch.tensor([0.7]), q[:1]
    got = with_gradients(lambda x, p, s, q: a.rescale(p, x[:, None], s, q)[:, 0], *given)
    wanted = with_gradients(lambda x, p, s, q: rescale(x, p, s[:, None], q, ROOT), *given)
    for pair in zip(got, wanted, strict=True):
        close(*pair)


def exact_sum(p, c):
    """The coordinates of exp0(p) ⊕ exp0(c), by Möbius's formula."""
    x, y = (mpmath.matrix(t.tolist()) for t in (p, c))
    x, y = (t * mpmath.tanh(mpmath.norm(t) / 2) / mpmath.norm(t) for t in (x, y))
    xx, yy, xy = (mpmath.fdot(*pair) for pair in ((x, x), (y, y), (x, y)))
    z = ((1 + 2 * xy + yy) * x + (1 - xx) * y) / (1 + 2 * xy + xx * yy)
    return [float(entry) for entry in z * 2 * mpmath.atanh(mpmath.norm(z)) / mpmath.norm(z)]


@pytest.mark.parametrize("r", [0.5, 5, 15, 100])
@pytest.mark.parametrize("turn", [1e-5, 1e-2, 3])
def test_a_long_step_back_does_not_cancel(r, turn, path, close):
    p = r * normalize(torch.randn(5), dim=0)
    c = (r + 0.3) * normalize(turn * torch.randn(5) - p / r, dim=0)
    with mpmath.workdps(200):
        close(add(p, c, 1.0), exact_sum(p, c), 1e-6)


@pytest.mark.parametrize("r", [14, 40, 150])
def test_the_mean_on_a_ray_is_that_of_the_distances(r, path, dtype, close):
    m, c = Hyperboloid(3), torch.zeros(50, 1, 3, 3, dtype=dtype)
    c[..., 1] = r + torch.randn(50, 1, 3) * torch.logspace(-4, 0, 50).view(-1, 1, 1)
    close(nn.Sequential(nn.Exp0(m, None), nn.GlobalAvgPool(m), nn.Log0(m))(c), c.mean(2))


@pytest.mark.parametrize("rows", [1, 4, 5])
@pytest.mark.parametrize(("n", "outputs"), [(1, 1), (37, 70)])
def test_a_few_points_get_the_responses_of_many(rows, n, outputs, dtype, with_gradients, close):
    m = PoincareBall(n, -0.6)
    layer, x = nn.MLR(m, outputs, dtype=dtype), m.random(9, dtype=dtype)
    torch.nn.init.normal_(layer.bias)
    wanted = with_gradients(lambda x: layer(x)[:rows], x)
    for got, expected in zip(with_gradients(lambda x: layer(x[:rows]), x), wanted, strict=True):
        close(got, expected)


@torch.no_grad()
def test_no_work_on_the_weights_goes_stale(close):
    m = PoincareBall(5, learnable=True)
    layer, x = nn.MLR(m, 3).eval(), m.random(1) / 2
    changes = (
        lambda: layer.weight.data.mul_(2),
        lambda: layer.bias.data.fill_(0.4),
        lambda: m.log_scale.data.fill_(0.5),
        lambda: layer.load_state_dict(nn.MLR(PoincareBall(5, learnable=True), 3).state_dict()),
    )
    for change in changes:
        before = layer(x)
        change()
        assert not torch.allclose(layer(x), before)
        close(layer(x), rietrans.backend("reference")(layer)(x))


@pytest.mark.parametrize("n", [1, 2, 6, 7, 64])
@pytest.mark.parametrize("gamma", [0.01, 1.49, 1.51, 4])
@pytest.mark.parametrize("r", [1e-3, 1, 4, 16, 30])
def test_float32_responses_hold_far_out_and_at_large_biases(r, gamma, n, with_gradients, close):
    m, c = Hyperboloid(n), r * normalize(torch.randn(600, n), dim=-1)
    given = c, torch.randn(20, 2, n), gamma * torch.randn(20, 2).sign()

    def run(c, z, gamma):
        return m.respond(m.stage_coords(c), None, z, gamma)

    with rietrans.backend("reference"):
        wanted = with_gradients(run, *given, dtype=torch.float64)
    for got, expected in zip(with_gradients(run, *given), wanted, strict=True):
        close(got, expected, 1e-5)


def test_the_float32_fit_is_exact_at_every_distance():
    d = torch.cat([torch.zeros(1), torch.logspace(-4, 1.59, 5000)]).requires_grad_()
    c, z = torch.nn.functional.pad(d[:, None], (0, 7)), torch.eye(8)[None, :1]
    out = Hyperboloid(8).respond((c,), None, z, torch.zeros(1, 1))[:, 0]  # which is d itself
    torch.testing.assert_close(out, d, rtol=5e-7, atol=0)
    torch.testing.assert_close(*torch.autograd.grad(out.sum(), d), d * 0 + 1, rtol=1e-6, atol=0)
