"""The time of whole networks against their twins from `torch.nn`."""

from pathlib import Path

import click
import matplotlib.pyplot as plt
import torch

from benchmarks.measures import warm_fastest
from benchmarks.subjects.networks import CASES, GEOMETRIES
from benchmarks.tables import Ratio

CHARTED = {"resnet": "ResNet-8", "centroid": "ResNet-8,\nfast means", "head": "Perceptron"}
SIDES = {"twin": ("torch.nn", "0.6"), "poincare": ("RieTrans", "C0"), "hypll": ("hypll", "C1")}


def draw(times):
    _, axes = plt.subplots(figsize=(7, 2.6), layout="constrained")
    for k, (side, (label, colour)) in enumerate(SIDES.items()):
        ratios = [times[name][side] / times[name]["twin"] for name in CHARTED]
        places = [row + 0.28 * (k - 1) for row in range(len(CHARTED))]
        bars = axes.barh(places, ratios, 0.26, color=colour, label=label)
        axes.bar_label(bars, [f"{round(r, 0 if r > 10 else 1):g}×" for r in ratios], padding=3)
    axes.set_yticks(range(len(CHARTED)), CHARTED.values())
    axes.set(xticks=[], title="Time of a training step in the Poincaré ball, on one CPU core")
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    plt.savefig(Path(__file__).parents[2] / "docs" / "cost.png", dpi=110)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--seconds", default=30.0, show_default=True, help="To spend on each row.")
def main(names, seconds):
    """Networks, in their twin's time. With hypll installed, it redraws docs/cost.png."""
    measured = {}
    for name in names or CASES:
        torch.manual_seed(0)
        steps = CASES[name]()
        with torch.inference_mode(name == "one-sample"):
            measured[name] = times = warm_fastest(steps, seconds)
        columns = "channels_last", *GEOMETRIES, "hypll"
        ratios = {c: Ratio(times[c] / times["twin"]) if c in times else None for c in columns}
        yield {"Case": name, "Twin, ms": times["twin"], **ratios}
    if all("hypll" in measured.get(name, ()) for name in CHARTED):
        draw(measured)
