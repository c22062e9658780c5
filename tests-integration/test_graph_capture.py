"""A training step neither copies from the host nor waits, either of which breaks a CUDA graph."""

from pathlib import Path

import pytest
import torch

from benchmarks.subjects.meta_gpu import record
from rietrans import nn

LAYERS = {
    "Linear": lambda m: (nn.Linear(m, m), [5]),
    "MLR": lambda m: (nn.MLR(m, 3, 2), [5, 2]),
    "Conv2d": lambda m: (nn.Conv2d(m, m, 2, 2, 3, stride=2, padding=1), [5, 2, 4, 4]),
}


def training_step(function, *shape, parameters=()):
    x = torch.empty(shape, device="meta", requires_grad=True)
    return lambda: torch.autograd.grad(function(x).sum(), [x, *parameters])


def obstacles(events):
    return sorted({event for event in events if event.kind in ("copy", "wait")})


@pytest.fixture
def step_of():
    pytest.importorskip("triton", reason="`nox -s gpu-emulated` runs this with Triton")

    def events(layer, batch, m):
        if m.spec.name == "corr-olm" and not isinstance(layer, nn.MLR):
            pytest.skip("its exp0 is a search, as documented")
        parameters = list(layer.to("meta").parameters())
        return record(training_step(layer, *batch, *m.point_shape, parameters=parameters))

    return events


@pytest.mark.parametrize("name", LAYERS)
def test_a_step_can_be_captured(name, geometry, step_of):
    events = step_of(*LAYERS[name](geometry), geometry)
    assert not obstacles(events), "\n".join(map(" ".join, obstacles(events)))
    # A step that fell back on the reference would prove nothing about the kernels' launchers.
    assert any(event.kind == "triton" for event in events) or not geometry.operators


def test_the_layers_that_search_for_no_mean_can_be_captured(geometry, step_of, request):
    m, name = geometry, request.node.callspec.params["geometry"]
    layers = torch.nn.Sequential(  # which forms the points between them
        nn.AvgPool1d(m, 2, mean="centroid"),
        nn.GlobalAvgPool(m, mean="centroid"),
        nn.BatchNorm(m, 2, mean="centroid"),
        nn.BatchNorm(m, 2).eval(),
        nn.Residual(m, nn.Linear(m, m, bias=False, max_norm=1.0)),
        nn.Activation(m, torch.nn.ReLU()),
        nn.Dropout(m, 0.1),
        nn.Translation(m),
    )
    found = obstacles(step_of(layers, [5, 2, 4], m))
    if name.startswith(("grassmann", "rotation")):  # logarithms and centroids wait, as documented
        found = [event for event in found if event.kind != "wait"]
    assert not found, "\n".join(map(" ".join, found))


class CopiesInBackward(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, grad: grad * grad.new_tensor([1, 2]))


OFFENCES = {
    "tensor": ("copy", lambda x: x * torch.tensor(2.0, device=x.device)),
    "as_tensor": ("copy", lambda x: x * torch.as_tensor([1, 2], device=x.device)),
    "new_tensor": ("copy", lambda x: x * x.new_tensor([1, 2])),
    "to": ("copy", lambda x: x * torch.ones(2).to(x)),
    "list index": ("copy", lambda x: x[:, [1, 0]]),
    "host index": ("copy", lambda x: x[torch.arange(2)]),
    "backward": ("copy", CopiesInBackward.apply),
    "eigh": ("wait", lambda x: torch.linalg.eigh(x)[0]),
    "cholesky": ("wait", torch.linalg.cholesky),
}


@pytest.mark.parametrize("name", OFFENCES)
def test_an_obstacle_is_noticed(name):
    kind, function = OFFENCES[name]
    found = obstacles(record(training_step(function, 2, 2), kernels=False))
    assert {event.kind for event in found} == {kind}
    assert any(Path(__file__).name in event.place for event in found)


@pytest.mark.parametrize(
    "function", [lambda x: x * x.sum().item(), lambda x: x[x > 0], lambda x: x.cpu()]
)
def test_reading_a_value_is_noticed(function):
    with pytest.raises((RuntimeError, NotImplementedError), match=r"(?i)meta"):
        record(training_step(function, 2, 2), kernels=False)


def test_only_launches_are_recorded():
    x, two = torch.empty(2, 3, device="meta"), torch.tensor(2.0)
    events = record(lambda: torch.empty_like(x).copy_(x.detach() * two).mT[1:], kernels=False)
    assert [(event.kind, event.name) for event in events] == [("torch", "mul"), ("torch", "copy_")]
