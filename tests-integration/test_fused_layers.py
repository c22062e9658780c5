"""Norms and residual sums that take their ReLU along, and means by Newton's steps."""

import copy
import itertools
from unittest import mock

import pytest
import torch

import rietrans
from rietrans import nn
from rietrans.kernels.newton import search_cpu
from rietrans.testing._suite import step, with_biases

SPACES = {
    "poincare": lambda: rietrans.manifold("poincare", 9, curvature=-0.3),
    "learned": lambda: rietrans.manifold("hyperboloid", 17, curvature=-2.0, learnable=True),
    "sphere": lambda: rietrans.manifold("sphere", 5),
    "rotation": lambda: rietrans.manifold("rotation", 3),
}
LIMITED = pytest.param({"mean": "centroid", "max_norm": 0.6}, marks=pytest.mark.thorough)


def block(m, **options):
    relu = nn.Activation(m, torch.nn.ReLU())
    convs = [with_biases(nn.Conv1d(m, m, 3, 3, 3, padding=1), 0.2) for _ in range(2)]
    norms = [with_biases(nn.BatchNorm(m, 3, **options), 0.2) for _ in range(2)]
    body = nn.Sequential(convs[0], norms[0], relu, convs[1], norms[1])
    return nn.Sequential(nn.Residual(m, body), relu)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("options", [{}, LIMITED], ids=str)
@pytest.mark.parametrize("name", SPACES)
def test_a_fused_block_equals_its_steps_in_float64(name, options, training, close, monkeypatch):
    m = SPACES[name]()
    network, x = block(m, **options).train(training), m.random(7, 3, 11).detach()
    wide = copy.deepcopy(network).double()
    got = step(network, x)
    for method in ("_fuses", "_has_hessian"):
        monkeypatch.setattr(m.arithmetic, method, lambda *_: False)
    with rietrans.backend("reference"):
        wanted = step(wide, x.double())
    for pair in zip([*got, *network.buffers()], [*wanted, *wide.buffers()], strict=True):
        close(pair[0].float(), pair[1], 1e-5, scale=max(pair[1].double().norm(), 1))


def relus(network, x):
    with mock.patch.object(torch.nn.functional, "relu", wraps=torch.nn.functional.relu) as relu:
        return network(x), relu.call_count


@pytest.mark.parametrize("hooked", ["0", "0.block.1", "1", "1.function"])
def test_a_hook_sees_its_own_layers_output(hooked, close):
    m = SPACES["poincare"]()
    network, x, seen = block(m), m.random(7, 3, 11), []
    wanted, calls = relus(network, x)
    assert calls == 0
    network.get_submodule(hooked).register_forward_hook(lambda _, *given: seen.append(given))
    close(network(x), wanted)
    before_relu = seen[-1][1] if hooked.startswith("0") else seen[-1][0][0]
    assert (before_relu < 0).any()


def test_a_subclass_keeps_its_own_work_before_a_relu():
    class Negated(nn.BatchNorm):
        def forward_points(self, x):
            return nn.Points.from_coords(self.manifold, -super().forward_points(x).coords().abs())

    m = SPACES["poincare"]()
    assert not nn.Sequential(Negated(m), nn.Activation(m, torch.relu))(m.random(20)).any()


def test_a_subclasss_fade_is_used(close):
    class Abrupt(type(SPACES["sphere"]())):
        def fade_step(self, c):
            return c / 2

    m = Abrupt(3)
    x, norm = m.random(9), nn.BatchNorm(m, max_norm=None).eval()
    close(m.log0(norm(x)), m.log0(x) / 2 * norm.weight)


def wide_batch(n, spread):
    return torch.randn(500, 2, n).relu() * spread / n**0.5 + torch.randn(2, n)


def surveys(function, *args):
    with mock.patch.object(search_cpu, "_advance", wraps=search_cpu._advance) as advance:
        return function(*args), advance.call_count


@pytest.mark.parametrize(("n", "spread"), itertools.product([2, 16, 70], [1e-3, 1, 30]))
def test_newtons_mean_and_gradient_equal_the_descents(
    n, spread, path, dtype, with_gradients, close, monkeypatch
):
    m, c = rietrans.manifold("hyperboloid", n), wide_batch(n, spread).movedim(0, 1)[None]
    pool = nn.Sequential(nn.Exp0(m, None), nn.GlobalAvgPool(m), nn.Log0(m))
    c = c * (35 / c.norm(dim=-1, keepdim=True)).clamp_max(1)
    got = with_gradients(pool, c, dtype=dtype)
    monkeypatch.setattr(m.arithmetic, "_has_hessian", lambda *_: False)
    for pair in zip(got, with_gradients(pool, c, dtype=torch.float64), strict=True):
        close(*pair, 1e-5 if dtype == torch.float32 else 1e-9)


@pytest.mark.parametrize("start", ["tracked", "far", "nan"])
def test_the_running_mean_shortens_the_search_and_changes_no_result(start, close):
    m = rietrans.manifold("hyperboloid", 16)
    norm, c = nn.BatchNorm(m, 2, momentum=None), wide_batch(16, 25)
    network = nn.Sequential(nn.Exp0(m, None), norm, nn.Log0(m))
    wanted, cold = surveys(network, c)
    if start != "tracked":
        norm.running_mean.fill_(20 if start == "far" else torch.nan)
    got, warm = surveys(network, c)
    close(got, wanted, 1e-6)
    assert warm < cold or start != "tracked"


@pytest.mark.parametrize("name", ["sphere", "rotation"])
def test_a_closed_geometrys_mean_does_not_depend_on_earlier_batches(name):
    m = SPACES[name]()
    norm, x = nn.BatchNorm(m), m.exp0(2 * torch.randn(200, m.dim))
    wanted = norm(x)
    norm.running_mean.normal_()
    norm.running_var.fill_(99)
    assert torch.equal(norm(x), wanted)


@pytest.mark.parametrize("name", ["sphere", "rotation"])
@pytest.mark.parametrize("seed", range(10))
def test_a_mean_of_points_all_over_a_closed_geometry_is_a_minimum(name, seed, path):
    torch.manual_seed(seed)
    m = SPACES[name]()
    x = m.exp0(3 * torch.randn(60, m.dim, dtype=torch.float64))
    mean = m.mean(x)
    around = m.add(mean, m.exp0(1e-4 * torch.randn(50, 1, m.dim, dtype=torch.float64)))
    assert (m.dist(around, x).square().mean(1) > m.dist(mean, x).square().mean()).all()


def test_the_gradient_of_a_mean_at_the_spheres_antipode(with_gradients, close):
    m, half = SPACES["sphere"](), torch.randn(8, 5) * torch.linspace(0.1, 0.6, 5)
    x = m.exp0(torch.cat([half, -half]))
    wanted = with_gradients(m.mean, x, dtype=torch.float64)
    for pair in zip(with_gradients(lambda x: -m.mean(-x), x), wanted, strict=True):
        close(*pair, 1e-5)


@pytest.mark.quick_on("poincare", "sphere")
@pytest.mark.parametrize("name", SPACES)
def test_a_mean_with_a_negative_weight_has_its_gradient(name):
    m, weights = SPACES[name]().double(), torch.tensor([*[1.0] * 19, -2]).double()
    c = (torch.randn(20, m.dim).double() / 9).requires_grad_()
    assert torch.autograd.gradcheck(lambda c: m.mean(m.exp0(c), 0, weights), c, fast_mode=True)


def test_the_gradient_of_a_mean_at_a_saddle(path):
    m, angles = rietrans.manifold("sphere", 2), torch.tensor([0, 2.5, -2.6]).double()

    def mean(t):
        return m.mean(torch.stack([t.cos(), t.sin(), 0 * t], -1))

    assert torch.autograd.gradcheck(mean, angles.requires_grad_())


@pytest.mark.quick_on("poincare", "sphere")
@pytest.mark.parametrize("name", SPACES)
def test_a_training_step_spares_an_earlier_backward_pass_in_eval(name):
    m = SPACES[name]()
    norm, x = nn.BatchNorm(m).eval(), m.random(20).detach().requires_grad_()
    (wanted,), out = torch.autograd.grad(norm(x).sum(), x), norm(x)
    norm.train()(x)
    assert torch.equal(torch.autograd.grad(out.sum(), x)[0], wanted)


@pytest.mark.quick_on("poincare", "sphere")
@pytest.mark.parametrize("name", SPACES)
def test_torch_func_keeps_float32_under_autocast(name, close):
    m = SPACES[name]()
    layer, x = with_biases(nn.MLR(m, 3)), m.random(20).detach()
    gradient = torch.func.grad(lambda x: layer(x).square().sum())
    with torch.autocast("cpu"):
        got = gradient(x)
    close(got, gradient(x), 1e-6)
