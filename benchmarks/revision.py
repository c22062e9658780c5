"""Each case's time against that of another git revision, interleaved in one run."""

import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from benchmarks.measures import fastest
from benchmarks.tables import Ratio

ROOT = Path(__file__).parents[1]
_makers: dict = {}
_current: dict = {}


def load(root: Path) -> list[str]:
    """In a worker: import the packages under `root`, and name the cases."""
    sys.path[:0] = map(str, root.glob("packages/*/src"))
    import torch

    import rietrans
    from benchmarks.subjects import models
    from benchmarks.subjects.cases import Setup, all_cases, training_step

    def one_sample(case):
        setup = Setup(case, batches=0)
        return torch.inference_mode()(partial(setup.layer, setup.x))

    def network(name):
        torch.manual_seed(0)
        model, x = models.small_network(name)
        return training_step(model, x, list(model.parameters()))

    torch.set_num_threads(1)
    for case in all_cases():
        _makers[f"{case.name}, {case.geometry}"] = lambda case=case: Setup(case).ours()
        if case.name in ("radar", "flat", "subspace", "dense"):
            _makers[f"one sample of {case.name}, {case.geometry}"] = partial(one_sample, case)
    for name in rietrans.manifolds():
        _makers[f"network, {name}"] = partial(network, name)
    return list(_makers)


def time(name: str) -> float:
    """In a worker: the least of a few times."""
    if name not in _current:
        _current.clear()
        _current[name] = _makers[name]()
    return fastest({name: _current[name]}, 0.2)[name]


@click.command()
@click.argument("revision")
@click.argument("names", nargs=-1)
@click.option("--rounds", default=5, show_default=True)
def main(revision: str, names: tuple[str, ...], rounds: int):
    """Each case against a git revision, or those whose rows hold one of the names."""
    worker = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as folder, worker() as then, worker() as now:
        archive = subprocess.check_output(["git", "archive", revision, "packages"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        then.submit(load, Path(folder)).result()
        for case in now.submit(load, ROOT).result():
            if not names or any(name in case for name in names):
                pairs = [
                    [w.submit(time, case).result() for w in (then, now)] for _ in range(rounds)
                ]
                old, new = map(min, zip(*pairs, strict=True))
                yield {"Case": case, "Then, ms": old, "Now, ms": new, "Ratio": Ratio(new / old)}
