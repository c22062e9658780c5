"""Draws a regression's errors, and learned filters."""

from pathlib import Path

from rietrans_lab._data.samples import Array
from rietrans_lab._signals.classifier import SignalClassifier
from rietrans_lab._tasks.pictures import figure_in

_SHOWN_FILTERS = 6


def draw_errors(path: Path, true: Array, predicted: Array, title: str) -> None:
    with figure_in(path, 5, 5) as figure:
        axes = figure.subplots()
        axes.axline((true.mean(), true.mean()), slope=1, color="0.7", zorder=0)
        axes.scatter(true, predicted, s=10, alpha=0.6)
        axes.set(xlabel="true", ylabel="predicted", title=title)


def draw_filters(path: Path, model: SignalClassifier) -> None:
    """The most important ones, a row each."""
    count = min(_SHOWN_FILTERS, len(model.importances_))
    with figure_in(path, 9, 1 + 1.2 * count) as figure:
        rows = figure.subplots(count, 2, sharex="col", sharey="col")
        for index, (place, band) in enumerate(rows):
            place.bar(range(model.patterns_.shape[1]), model.patterns_[index])
            place.set_ylabel(f"{model.importances_[index]:.0%}")
            band.plot(model.frequencies_, model.responses_[index])
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in model.weights_.items())
        figure.suptitle(f"The sources with most effect. Weights of the members:\n{weights}")
        rows[0, 0].set_title("spatial pattern")
        rows[0, 1].set_title("gain or amplitude")
        rows[-1, 0].set_xlabel("channel, from 0")
        rows[-1, 0].locator_params("x", integer=True)
        unit = "in Hz" if model._fitted.montage.rate else "as a share of the sampling rate"
        rows[-1, 1].set_xlabel(f"frequency, {unit}")
