"""How the cost grows with the batch, the threads and the matrix size. It redraws the docs' plot."""

from dataclasses import replace
from pathlib import Path

import click
import matplotlib.pyplot as plt
import torch

from benchmarks.measures import fastest, on_threads
from benchmarks.subjects.cases import Setup, all_cases
from benchmarks.tables import Ratio

CASES = {case.name: case for case in reversed(all_cases())}  # the first geometry of each
SIZES = [2, 4, 6, 8, 12, 16, 20, 28, 40, 64, 96]


def by_batch():
    for name, case in CASES.items():
        once, tenfold = fastest({n: Setup(case, batches=n).ours() for n in (1, 10)}, 1).values()
        yield {"Case": name, "Time at ten times the batch": Ratio(tenfold / once)}


def by_threads():
    step = Setup(CASES["skeleton"]).ours()
    steps = {count: on_threads(count, step) for count in (2, 1)}
    two, one = fastest(steps, 6).values()
    same = all(map(torch.equal, steps[2](), steps[1]()))
    yield {"`skeleton`, faster on two threads": Ratio(one / two), "The same bits": same}


def by_size():
    _, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
    for geometry, colour in (("spd-aim", "C0"), ("spd-lem", "C1")):
        times = []
        for n in SIZES:
            setup = Setup(replace(CASES["radar"], geometry=geometry, source=[n], input=[30, 1]))
            times.append(fastest({"ours": setup.ours(), "textbook": setup.baseline()}, 0.3))
        for key, style, label in (("ours", "o-", "RieTrans"), ("textbook", "x--", "textbook")):
            axes.loglog(
                SIZES, [t[key] for t in times], style, color=colour, label=f"{geometry}, {label}"
            )
    axes.set(xlabel="n, the size of the input matrices", ylabel="forward and backward, ms")
    axes.set_xticks(SIZES, map(str, SIZES))
    axes.set_xticks([], minor=True)
    axes.set_title("30 inputs of n × n → 8 × 8, one thread")
    axes.legend()
    plt.savefig(Path(__file__).parents[2] / "docs" / "cost-by-size.png", dpi=110)


@click.command()
def main():
    """Layers by batch and by threads; and docs/cost-by-size.png."""
    yield from by_batch()
    yield from by_threads()
    by_size()
