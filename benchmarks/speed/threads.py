"""Whether a network gains from a second thread as its twin does."""

import click
import torch

from benchmarks.measures import on_threads, warm_fastest
from benchmarks.subjects.networks import CASES
from benchmarks.tables import Ratio


@click.command()
@click.option("--seconds", default=15.0, show_default=True, help="To spend on each row.")
def main(seconds):
    """Networks on the Poincaré ball in their twin's time, on one thread and on two."""
    for name in ("resnet", "transformer", "head"):
        torch.manual_seed(0)
        steps = CASES[name]()
        sides = {(s, n): on_threads(n, steps[s]) for n in (1, 2) for s in ("twin", "poincare")}
        times = warm_fastest(sides, seconds)
        one, two = (Ratio(times["poincare", n] / times["twin", n]) for n in (1, 2))
        yield {"Case": name, "One thread": one, "Two threads": two}
