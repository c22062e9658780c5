"""How a fit of `SignalClassifier` grows with the number of trials. It needs Linux."""

import time

import click
import numpy as np

from benchmarks.measures import peak_bytes
from benchmarks.tables import Ratio
from rietrans_lab import SignalClassifier

_SHAPES = (8, 128), (64, 128)
_COUNTS = 1000, 10_000


def _fit(count: int, channels: int, length: int):
    x, y = np.random.default_rng(0).normal(size=(count, channels, length)), np.arange(count) % 4
    x[:, 0] += 0.3 * np.sin((1 + y[:, None]) * np.arange(length) / 10)
    return lambda: SignalClassifier(random_state=0).fit(x, y)


def _seconds(step) -> float:
    start = time.process_time()
    step()
    return time.process_time() - start


@click.command()
def main():
    """CPU time, and the peak memory beyond that of the trials."""
    _fit(40, *_SHAPES[0])()  # the kernels compile
    # The times come first, since measuring memory slows the allocator.
    for what, measure in (("seconds", _seconds), ("MiB", lambda step: peak_bytes(step) / 2**20)):
        for shape in _SHAPES:
            few, many = (measure(_fit(count, *shape)) for count in _COUNTS)
            yield {
                "Trial": "{} × {}".format(*shape),
                f"1,000 trials, {what}": few,
                f"10,000 trials, {what}": many,
                "Ratio": Ratio(many / few),
            }
