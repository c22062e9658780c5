"""`topk` against `cdist` with torch's `topk`: the ten nearest in ten dimensions."""

import os

import click
import torch

import rietrans
from benchmarks.measures import on_threads, warm_fastest
from benchmarks.subjects.hierarchies import wordnet_nouns
from benchmarks.tables import Ratio
from rietrans_hierarchy import embed_hierarchy


def _tables():
    if "RIETRANS_DATA" in os.environ:
        found = embed_hierarchy(wordnet_nouns())
        yield "the trained nouns, float64", "hyperboloid", found.points, 1000
    for name in ("hyperboloid", "poincare", "klein", "euclidean"):
        points = rietrans.manifold(name, 10).exp0(torch.randn(1_000_000, 10))
        yield "a million points, float32", name, points, 200


def _times(m, queries, table):
    def search():
        return m.topk(queries, table, 10)

    def plain():
        return m.cdist(queries, table).topk(10, largest=False)

    steps = {(f, threads): on_threads(threads, f) for threads in (2, 1) for f in (search, plain)}
    times = warm_fastest(steps, 3)
    return [(times[search, threads], times[plain, threads]) for threads in (1, 2)]


@click.command()
def main():
    """The queries are points of the table."""
    torch.manual_seed(0)
    for case, name, table, count in _tables():
        queries = table[torch.randperm(len(table))[:count]]
        one, two = _times(rietrans.manifold(name, 10), queries, table)
        yield {
            "Table": case,
            "Geometry": name,
            "Queries": count,
            "ms": one[0],
            "Faster by": Ratio(one[1] / one[0]),
            "Two threads, ms": two[0],
            "Then faster by": Ratio(two[1] / two[0]),
        }
