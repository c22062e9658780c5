"""Accuracy of `rietrans train` on classes of nodes.

It needs those sets in the folder $RIETRANS_DATA. Cora's files are pickles, which can run code, so
take them only from a source that you trust.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd
import scipy.sparse

from benchmarks.subjects.public_sets import folder

SEEDS = range(5)


def cora():
    allx, tx, ally, ty, graph = (
        pickle.loads((folder("cora") / f"ind.cora.{name}").read_bytes(), encoding="latin1")
        for name in ("allx", "tx", "ally", "ty", "graph")
    )
    test = np.loadtxt(folder("cora") / "ind.cora.test.index", int)
    order = np.r_[: len(ally), test].argsort()
    x, y = np.r_[allx.toarray(), tx.toarray()][order], np.r_[ally, ty][order].argmax(1)
    edges = [(node, other) for node, others in graph.items() for other in others]
    return edges, x.astype(int), y, (np.r_[:140], np.r_[140:640], test)


def pubmed():
    data = np.load(folder("pubmed") / "pubmed.npz")
    x = scipy.sparse.csr_array((data["data"], data["indices"], data["indptr"]), data["shape"])
    parts = [data[f"idx_{part}"] for part in ("train", "val", "test")]
    return data["edges"], x.toarray(), data["y"], parts


def write(place: Path, edges, x, y, parts) -> list:
    """The files, and the arguments that name them."""
    split = np.full(len(y), "", object)
    for name, nodes in zip(("train", "validation", "test"), parts, strict=True):
        split[nodes] = name
    said = pd.DataFrame({"class": np.where(split == "", "", y.astype(str)), "split": split})
    pd.DataFrame(x).add_prefix("word").join(said).to_csv(place / "nodes.csv", index_label="node")
    pd.DataFrame(edges, columns=["source", "target"]).to_csv(place / "edges.csv", index=False)
    return [
        place / "edges.csv",
        "--features",
        place / "nodes.csv",
        "--label=class",
        "--split=split",
    ]


def train(arguments: list, seed: int) -> list[dict]:
    command = [sys.executable, "-m", "rietrans", "train", *arguments, f"--seed={seed}", "--json"]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    results = list(map(json.loads, lines))
    return results + [r | {"geometry": "best on validation"} for r in results if r["best"]]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(["cora", "pubmed"]))
def main(names):
    """Test accuracy over five seeds, by geometry."""
    for name in names or ["cora", "pubmed"]:
        with tempfile.TemporaryDirectory() as place:
            arguments = write(Path(place), *{"cora": cora, "pubmed": pubmed}[name]())
            results = pd.DataFrame([r for seed in SEEDS for r in train(arguments, seed)])
        tests = 100 * results.groupby("geometry", sort=False)["test"].agg(["mean", "min", "max"])
        for geometry, scores in tests.iterrows():
            yield {"Set": name, "Geometry": geometry, **scores.to_dict()}
