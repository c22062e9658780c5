"""Random sizes, options, scales and layouts, the same on every run."""

import math

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rietrans
from rietrans import nn

each_geometry = pytest.mark.parametrize("name", rietrans.manifolds())
quick = settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

INVARIANT = {"alpha": st.sampled_from([1.0, 0.5, 3.0]), "beta": st.sampled_from([0.0, 0.4, -0.02])}
CURVED = {"curvature": st.sampled_from([-1.0, -1e-4, -0.3, -50.0]), "learnable": st.booleans()}
OPTIONS = dict.fromkeys(["poincare", "klein", "hyperboloid"], CURVED) | {
    "spd-lem": INVARIANT,
    "spd-aim": INVARIANT,
    "spd-pem": INVARIANT | {"theta": st.sampled_from([0.5, 0.25, 1.0, -0.5, 2.0])},
    "spd-bwm": {"weight_transport": st.sampled_from(["parallel", "cholesky"])},
}
scales = st.integers(-12, 12).map(lambda power: 10.0**power)
dtypes = st.sampled_from([torch.float32, torch.float64])


@st.composite
def problems(draw, name):
    """A layer with biases, and the coordinates of its input, [batch, channels, dim]."""
    n = draw(st.integers(1 + name.startswith(("corr", "rotation")), 11))
    sizes = (n + 1, draw(st.integers(1, n))) if name.startswith("grassmann") else (n,)
    m = rietrans.manifold(name, *sizes, **draw(st.fixed_dictionaries(OPTIONS.get(name, {}))))
    batch, channels, dtype = draw(st.integers(1, 19)), draw(st.integers(1, 3)), draw(dtypes)
    torch.manual_seed(draw(st.integers(0, 1000)))
    layer = nn.MLR(m, draw(st.integers(1, 19)), channels, dtype=dtype).eval()  # at any scale
    length = min(m.unit, m.radius / 3)
    torch.nn.init.uniform_(layer.bias, -length, length)
    c = torch.nn.functional.normalize(torch.randn(batch, channels, m.dim, dtype=dtype), dim=-1)
    return m, layer, c * length


@st.composite
def layouts(draw):
    """A function that gives the same values in other strides."""
    random, spacing = draw(st.randoms()), draw(st.integers(1, 2))

    def lay_out(x):
        order = random.sample(range(x.ndim), x.ndim)
        spaced = x.permute(order).repeat_interleave(spacing, -1).contiguous()[..., ::spacing]
        return spaced.permute([order.index(axis) for axis in range(x.ndim)])

    return lay_out


def summed(layer, x, before=lambda x: x):
    x = x.detach().requires_grad_()
    out = layer(before(x))
    return [out.detach(), *torch.autograd.grad(out.sum(), [x, layer.weight, layer.bias])]


def expect_the_reference(layer, x, close):
    results = summed(layer, x)
    with rietrans.backend("reference"):
        wanted = summed(layer.double(), x.double().contiguous())
    for got, expected in zip(results, wanted, strict=True):
        close(got, expected)


@each_geometry
@quick
@given(data=st.data(), scale=scales, weight_scale=scales, bias_scale=scales)
def test_any_scale_gives_valid_points_and_finite_gradients(
    name, data, scale, weight_scale, bias_scale
):
    m, layer, c = data.draw(problems(name))
    if OPTIONS.get(name) is CURVED:  # the documented limit for a far point in line with a weight
        weight_scale, bias_scale = min(weight_scale, 1e3), min(bias_scale, 10)
    layer.weight.data *= weight_scale
    layer.bias.data *= bias_scale
    m.check(m.exp0(scale * c).detach())
    assert all(t.isfinite().all() for t in summed(layer, scale * c, m.exp0))


@each_geometry
@quick
@given(data=st.data(), lay_out=layouts(), scale=scales.filter(lambda scale: scale <= 1))
def test_the_kernels_equal_the_reference(name, data, lay_out, scale, close):
    m, layer, c = data.draw(problems(name))
    expect_the_reference(layer, lay_out(m.exp0(scale * c)), close)


@pytest.mark.parametrize("name", ["spd-lem", "spd-aim", "spd-lcm"])
@quick
@given(data=st.data(), scale=scales, condition=st.sampled_from([1, 10, 1e2, 1e3, 1e4]))
def test_covariances_of_any_scale_and_condition(name, data, scale, condition, close):
    m, layer, c = data.draw(problems(name))
    turn = torch.linalg.qr(torch.randn(*c.shape[:2], m.n, m.n, dtype=torch.float64)).Q
    x = turn * torch.logspace(0, math.log10(condition), m.n, dtype=torch.float64) @ turn.mT
    expect_the_reference(layer, (scale * (x + x.mT)).to(c.dtype), close)


@each_geometry
@quick
@given(data=st.data(), scale=scales)
def test_a_sample_does_not_depend_on_its_neighbours(name, data, scale):
    m, layer, c = data.draw(problems(name))
    kept = data.draw(st.integers(0, len(c) - 1))
    others = scale * torch.randn_like(c)
    others[kept] = c[kept]
    first, second = (summed(layer, coords, m.exp0) for coords in (c, others))
    assert torch.equal(first[0][kept], second[0][kept])
    assert torch.equal(first[1][kept], second[1][kept])
