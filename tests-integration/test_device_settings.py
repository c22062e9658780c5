"""What a GPU's settings ask of the code, shown on the CPU."""

from types import SimpleNamespace

import pytest
import torch
from specimens import ONE_OF_EACH

import rietrans
from rietrans import nn
from rietrans.kernels.numerics import widest_dtype
from rietrans.testing._networks import _OperatorCalls

WAITING = ("aten::item", "aten::nonzero", "aten::linalg_eigh", "aten::linalg_svd")


def test_points_stay_valid_when_products_round_to_tf32(geometry, path, monkeypatch):
    def rounded(x):
        if x.dtype != torch.float32:
            return x
        return (x.detach().contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)

    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: rounded(a).matmul(rounded(b)))
    m, x = geometry, geometry.random(20)
    for points in (x, m.project(x), m.mean(x), nn.Linear(m, m)(x), nn.BatchNorm(m)(x)):
        m.check(points.detach())


@pytest.mark.quick_on(*ONE_OF_EACH)
def test_operators_that_wait_for_the_device_stay_out_of_cuda_graphs(geometry, every_layer):
    network, c = every_layer(geometry), torch.randn(3, 1, 4, geometry.dim)
    with rietrans.backend("reference"):
        with _OperatorCalls() as mode:
            network(c).sum().backward()
        waiting = set()
        for operator, args in mode.calls.items():
            with torch.autograd.profiler.profile() as profile:
                operator(*args)
            if any(event.name in WAITING for event in profile.function_events):
                waiting.add(operator)
    assert waiting
    assert all(torch.Tag.cudagraph_unsafe in operator.tags for operator in waiting)


def test_the_hyperbolic_operators_may_be_captured():
    names = [operator.name for operator in rietrans.manifold("poincare", 2).operators]
    tags = [tag for name in names for tag in getattr(torch.ops.rietrans, name).default.tags]
    assert names
    assert torch.Tag.cudagraph_unsafe not in tags


def test_mps_is_refused():
    with pytest.raises(ValueError, match="does not support MPS"):
        widest_dtype(SimpleNamespace(device=torch.device("mps")))
