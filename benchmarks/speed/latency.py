"""What a live brain-computer interface waits for. It needs pyRiemann and $RIETRANS_DATA."""

import functools

import click

from benchmarks.measures import fastest
from benchmarks.subjects import signal_baselines as baselines
from benchmarks.subjects.signal_sets import SIGNAL_SETS
from benchmarks.tables import Ratio
from rietrans_lab import SignalClassifier


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SIGNAL_SETS)))
def main(names: tuple[str, ...]):
    """The time of one trial's prediction, against the filter bank's."""
    for name in names or SIGNAL_SETS:
        x, y, training, testing, _ = SIGNAL_SETS[name]()[0]
        models = {"ours": SignalClassifier(epochs=1), "bank": baselines.filter_bank()}
        steps = {
            key: functools.partial(model.fit(x[training], y[training]).predict, x[testing[:1]])
            for key, model in models.items()
        }
        ours, theirs = fastest(steps, 1.5).values()
        yield {"Set": name, "Ours, ms": ours, "Bank, ms": theirs, "Ratio": Ratio(ours / theirs)}
