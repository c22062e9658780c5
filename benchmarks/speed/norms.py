"""The time of `BatchNorm` on matrices."""

import click
import spd_learn.modules

from benchmarks.measures import warm_fastest
from benchmarks.subjects.cases import Case, Setup, cycling
from benchmarks.tables import Ratio
from rietrans import nn

SIZES = {"spd-aim": ([20], [8]), "spd-bwm": ([20], [8]), "grassmann-onb": ([20, 4], [16, 4])}


@click.command()
@click.option("--seconds", default=5.0, show_default=True, help="To spend on each row.")
def main(seconds):
    """A norm on 64 points, against Linear on the same and against spd_learn's norm."""
    for name, sizes in SIZES.items():
        setup = Setup(Case("norm", name, [4 * 64], *sizes))
        batches = [x.clone().requires_grad_() for x in setup.x.split(64)]
        layers = {"norm": nn.BatchNorm(setup.layer.source), "linear": setup.layer}
        if name == "spd-aim":
            layers["peer"] = spd_learn.modules.SPDBatchNormMeanVar(20)
        times = warm_fastest({key: cycling(f, batches) for key, f in layers.items()}, seconds)
        yield {
            "Geometry": name,
            "Norm, ms": times["norm"],
            "In `Linear`'s time": Ratio(times["norm"] / times["linear"]),
            "spd_learn, ms": times.get("peer"),
        }
