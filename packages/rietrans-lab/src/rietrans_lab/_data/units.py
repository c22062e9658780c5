"""Tells whether samples are plainly in other units than the training data had.

It looks at levels [N, k]: the amplitudes of signals' channels, or the features of vectors.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.ma import MaskedArray

from rietrans_lab._data.samples import Array, some

# How far beyond the training data most samples may lie, as a factor or in a feature's standard
# deviations. The fewer they are, the likelier is an artefact.
_MARGINS = {1: 10_000, 3: 100, 10: 5}
_CHANNEL_FACTOR = 30
_FEWEST = 10  # samples, to tell one channel's units from an artefact
_NUMBERS_LOOKED_AT = 1 << 20


def _some(levels: Array) -> Array:
    return levels[some(len(levels), max(100, _NUMBERS_LOOKED_AT // levels.shape[1]))]


def _logarithms(levels: Array) -> MaskedArray:
    """A zero tells nothing, and is masked."""
    return MaskedArray(np.ma.log(abs(levels)))


def _median(values: MaskedArray, axis: int) -> MaskedArray:
    """NumPy's own would take a tenth of the time that a live prediction has."""
    ordered, counts = np.sort(values.filled(np.nan), axis), values.count(axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, n // 2, axis) for n in (counts - 1, counts))
    return MaskedArray((low + high) / 2, counts == 0).squeeze(axis)


def _with_whole(relative: MaskedArray) -> MaskedArray:
    """With a first column for each sample as a whole."""
    return MaskedArray(np.ma.column_stack([_median(relative, 1), relative]))


def _mostly(beyond: MaskedArray) -> Array:
    return np.asarray(2 * beyond.filled(False).sum(0) > beyond.count(0))


class Change(NamedTuple):
    column: int | None
    """Among the levels; None for all."""
    factor: float | None
    """None for a feature that has moved."""
    detail: str = ""

    def error(self, noun: str, names: Sequence[str] | None, power: int = 1) -> ValueError:
        """`names` are the columns', and `power` is that in which the samples hold their unit."""
        column = self.column
        what = "x" if column is None else f"the {noun} {names[column] if names else column!r}"
        times = float(f"{(self.factor or 1) ** power:.1g}")
        fault = self.detail or f"is about {times:g} times as large as in training"
        return ValueError(
            f"{what} {fault}; convert it to the units of training, "
            "or if it has them, say check_units=False (--trust-units in the command)"
        )


class Units(NamedTuple):
    """The logarithms of the training data's levels. None where there were too few."""

    usual: list[float | None]
    """Each column's median."""
    low: list[float | None]
    high: list[float | None]
    """The range around it, without outliers: of a sample as a whole, and then of each column."""
    features: list[list[float]] | None = None
    """Of vectors, and as they are: the least values, the largest, and the standard deviations."""

    @classmethod
    def of(cls, levels: Array, vectors: bool) -> "Units":
        logarithms = _logarithms(_some(levels))
        usual = _median(logarithms, 0)
        ordered = np.ma.sort(_with_whole(logarithms - usual), 0)
        counts, columns = ordered.count(0), np.arange(ordered.shape[1])
        outliers, few = (counts + 50) // 100, (counts < _FEWEST) & (columns > 0)
        ends = (ordered[rows, columns] for rows in (outliers, counts - 1 - outliers))
        low, high = (np.ma.masked_where(few, end).tolist() for end in ends)
        features = [f(levels, 0).tolist() for f in (np.min, np.max, np.std)] if vectors else None
        return cls(usual.tolist(), low, high, features)

    def change(self, levels: Array, vectors: bool, least_margin: float = 0) -> Change | None:
        """What is plainly different about these levels, if anything."""
        levels = _some(levels)
        margin = max(least_margin, min(m for count, m in _MARGINS.items() if count <= len(levels)))
        return self._scaled(levels, vectors, margin) or self._moved(levels, margin)

    def _scaled(self, levels: Array, vectors: bool, margin: float) -> Change | None:
        usual, low, high = (np.ma.masked_invalid(np.array(part, float)) for part in self[:3])
        relative = _logarithms(levels) - usual
        if vectors:
            least, most, _ = np.array(self.features or np.zeros((3, 1)))
            # A few values near zero are so by chance, unless the feature never came near it.
            varied = np.diff(np.sort(levels, 0), axis=0).astype(bool).sum(0) + 1 >= _FEWEST
            relative = relative * ((relative > 0) | varied | (least > 0) | (most < 0))
            if self.features:  # the network doesn't look at a constant
                relative[:, least == most] = np.ma.masked
        relative = _with_whole(relative)
        shift, slack = _median(relative, 0).filled(0), np.log(margin)
        larger = _mostly(relative > high + slack)
        if larger[0] or _mostly(relative < low - slack)[0]:
            return Change(None, float(np.exp(shift[0])))
        # A feature's range may reach down nearly to zero, which leaves no room for a margin.
        smaller = _mostly(relative < low - (0 if vectors else slack))
        counts, usual_factor = relative.count(0), max(slack, np.log(_CHANNEL_FACTOR))
        least_shift = np.where(counts >= _FEWEST, usual_factor, np.log(_MARGINS[1]))
        far = (abs(shift) > least_shift) & (counts >= 3)
        if len(found := np.flatnonzero(((larger | smaller) & far)[1:])):
            return Change(int(found[0]), float(np.exp(shift[1 + found[0]])))
        return None

    def _moved(self, levels: Array, margin: float) -> Change | None:
        if self.features is None:
            return None
        least, most, spread = np.array(self.features)
        beyond = np.maximum(levels - most, least - levels) > margin * spread
        if not len(found := np.flatnonzero((beyond.mean(0) > 0.5) & (least < most))):
            return None
        column = int(found[0])
        typical = np.median(abs(levels[:, column])) * np.sign(np.median(levels[:, column]) or 1)
        known = f"{least[column]:.3g} and {most[column]:.3g}"
        return Change(column, None, f"is about {typical:.3g}, but lay between {known} in training")
