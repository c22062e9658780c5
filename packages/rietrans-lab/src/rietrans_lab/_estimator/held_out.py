"""Parts of the training data to hold out, for the choices that an estimator makes by itself."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rietrans_lab._data.samples import Array

_PARTS = 3


def _numbered_thirds(labels: Array) -> Array:
    """Each one's third of its class, from the last. -1 for one that is alone in its class."""
    part = np.full(len(labels), -1)
    for label in np.unique(labels):
        if len(rows := np.flatnonzero(labels == label)) > 1:
            part[rows[::-1]] = np.arange(len(rows)) * _PARTS // len(rows)
    return part


def _thirds_of_groups(labels: Array, groups: Array) -> Array:
    """Groups of one class are shared out by that class, and the mixed ones among themselves."""
    groups = pd.factorize(groups)[0]
    low, high = pd.Series(labels).groupby(groups).agg(["min", "max"]).to_numpy().T
    return np.asarray(_numbered_thirds(np.where(low == high, low, -1))[groups])


def thirds(labels: Array, groups: Array | None, enough: int) -> Iterator[tuple[Array, Array]]:
    """The rest and a third of each class, in whole groups, until `enough` have been held out.

    A third is in one piece, since neighbouring trials are more alike than later ones will be.
    """
    part = None if groups is None else _thirds_of_groups(labels, groups)
    if part is None or (part < 0).all():  # as with one subject, where no group can be spared
        part = _numbered_thirds(labels)
    for number in range(_PARTS):
        rest = part != number
        held = ~rest & np.isin(labels, labels[rest])  # what the rest can't know tells nothing
        if held.any() and rest.sum() > 1 and enough > 0:
            yield np.flatnonzero(rest), np.flatnonzero(held)
            enough -= held.sum()


def shuffled_thirds(
    labels: Array, groups: Array | None, enough: int, seed: int
) -> Iterator[tuple[Array, Array]]:
    """For a penalty, which should suit all the data and not one stretch that has drifted."""
    order = np.random.default_rng(seed).permutation(len(labels))
    for rest, held in thirds(labels[order], None if groups is None else groups[order], enough):
        yield order[rest], order[held]
