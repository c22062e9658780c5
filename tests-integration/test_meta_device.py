"""Every layer on the meta device, where a tensor that was made on the CPU by mistake raises."""

import pytest
import torch
from specimens import ONE_OF_EACH

from rietrans import nn


def expect_meta_gradients(model, x):
    out = model.to("meta")(x.requires_grad_())
    grads = torch.autograd.grad(out.sum(), [x, *model.parameters()])
    assert all(t.is_meta for t in (out, *grads))


@pytest.mark.quick_on(*ONE_OF_EACH)
def test_every_layer(geometry, every_layer):
    expect_meta_gradients(every_layer(geometry), torch.empty(3, 1, 4, geometry.dim, device="meta"))


@pytest.mark.quick_on(*ONE_OF_EACH)
def test_padding_and_handing_over(geometry):
    m = geometry.to("meta")
    conv = nn.Conv1d(m, m, 1, 2, 2, padding=1)
    layers = conv, nn.Activation(m, torch.nn.Tanh()), nn.Linear(m, m), nn.MLR(m, 3)
    for container in (nn.Sequential, torch.nn.Sequential):
        expect_meta_gradients(container(*layers), m.random(3, 1, 2, device="meta").detach())


@pytest.mark.quick_on("hyperboloid", "spd-lem")
def test_the_least_size(geometry, every_layer):
    """torch 2.11 infers another shape for the norm of one entry than it computes."""
    m = geometry.with_dim(1)
    c = torch.empty(3, 1, 4, m.dim, device="meta")
    expect_meta_gradients(every_layer(m), c)
    x = m.to("meta").exp0(c)
    assert (m.dist(x, x).shape, m.cdist(x, x).shape) == ((3, 1, 4), (3, 1, 4, 4))
    assert [t.shape for t in m.topk(x, x[0, 0], 2)] == [(3, 1, 4, 2)] * 2
