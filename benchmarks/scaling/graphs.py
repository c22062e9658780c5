"""Time and memory of `rietrans train` on edge lists.

The tree needs `icd10` in the folder $RIETRANS_DATA. Memory is read as Linux reports it.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import click
import numpy as np

from benchmarks.subjects.public_sets import folder


def icd10():
    root = ElementTree.parse(folder("icd10") / "icd_10_v2019.xml").getroot()
    return [
        (parent.findtext("name", "ICD-10"), child.findtext("name"))
        for parent in [root, *root.iter("item")]
        for child in parent.findall("item")
    ]


def ring(nodes=200_000, edges=1_000_000, reach=200):
    """Distinct edges, each between nodes that are near each other on a ring."""
    drawn = np.random.default_rng(0).choice(nodes * reach, edges, replace=False)
    return [(f"n{key // reach}", f"n{(key // reach + key % reach + 1) % nodes}") for key in drawn]


def train(case: str, place: Path, geometry: str) -> dict:
    edges = {"tree": icd10, "large": ring}[case]()
    with (place / "edges.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("source", "target"), *edges])
    command = [sys.executable, "-m", "rietrans", "train", place / "edges.csv", "--json"]
    options = ["--geometry", geometry, "--out", place / "run", "--overwrite"]
    start = time.perf_counter()
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as process:
        results = list(map(json.loads, process.stdout))
        _, status, usage = os.wait4(process.pid, 0)
    if code := os.waitstatus_to_exitcode(status):
        raise subprocess.CalledProcessError(code, process.args)
    scores = ", ".join(f"{r['geometry']} {r['test']:.1%}" for r in results)
    return {
        "Case": case,
        "Seconds": time.perf_counter() - start,
        "Of CPU": usage.ru_utime + usage.ru_stime,
        "GiB": usage.ru_maxrss / 2**20,
        "Scores": scores,
    }


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(["tree", "large"]))
def main(names):
    """The command on ICD-10's tree, and on a ring with a million edges."""
    with tempfile.TemporaryDirectory() as place:
        for case, geometry in (("tree", "all"), ("tree", "poincare"), ("large", "poincare")):
            if case in names or not names:
                yield train(case, Path(place), geometry)
