"""The pictures of a run. Names are drawn as they are, never as formulas."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from rietrans_lab._data.samples import Array
from rietrans_lab.files import atomic_write
from rietrans_lab.training import History

_MOST_NAMED_CLASSES = 40


@contextlib.contextmanager
def figure_in(path: Path, width: float, height: float) -> Iterator[Figure]:
    literal = mpl.rc_context({"text.parse_math": False, "text.usetex": False})
    with literal, warnings.catch_warnings(), atomic_write(path) as file:
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure((width, height), dpi=120, layout="constrained")
        yield figure
        figure.savefig(file, format="png")


def short_name(name: object) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= 20 else text[:19] + "…"


def draw_curves(path: Path, histories: Mapping[str, Sequence[History]], score: str) -> None:
    """One colour per geometry, and one line per fold."""
    with figure_in(path, 10, 4) as figure:
        left, right = figure.subplots(1, 2)
        for index, (geometry, folds) in enumerate(histories.items()):
            for fold, history in enumerate(folds):
                epochs, dots = range(1, len(history.loss) + 1), "." * (len(history.loss) < 10)
                style = f"C{index % 10}{dots}{'-' if index < 10 else '--'}"
                left.plot(epochs, history.loss, style, label=None if fold else geometry)
                right.plot(epochs[: len(history.validation)], history.validation, style)
        left.set(xlabel="epoch", ylabel="training loss")
        right.set(xlabel="epoch", ylabel=f"validation {score}")
        figure.legend(loc="outside right upper")


def draw_confusion(path: Path, counts: Array, classes: Array, title: str) -> None:
    side = min(12, 4 + 0.25 * len(classes))
    with figure_in(path, side, side) as figure:
        axes = figure.subplots()
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set(xlabel="predicted", ylabel="true", title=title)
        if len(classes) <= _MOST_NAMED_CLASSES:
            names = list(map(short_name, classes.tolist()))
            axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 3))
            axes.set_yticks(range(len(names)), names)
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.5 else "black"
                axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
