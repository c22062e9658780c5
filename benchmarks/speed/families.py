"""The time of the smaller plugins against that of their nearest relatives."""

from functools import partial

import click
import torch

import rietrans
from benchmarks.measures import warm_fastest
from benchmarks.subjects.cases import Case, Setup, Step, plugin_step, training_step
from benchmarks.subjects.networks import block_step
from benchmarks.tables import Ratio
from rietrans import nn


def flat(geometry: str) -> Setup:
    return Setup(Case("flat", geometry, [256, 3], [20], [8]))


def classifier(geometry: str) -> Step:
    """The `flat` case with an `MLR` to ten classes."""
    setup = flat(geometry)
    layer = nn.MLR(setup.layer.source, 10, 3)
    torch.nn.init.normal_(layer.bias, std=0.2)
    return training_step(layer, setup.x, list(layer.parameters()))


def block(geometry: str) -> Step:
    size, channels = (3, 5) if geometry == "rotation" else (16, 1)
    return block_step(rietrans.manifold(geometry, size), 16, channels)


def on_rows(geometry: str, size: int, norm: bool) -> Step:
    m = rietrans.manifold(geometry, size)
    x, y = (m.random(8192).requires_grad_() for _ in range(2))
    if norm:
        layer = nn.BatchNorm(m, mean="centroid")
        return training_step(layer, x, [x, *layer.parameters()])
    return training_step(lambda x: m.add(x, y), x, [x, y])


ROWS = [
    *(
        (f"{case}, dimension {size}", geometry, "poincare", partial(on_rows, size=size, norm=norm))
        for norm, case in enumerate(["⊕", "Centroid norm"])
        for geometry, size in (("sphere", 16), ("rotation", 3))
    ),
    ("`family`", "sphere", "poincare", block),
    ("`family`", "rotation", "poincare", block),
    ("`plugin`, size 3", "rotation", "sphere", lambda g: plugin_step(rietrans.manifold(g, 3))),
    ("`flat`, `Linear`", "corr-ecm", "spd-lcm", lambda g: flat(g).ours()),
    ("`flat`, `MLR`", "corr-olm", "spd-lem", classifier),
    ("`flat`, `Linear`", "corr-olm", "spd-lem", lambda g: flat(g).ours()),
]


@click.command()
def main():
    """The sphere, rotations and correlations, in the time of a relative."""
    for case, geometry, relative, make in ROWS:
        ours, theirs = warm_fastest({n: make(n) for n in (geometry, relative)}, 4).values()
        yield {
            "Case": case,
            "Geometry": f"`{geometry}`",
            "ms": ours,
            "Relative": f"`{relative}`",
            "In its time": Ratio(ours / theirs),
        }
