"""Whole networks on the device, against the float64 reference on the CPU."""

import copy

import pytest
import torch
from specimens import NAMES, NETWORKS, build

import rietrans
from rietrans import nn
from rietrans.testing._suite import points, step, with_biases

CAUSAL = torch.ones(9, 9, dtype=torch.bool).triu(1)
PADDING = torch.arange(9) >= torch.tensor([[9], [4], [1], [0]])  # the last sample is all padding
MASKS = {
    "none": {},
    "padding": {"key_padding_mask": PADDING},
    "causal": {"is_causal": True},
    "pairs": {"attn_mask": CAUSAL.T | torch.eye(9, dtype=torch.bool)},  # the last row sees no key
    "scores": {"attn_mask": torch.linspace(-2, 2, 81).view(9, 9), "key_padding_mask": PADDING},
}


@pytest.fixture
def train_alike(device, admitted, close, request):
    """Asserts the reference's output, input gradient, parameters' gradients and buffers."""

    def check(network, m, x, **masks):
        if device.type == "cpu" and m.spec.name != "euclidean":
            request.getfixturevalue("not_interpreted")

        def run(place, dtype):
            twin = copy.deepcopy(network).to(place, dtype)
            given = {k: v.to(place) if torch.is_tensor(v) else v for k, v in masks.items()}
            out, *grads = step(twin, x.to(place, dtype), **given)
            buffers = [t for t in twin.buffers() if t.is_floating_point()]
            return out, grads[0], torch.cat([t.flatten() for t in grads[1:]]), *buffers

        with rietrans.backend("reference"):
            wanted = run("cpu", torch.float64)
        for got, expected in zip(run(device, torch.float32), wanted, strict=True):
            close(got, expected)
        assert all(admitted)
        assert rietrans.which_backend(m, device) == ("triton" if m.operators else "reference")

    return check


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("name", NAMES)
def test_every_layer(name, network, train_alike):
    m = build(name, 4)
    train_alike(NETWORKS[network](m), m, torch.randn(16, 1, 4, m.dim) / m.dim**0.5)


@pytest.mark.parametrize("masks", MASKS)
@pytest.mark.parametrize("name", sorted({"euclidean", "poincare", "sphere"} & {*NAMES}))
def test_masked_attention(name, masks, train_alike):
    m = build(name, 8)
    x = points(m, 4, 9)
    if "key_padding_mask" in MASKS[masks]:
        x[PADDING] = torch.nan
    train_alike(with_biases(nn.MultiheadAttention(m, 2), 0.1), m, x, **MASKS[masks])
