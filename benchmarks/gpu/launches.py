"""How many GPU launches a training step of `Linear` takes. It needs Triton, but no GPU.

The step is float32, from points to points (so with `exp0`) and back to the gradients of the input
and the parameters. It runs twice on the meta device, and the second run counts.
A launch is a Triton kernel, a copy from the host, or an ATen operation other than a view or an
allocation. Such an operation counts once, though cuBLAS or a reduction may launch more.
"""

import importlib.util

import click
import torch

import rietrans
from benchmarks.subjects import models
from benchmarks.subjects.cases import training_step
from benchmarks.subjects.meta_gpu import Event, record
from benchmarks.subjects.networks import GEOMETRIES

CHANNELS = None, 3
NAMES = [name for name in rietrans.manifolds() if name not in ("corr-olm", "rotation")]  # they wait


def launches(name: str, channels: int | None) -> list[Event]:
    m = rietrans.manifold(name, *((8, 2) if name.startswith("grassmann") else (8,)))
    layer = rietrans.nn.Linear(m, m, channels).to("meta")
    shape = 64, *([channels] if channels else []), *m.point_shape
    x = torch.empty(shape, device="meta", requires_grad=True)
    return record(training_step(layer, x, list(layer.parameters())))


def resnet_launches(name: str) -> list[Event]:
    model, x = models.resnet(name).to("meta"), torch.empty(32, 3, 32, 32, device="meta")
    return record(training_step(model, models.as_points(x), list(model.parameters())))


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--list", "listed", is_flag=True, help="Print each launch, and where it comes from.")
def main(names: tuple[str, ...], listed: bool):
    """Count for the named geometries, or for all."""
    if not importlib.util.find_spec("triton"):
        raise click.ClickException("this needs Triton; install it, or run `nox -s launches`")
    for name in names or NAMES:
        one, three = (launches(name, channels) for channels in CHANNELS)
        if listed:
            yield from ({"Geometry": name, **event._asdict()} for event in one)
            continue
        yield {
            "Geometry": name,
            "Launches": len(one),
            "Of them Triton": sum(event.kind == "triton" for event in one),
            "With 3 input channels": len(three),
            "`resnet`": len(resnet_launches(name)) if name in GEOMETRIES else None,
        }
