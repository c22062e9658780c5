"""The time of layers and networks on a GPU, eager and replayed from a CUDA graph."""

import math
import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor

import click
import torch

from benchmarks.measures import fastest
from benchmarks.subjects import networks
from benchmarks.subjects.cases import Setup, all_cases
from benchmarks.tables import Ratio

NETWORKS = "resnet", "centroid", "block-128", "head", "transformer", "cdist"
_LARGER = 16
_TOO_SLOW = 100  # milliseconds; a slower side is left out at the larger batch
warnings.filterwarnings("error", "rietrans: the GPU kernel")  # or we would time the reference


def waits(step):
    """How often a step waits for the device."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def replayed(step):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    return graph.replay


def milliseconds(steps, seconds):
    def finished(step):
        return lambda: (step(), torch.accelerator.is_available() and torch.cuda.synchronize())

    return fastest({name: finished(step) for name, step in steps.items()}, seconds)


def added_mebibytes(step):
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    step()
    return (torch.cuda.max_memory_allocated() - before) / 2**20


def runs(step):
    """The textbook's library calls fail on too many matrices."""
    try:
        step()
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "cusolver" not in str(error):
            raise
        return False
    return True


def layer_rows(case, device, seconds):
    slow = set()
    for batches in (1, _LARGER) if device == "cuda" else (0.001,):
        setup = Setup(case, device=device, batches=batches)
        (ours := setup.ours())()
        others = {"reference": setup.ours("reference"), "baseline": setup.baseline()}
        steps = {"eager": ours} | {n: s for n, s in others.items() if n not in slow and runs(s)}
        memory = added_mebibytes(ours) if device == "cuda" else None
        if device == "cuda" and not waits(ours):
            steps["graph"] = replayed(ours)
        times = milliseconds(steps, seconds)
        slow = {name for name in others if times.get(name, math.inf) > _TOO_SLOW}
        cells = {f"{key.title()}, ms": times.get(key) for key in ("eager", "graph", *others)}
        yield {
            "Case": case.name,
            "Geometry": case.geometry,
            "Batch": f"{batches}×",
            **cells,
            "MiB": memory,
        }
        if case.name == "wide":  # the library takes its matrices one by one
            return


def network_steps(name):
    torch.manual_seed(0)
    with torch.device("cuda"):
        return networks.CASES[name]()


def network_rows(name, seconds):
    steps = network_steps(name)
    for step in steps.values():
        step()
    counts = {geometry: waits(step) for geometry, step in steps.items()}
    eager = milliseconds(steps, 4 * seconds)
    graph = milliseconds({g: replayed(step) for g, step in steps.items() if not counts[g]}, seconds)
    for geometry, step in steps.items():
        captured = graph.get(geometry)
        yield {
            "Case": name,
            "Geometry": geometry,
            "Eager, ms": eager[geometry],
            "In the twin's time": Ratio(eager[geometry] / eager["twin"]),
            "Graph, ms": captured,
            "In the twin's graph's": captured and Ratio(captured / graph["twin"]),
            "Waits": counts[geometry],
            "MiB": added_mebibytes(step),
        }


def compile_kernels(job):
    """One step, which leaves its kernels in Triton's cache."""
    if isinstance(job, tuple):
        network_steps(job[0])[job[1]]()
    else:
        Setup(job, device="cuda").ours()()


@click.command()
@click.argument("names", nargs=-1)
@click.option("--seconds", default=0.3, show_default=True, help="To spend on each row.")
@click.option("--rehearse", is_flag=True, help="A few small cases on the CPU.")
def main(names, seconds, rehearse):
    """Time the named cases, or all of them."""
    cases = [case for case in all_cases() if case.name in names or not names]
    chosen = [name for name in NETWORKS if name in names or not names]
    if rehearse:
        cases, chosen = [case for case in cases if case.name in ("dense", "radar")], []
    else:
        jobs = [*((name, g) for name in chosen for g in networks.GEOMETRIES), *cases]
        cores, spawn = len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(min(cores, len(jobs)), spawn) as pool:
            list(pool.map(compile_kernels, jobs))
    for name in chosen:
        yield from network_rows(name, seconds)
    for case in cases:
        yield from layer_rows(case, "cpu" if rehearse else "cuda", seconds)
