"""How `embed_hierarchy` grows with the number of nodes, in 10 dimensions. It needs Linux."""

import time

import click
import numpy as np

from benchmarks.measures import peak_bytes
from benchmarks.tables import Ratio
from rietrans_hierarchy import embed_hierarchy


def _edges(shape: str, count: int) -> np.ndarray:
    """In a random tree each node hangs from any earlier one, and the depth grows as log n."""
    nodes, random = np.arange(1, count), np.random.default_rng(0)
    if shape == "star":
        return np.column_stack([nodes, 0 * nodes])
    nodes = np.append(nodes, nodes[::50] if shape == "second parents" else nodes[:0])
    return np.column_stack([nodes, random.integers(nodes)])


def _measure(edges: np.ndarray) -> tuple[float, float, float]:
    start, scores = time.process_time(), {}
    peak = peak_bytes(lambda: scores.update(embed_hierarchy(edges).scores))
    return time.process_time() - start, peak / 2**20, scores["map"]


@click.command()
@click.argument("shapes", nargs=-1, type=click.Choice(["star", "tree", "second parents"]))
def main(shapes):
    """CPU time and peak memory, the scores included. One node in 50 has the second parents."""
    embed_hierarchy(_edges("second parents", 500))  # the kernels compile
    for shape in shapes or ("star", "tree", "second parents"):
        few, many = (_measure(_edges(shape, count)) for count in (100_001, 1_000_000))
        yield {
            "Shape": shape,
            "A million nodes, s": many[0],
            "Against 100,000": Ratio(many[0] / few[0]),
            "MiB": many[1],
            "Against 100,000, memory": Ratio(many[1] / few[1]),
            "MAP": f"{many[2]:.4f}",
        }
