"""Runs everything that a network does on a geometry, so that all its kernels compile.

It names no kernel, and so also reaches those of plugins. Kernels may be specialised by size, by
the layout of their input and by which gradients are wanted, so all of these vary.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import Module

import rietrans
from rietrans import Manifold, nn
from rietrans.plugins._registry import registry

_SIZES = *range(1, 9), 12
_WIDTHS = 16, 32, 64, 128  # numbers of coordinates, for geometries that have fewer at those sizes


def _of_each_size(name: str, **options: Any) -> list[Manifold]:
    found, reasons = [], []
    for n in _SIZES:
        for sizes in ((n,), (2 * n, n)):
            try:
                found.append(rietrans.manifold(name, *sizes, **options))
                break
            except ValueError as error:
                reasons.append(error)
    with suppress(ValueError):
        found = found or [rietrans.manifold(name, **options)]
    if not found:
        raise ValueError(
            f"it can't be built from up to two sizes ({reasons[0]}); run a step of your own "
            "network to compile its kernels"
        )
    with suppress(ValueError):  # it has no size to change
        for width in _WIDTHS:
            if found[-1].dim < width:
                found.append(found[-1].with_dim(width))
    return [m for m in found if m.dim]


def _variants(name: str) -> list[Manifold]:
    """A geometry at several sizes, with its default options and with each switch turned."""
    found = _of_each_size(name)
    for option in inspect.signature(registry().manifold_class(name).__init__).parameters.values():
        if isinstance(option.default, bool):
            with suppress(ValueError):  # the switch needs other options too
                found += _of_each_size(name, **{option.name: not option.default})
    return found


def _networks(m: Manifold) -> Iterator[tuple[Sequence[Module], tuple[int, ...]]]:
    """Chains of layers, each with the shape of its input in front of a point's axes."""

    def activation() -> Module:
        return nn.Activation(m, torch.nn.ReLU())

    block = nn.Sequential(nn.Conv2d(m, m, 1, 1, 1), nn.BatchNorm(m, 1), activation())
    image = [
        nn.Conv2d(m, m, 1, 1, (3, 1), stride=(2, 1), padding=(1, 0)),
        nn.Residual(m, block),
        activation(),
        nn.BatchNorm(m, 1, mean="centroid"),
        nn.AvgPool2d(m, (2, 1)),
        nn.GlobalAvgPool(m),
        nn.MLR(m, 3, 1),
    ]
    yield image, (2, 1, 3, 2)
    series = [
        nn.Conv1d(m, m, 2, 2, 2, groups=2),
        nn.BatchNorm(m, 2),
        nn.Conv1d(m, m, 2, 1, 1, bias=False),
        nn.Translation(m),
        nn.GlobalAvgPool(m, mean="centroid"),
    ]
    yield series, (2, 2, 2)
    dense = [
        nn.Linear(m, m, 2, max_norm=m.unit),
        nn.BatchNorm(m, affine=False),
        nn.Dropout(m, 0.1),
        nn.Residual(m, nn.Linear(m, m), nn.Linear(m, m, bias=False)),
        nn.Translation(m),
        nn.Log0(m),
        nn.Exp0(m),
        nn.MLR(m, 3),
    ]
    yield dense, (3, 2)


def _run(function: Callable[..., Tensor], *inputs: Tensor, **constants: Tensor) -> Tensor:
    """Without gradients, then with those of the inputs, of the parameters, and of both."""
    weights = list(function.parameters()) if isinstance(function, Module) else []
    inputs = tuple(x.detach() for x in inputs)
    for leaves in ([*inputs], weights, [*inputs, *weights]) if weights else ([*inputs],):
        for x in (*inputs, *weights):
            x.requires_grad_(any(x is leaf for leaf in leaves))
        if (out := function(*inputs, **constants)).requires_grad:
            torch.autograd.grad(out, leaves, torch.randn_like(out), allow_unused=True)
    with torch.no_grad():
        return function(*inputs, **constants)


def _run_methods(m: Manifold, dtype: torch.dtype) -> None:
    x, y = m.random(2, 3, dtype=dtype).unbind()
    _run(m.exp0, _run(m.log0, x))
    for p in (y, y[0]):
        _run(m.dist, p, x)
        v = _run(m.log, p, x)
        _run(m.exp, p, v)
        _run(m.transport, p, x, v)
    _run(m.mean, x)
    _run(m.centroid, x)
    _run(m.add, x, y)
    _run(m.cdist, *m.random(2, 16, dtype=dtype))
    m.topk(x, y, 2)
    _run(m.project, x)


def _run_layers(m: Manifold, dtype: torch.dtype) -> None:
    """Every family of layers, from points and within `nn.Sequential`."""
    edges = torch.tensor([[0, 1, 1], [1, 0, 2]])
    _run(nn.GraphConv(m, m).to(dtype), m.random(3, dtype=dtype), edge_index=edges)
    for mean in ("frechet", "centroid"):
        _run(nn.GraphPool(m, mean), m.random(3, dtype=dtype), batch=edges[0])
    attention = nn.MultiheadAttention(m, 1, head_manifold=m).to(dtype)
    _run(attention, m.random(2, 3, dtype=dtype))
    far = torch.nn.functional.normalize(torch.randn(8, m.dim, dtype=dtype)) * (10 * m.unit)
    _run(nn.Linear(m, m).to(dtype), m.exp0(far))  # which may need a more careful kernel
    for leaning in (nn.Conv1d(m, m, 1, 1, 2), nn.Linear(m, m)):  # and so may large biases
        torch.nn.init.constant_(cast(Tensor, leaning.bias), 2 * m.unit)
        _run(leaning.to(dtype), m.random(2, 1, 2, dtype=dtype))
    norm, domain = nn.DomainBatchNorm(m, 2).to(dtype), torch.tensor([0, 1, 1, 0])
    for training in (True, False):
        _run(norm.train(training), m.random(4, dtype=dtype), domain=domain)
    for layers, batch in _networks(m):
        network, x = nn.Sequential(*layers).to(dtype), m.random(*batch, dtype=dtype)
        for training in (True, False):
            _run(network.train(training), x)
        for layer in layers:
            if isinstance(layer, nn.BatchNorm):
                _run(layer.train(), x)
            x = _run(layer.eval(), x)


def rehearse(name: str, dtype: torch.dtype) -> None:
    variants = _variants(name)
    for m in variants:
        _run_methods(m.to(dtype), dtype)
        _run_layers(m, dtype)
    # Some kernels run only on a batch that is large enough to be split.
    m = variants[0]
    network = nn.Sequential(nn.Conv1d(m, m, 1, 1, 2), nn.BatchNorm(m, 1)).to(dtype)
    _run(network, m.random(64, 1, 65, dtype=dtype))
