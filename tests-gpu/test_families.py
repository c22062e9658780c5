"""What the kernels of every installed family must do alike."""

import math

import pytest
import torch

import rietrans
from rietrans import nn
from rietrans.testing._suite import points, step, with_biases

pytest_plugins = ["rietrans.testing._suite.gpu"]
SIZES = {"poincare": (5,), "spd-aim": (3,), "spd-bwm": (2,), "grassmann-onb": (5, 2)}
each_family = pytest.mark.parametrize("name", [n for n in SIZES if n in rietrans.manifolds()])


@pytest.mark.quick_on("poincare", "spd-bwm")
@each_family
def test_the_layers_around_a_convolution(name, agree):
    m = rietrans.manifold(name, *SIZES[name])
    layers = nn.BatchNorm(m, 1).eval(), nn.Translation(m), nn.MLR(m, 2)
    agree(nn.Sequential(*map(with_biases, layers)), points(m, 2, 1))


@each_family
@pytest.mark.quick_on("poincare", "spd-aim", "grassmann-onb")
def test_convolution(name, agree):
    m = rietrans.manifold(name, *SIZES[name])
    layer = nn.Conv1d(m, rietrans.Euclidean(2), 1, 1, 2, padding="same", padding_mode="replicate")
    agree(with_biases(layer), points(m, 1, 1, 2))


@each_family
@pytest.mark.parametrize("start", ["γ = 0", "zero weight"])
def test_where_training_starts(name, start, agree):
    m = rietrans.manifold(name, *SIZES[name])
    layer = nn.MLR(m, 2)
    layer.weight.data *= start != "zero weight"
    agree(layer, torch.stack([m.origin().double(), points(m)]))


@pytest.mark.parametrize("name", sorted({*SIZES, "hyperboloid"} & {*rietrans.manifolds()}))
@pytest.mark.slow_in_float64
def test_huge_coordinates_stay_finite(name, dtype, device):
    m = rietrans.manifold(name, *SIZES.get(name, (3,)))
    sizes = torch.tensor([[0], [1e4], [torch.finfo(dtype).max / 8]], dtype=dtype)
    c, layer = (
        (sizes * torch.randn(3, m.dim)).to(device),
        with_biases(nn.MLR(m, 2), 30).to(device, dtype).eval(),
    )
    m.check(m.exp0(c))
    assert all(t.isfinite().all() for t in step(lambda c: layer(m.exp0(c)), c))


@each_family
def test_a_nan_changes_no_other_bit(name, device):
    m = rietrans.manifold(name, *SIZES[name])
    layer, x = with_biases(nn.MLR(m, 2)).to(device), points(m, 3).float().to(device)
    wanted = layer(x)
    x[1] = math.nan
    got = layer(x)
    assert got[1].isnan().all()
    assert torch.equal(got[::2], wanted[::2])


@each_family
@pytest.mark.quick_on("poincare", "spd-bwm")
def test_strides_autocast_and_repeats_give_the_same_bits(name, device):
    m = rietrans.manifold(name, *SIZES[name])
    layer, x = with_biases(nn.MLR(m, 2)).to(device), points(m, 2).float().to(device)
    strided = torch.stack([x, x], -1)[..., 0]
    torch.use_deterministic_algorithms(True)
    try:
        wanted = step(layer, x)
        got = step(torch.autocast(device.type, torch.bfloat16)(layer), strided)
        again = step(layer, strided)
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(map(torch.equal, got, wanted))
    assert all(map(torch.equal, again, wanted))


@each_family
def test_an_empty_batch(name, device):
    m = rietrans.manifold(name, *SIZES[name])
    for channels in (1, 2):
        layer = nn.Linear(m, m, channels, device=device)
        out, _, *gradients = step(layer, torch.empty(0, channels, *m.point_shape, device=device))
        assert out.shape == (0, *m.point_shape)
        assert not any(gradient.any() for gradient in gradients)
