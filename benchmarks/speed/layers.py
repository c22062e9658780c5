"""The time of a training step through each benchmark layer."""

import click
import torch

from benchmarks.measures import fastest
from benchmarks.subjects.cases import Setup, all_cases
from benchmarks.tables import Ratio


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(sorted({case.name for case in all_cases()})))
@click.option("--dtype", type=click.Choice(["float32", "float64"]), default="float32")
@click.option("--threads", default=1, show_default=True)
@click.option("--seconds", default=3.0, show_default=True, help="To spend on each row.")
def main(names, dtype, threads, seconds):
    """Layers against the reference, and against the textbook or torch.nn."""
    torch.set_num_threads(threads)
    for case in all_cases():
        if names and case.name not in names:
            continue
        setup = Setup(case, getattr(torch, dtype))
        steps = {"ours": setup.ours(), "plain": setup.ours("reference"), "other": setup.baseline()}
        steps["ours"]()  # compile
        ours, reference, baseline = fastest(steps, seconds).values()
        if case.against == "textbook":
            verdict = f"{baseline / ours:.1f}× faster"
        else:
            verdict = f"{ours / baseline:.2f}× the time of `torch.nn`"
        yield {
            "Case": case.name,
            "Geometry": case.geometry,
            "Kernels, ms": ours,
            "Reference, ms": reference,
            "Baseline, ms": baseline,
            "Against the reference": Ratio(reference / ours),
            "Against the baseline": verdict,
        }
