"""How reading grows with a file's size.

Each format is read at a usual size and at ten times that, in a process of its own, and the least
of three counts. Memory is read as Linux reports it.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import mne
import numpy as np
import openpyxl  # noqa: F401, so that no process is timed importing it
import pandas as pd
import pyarrow.parquet  # noqa: F401
import scipy.io
import scipy.sparse

from benchmarks.measures import resident_bytes
from benchmarks.tables import Ratio
from rietrans_lab._cli.tasks import read_source
from rietrans_lab._formats.source import Source

RANDOM = np.random.default_rng(0)


def table(scale):
    x = RANDOM.normal(size=(5000 * scale, 20)).round(5)
    return pd.DataFrame(x).add_prefix("f").assign(y=np.arange(len(x)) % 3)


def edges(scale):
    ends = RANDOM.integers(1, 10_000 * scale, (50_000 * scale, 2))
    return pd.DataFrame(ends, columns=["a", "b"]).assign(weight=0.5)


def signals(scale):
    return RANDOM.normal(size=(300 * scale, 16, 250)).round(5), np.arange(300 * scale) % 3


def write_konect(path, scale):
    lines = edges(scale).to_csv(sep=" ", header=False, index=False)
    path.write_text("% sym positive\n" + lines)


def write_mtx(path, scale):
    a, b, weight = edges(scale).to_numpy().T
    size = 10_000 * scale
    scipy.io.mmwrite(
        path, scipy.sparse.coo_array((weight, (a.astype(int), b.astype(int))), (size, size))
    )


def write_mat(path, scale):
    x, y = signals(scale)
    scipy.io.savemat(path, {"data": {"x": np.moveaxis(x, 0, -1), "y": y}}, do_compression=True)


def write_ts(path, scale):
    with path.open("w") as file:
        file.write("@classLabel true 0 1 2\n@data\n")
        for trial, label in zip(*signals(scale), strict=True):
            print(*(",".join(map(str, row)) for row in trial.tolist()), label, sep=":", file=file)


def write_fif(path, scale):
    x, y = signals(scale)
    events = np.c_[np.arange(len(y)), 0 * y, y + 1]
    mne.EpochsArray(x, mne.create_info(16, 250, "eeg"), events).save(path, overwrite=True)


LABEL, ENDS = {"label": "y"}, {"source": "a", "target": "b"}
CASES = {
    "table.csv": (lambda path, scale: table(scale).to_csv(path, index=False), LABEL),
    "table.csv.gz": (lambda path, scale: table(scale).to_csv(path, index=False), LABEL),
    "table.xlsx": (lambda path, scale: table(scale).to_excel(path, index=False), LABEL),
    "table.parquet": (lambda path, scale: table(scale).to_parquet(path), LABEL),
    "weights.csv": (lambda path, scale: edges(scale).to_csv(path, index=False), ENDS),
    "out.konect": (write_konect, {}),
    "graph.mtx": (write_mtx, {}),
    "trials.mat": (write_mat, {}),
    "trials.ts": (write_ts, {}),
    "trials-epo.fif": (write_fif, {}),
}


def measure(source):
    """CPU seconds, and the MiB by which the process grew."""
    before, start = resident_bytes("VmRSS"), time.process_time()
    read_source(source, lambda note: None, regress=False)
    return time.process_time() - start, (resident_bytes("VmHWM") - before) / 2**20


def apart(function, *arguments):
    """In a child, so that one step's freed memory doesn't serve the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def write(name, path, scale):
    CASES[name][0](path, scale)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
def main(names):
    """Reading each kind of file, at a usual size and at ten times that."""
    mne.set_log_level("error")
    mne.read_epochs  # noqa: B018, which imports it
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            path, costs = Path(folder) / name, []
            for scale in (1, 10):
                apart(write, name, path, scale)
                source = Source(str(path), **CASES[name][1])
                costs.append(np.min([apart(measure, source) for _ in range(3)], 0))
        (seconds, memory), (time_ratio, memory_ratio) = costs[0], np.divide(costs[1], costs[0])
        yield {
            "File": name,
            "CPU s": seconds,
            "MiB": memory,
            "Ten times the size: time": Ratio(time_ratio),
            "Memory": Ratio(memory_ratio),
        }
