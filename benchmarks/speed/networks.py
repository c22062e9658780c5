"""The time of whole networks against their twins from `torch.nn`."""

import click
import torch

from benchmarks.measures import warm_fastest
from benchmarks.subjects.networks import CASES, GEOMETRIES
from benchmarks.tables import Ratio


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--seconds", default=30.0, show_default=True, help="To spend on each row.")
def main(names, seconds):
    """Networks, in their twin's time. hypll takes part if it is installed."""
    for name in names or CASES:
        torch.manual_seed(0)
        steps = CASES[name]()
        with torch.inference_mode(name == "one-sample"):
            times = warm_fastest(steps, seconds)
        columns = "channels_last", *GEOMETRIES, "hypll"
        ratios = {c: Ratio(times[c] / times["twin"]) if c in times else None for c in columns}
        yield {"Case": name, "Twin, ms": times["twin"], **ratios}
