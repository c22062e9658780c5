"""The peak memory of a training step, on Linux."""

import click

from benchmarks.measures import peak_bytes
from benchmarks.subjects.cases import Setup, all_cases
from benchmarks.subjects.networks import CASES, GEOMETRIES
from benchmarks.tables import Ratio


def warm_peak(step):
    step()
    return peak_bytes(step) / 2**20


@click.command()
def main():
    """Networks in their twin's memory, and the largest layer at four times its batch."""
    for name in ("resnet", "block-128", "block-256", "cdist"):
        steps = CASES[name]()
        twin = warm_peak(steps["twin"])
        ratios = {geometry: Ratio(warm_peak(steps[geometry]) / twin) for geometry in GEOMETRIES}
        yield {"Case": name, "Twin, MiB": twin, **ratios}
    for case in all_cases():
        if case.name == "skeleton":
            once, fourfold = (warm_peak(Setup(case, batches=n).ours()) for n in (1, 4))
            yield {"skeleton on": case.geometry, "MiB": once, "At four times the batch": fourfold}
