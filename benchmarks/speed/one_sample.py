"""What a layer costs on a single sample."""

import functools

import click
import torch

from benchmarks.measures import warm_fastest
from benchmarks.subjects.cases import Setup, all_cases


@click.command()
def main():
    """Layers on one sample, without a gradient, against the textbook."""
    for case in all_cases():
        if case.name in ("radar", "flat", "subspace", "dense"):
            s = Setup(case, batches=0)
            sides = {"Ours, ms": s.layer, "Textbook, ms": s.textbook}
            with torch.inference_mode():
                times = warm_fastest({k: functools.partial(f, s.x) for k, f in sides.items()}, 1)
            yield {"One sample, no gradient": case.name, "Geometry": case.geometry, **times}
