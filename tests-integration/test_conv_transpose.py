"""Transposed convolutions against torch's, and against responses added one by one."""

import itertools

import pytest
import torch

import rietrans
from rietrans import nn

OPTIONS = [
    {"kernel_size": 3},
    {"kernel_size": 4, "stride": 2, "padding": 1},
    {"kernel_size": 3, "stride": 2, "padding": 1, "output_padding": 1, "groups": 2},
    {"kernel_size": 2, "stride": 3, "output_padding": 2},
    {"kernel_size": 3, "dilation": 3, "padding": 4, "output_padding": 2},
]


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("bias", [True, False])
def test_on_euclidean_space_it_is_torchs(axes, options, bias, with_gradients, close):
    source, target, groups = rietrans.Euclidean(3), rietrans.Euclidean(2), options.get("groups", 1)
    ours = getattr(nn, f"ConvTranspose{axes}d")(source, target, 4, 2, **options, bias=bias)
    theirs = getattr(torch.nn, f"ConvTranspose{axes}d")(12, 4, **options, bias=False)
    weight = ours.weight.data.movedim(-1, 2).flatten(1, 2).unflatten(0, (groups, -1))
    theirs.weight.data = weight.transpose(1, 2).flatten(0, 1)

    def on_points(x):
        return theirs(x.movedim(-1, 2).flatten(1, 2)).unflatten(1, (2, 2)).movedim(2, -1)

    x = torch.randn(2, 4, *(3, 4, 2)[:axes], 3)
    for got, wanted in zip(with_gradients(ours, x), with_gradients(on_points, x), strict=True):
        close(got, wanted)
    close(ours(x[0]), ours(x)[0])
    assert ours(x[:0]).shape == ours(x)[:0].shape


def test_each_tap_adds_its_responses(geometry, with_gradients, close):
    m = geometry
    layer = nn.ConvTranspose2d(
        m, m, 2, 2, (2, 3), (1, 2), (0, 1), (0, 1), 2, dilation=(2, 1), max_norm=None
    ).double()
    torch.nn.init.normal_(layer.bias, std=0.2)

    def one_by_one(c):
        x, out = m.exp0(c), c.new_zeros(2, 2, 4, 6, m.dim)
        for g, i, j, s, t in itertools.product(*map(range, (2, 2, 2, 2, 3))):
            weight, bias = (p.chunk(2)[g][:, :, s, t] for p in (layer.weight, layer.bias))
            out[:, g, i + 2 * s, 2 * j + t] += m.response(x[:, g : g + 1, i, j], weight, bias)
        return m.exp0(out[:, :, :, 1:5])

    c = 0.4 * torch.randn(2, 2, 2, 2, m.dim, dtype=torch.float64) / m.dim**0.5
    wanted = with_gradients(one_by_one, c)
    for model in (nn.Sequential, torch.nn.Sequential):
        for a, b in zip(with_gradients(model(nn.Exp0(m, None), layer), c), wanted, strict=True):
            close(a, b)


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (4, 2), (3, 1)])
def test_a_new_layer_keeps_the_distance_from_the_origin(size, stride):
    m = rietrans.manifold("poincare", 8)
    x = m.random(8, 2, 12, 12)
    y = nn.ConvTranspose2d(m, m, 2, 2, size, stride)(x)[:, :, 2:-2, 2:-2]
    assert 0.9 < m.log0(y).norm(dim=-1).mean() / m.log0(x).norm(dim=-1).mean() < 1.1


def test_output_size_and_mistakes():
    m, x = rietrans.Euclidean(2), torch.randn(1, 1, 4, 2)
    layer = nn.ConvTranspose1d(m, m, 1, 1, 3, 2, 1)
    assert [layer(x, [n]).shape[2] for n in (7, 8)] == [7, 8]
    with pytest.raises(ValueError, match=r"output_size must be the spatial size \[7\]"):
        layer(x, [9])
    with pytest.raises(ValueError, match=r"shape \[batch, 1, length, 2\]"):
        layer(torch.randn(1, 3, 4, 2))
    with pytest.raises(ValueError, match="leaves no output"):
        nn.ConvTranspose1d(m, m, 1, 1, 3, padding=3)(x)
    with pytest.raises(ValueError, match="less than the stride"):
        nn.ConvTranspose1d(m, m, 1, 1, 3, 2, 1, 2)
    with pytest.raises(ValueError, match="padding is in numbers"):
        nn.ConvTranspose1d(m, m, 1, 1, 3, padding="same")
