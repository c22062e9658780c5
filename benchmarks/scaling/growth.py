"""How the time and the peak memory of a training step grow at ten times the size, on Linux."""

import time

import click
import torch

import rietrans
from benchmarks.measures import peak_bytes
from benchmarks.subjects.cases import training_step
from benchmarks.tables import Ratio
from rietrans import nn


def seconds(step) -> float:
    start = time.process_time()
    step()
    return time.process_time() - start


def _step(layer, x, *rest):
    return training_step(lambda x: layer(x, *rest), x.requires_grad_(), [*layer.parameters()])


def _edges(nodes):
    return torch.randint(nodes, (2, 8 * nodes))


def _domains(m, n):
    return _step(nn.DomainBatchNorm(m, 4), m.random(n), torch.arange(n) % 4)


def _distances(m, n):
    y = m.random(8).requires_grad_()
    return training_step(lambda x: m.cdist(x, y), m.random(n).requires_grad_(), [y])


STEPS = {
    "cdist": _distances,
    "LayerNorm": lambda m, n: _step(nn.LayerNorm(m), m.random(4 * n)),
    "encoder, by batch": lambda m, n: _step(
        nn.TransformerEncoderLayer(m, 2, m.dim, 0.0), m.random(n // 16, 16)
    ),
    "attention, by length": lambda m, n: _step(nn.MultiheadAttention(m, 2), m.random(1, n // 4)),
    "ConvTranspose1d": lambda m, n: _step(nn.ConvTranspose1d(m, m, 1, 1, 4, 2), m.random(1, 1, n)),
    "GraphAttention": lambda m, n: _step(nn.GraphAttention(m, m, 2), m.random(n), _edges(n)),
    "GraphPool": lambda m, n: _step(nn.GraphPool(m), m.random(4 * n), torch.randperm(4 * n) // 16),
    "DomainBatchNorm": _domains,
}


@click.command()
@click.argument("names", nargs=-1)
@click.option("--points", default=4096, type=click.IntRange(1024), help="The smaller size.")
def main(names: tuple[str, ...], points: int):
    """Layers on the named geometries or on all, at dimension 8 or so."""
    peak_bytes(lambda: None)  # so that all steps have the same allocator
    for name in names or rietrans.manifolds():
        m = rietrans.manifold(name, *((4, 2) if "grassmann" in name else (3,))).with_dim(8)
        for layer, make in STEPS.items():
            steps = [make(m, n) for n in (points, 10 * points)]
            times = [min(seconds(step) for _ in range(2)) for step in steps]
            small, large = map(peak_bytes, steps)
            growth = {"Time": Ratio(times[1] / times[0]), "Memory": Ratio(large / small)}
            yield {"Geometry": name, "Layer": layer, **growth}
