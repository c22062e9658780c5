"""What `torch.compile` costs and gains on the ResNet, from an empty compile cache."""

import os
import tempfile
import time

import click
import torch

from benchmarks.measures import fastest
from benchmarks.subjects import models
from benchmarks.subjects.cases import training_step
from benchmarks.tables import Ratio


@click.command()
@click.argument("names", nargs=-1)
@click.option("--seconds", default=10.0, show_default=True, help="To spend on each row's steps.")
def main(names: tuple[str, ...], seconds: float):
    """Compile the twin, and the ResNet on the named geometries or on the Poincaré ball."""
    images = torch.randn(32, 3, 32, 32)
    cases = {"twin": (models.resnet_twin(), images)}
    for name in names or ["poincare"]:
        cases[name] = models.with_drawn_biases(models.resnet(name)), models.as_points(images)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        # Neither side is to pay for the compiler's own start.
        torch.compile(torch.sin)(torch.ones(9, requires_grad=True)).sum().backward()
        for name, (model, x) in cases.items():
            ways = {"eager": model, "compiled": torch.compile(model, fullgraph=True)}
            steps = {key: training_step(f, x, list(model.parameters())) for key, f in ways.items()}
            steps["eager"]()
            start = time.perf_counter()
            steps["compiled"]()
            compiling = time.perf_counter() - start
            eager, compiled = fastest(steps, seconds).values()
            yield {"Network": name, "Compiling, s": compiling, "Step": Ratio(compiled / eager)}
