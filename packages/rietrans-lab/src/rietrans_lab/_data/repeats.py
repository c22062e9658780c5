"""Finds the samples that are copies of each other, which a split must keep together."""

import hashlib

import numpy as np
import pandas as pd

from rietrans_lab._data.samples import Array

_MOST_LEVELS = 32


def _repeats_are_natural(x: Array) -> bool:
    """Whether the features are coarse, and have at most half as many combinations as samples."""
    if x.dtype == object:
        return False
    combinations, levels = 1, 1
    marked = np.ones(len(x), bool)  # the rows with a 1 in the current run of one-hot columns
    for column in x.reshape(len(x), -1).T:
        if (count := len(np.unique(column))) == 1:
            continue
        ones = column == 1
        binary = (ones | (column == 0)).all()
        if binary and not (marked & ones).any():
            marked |= ones
            levels += not marked.all()
        else:
            combinations, levels, marked = combinations * levels, count, ones | ~binary
        if count > _MOST_LEVELS or 2 * combinations * levels > len(x):
            return False
    return True


def copies(x: Array) -> Array | None:
    """A number for each sample, which equal ones share. None if that would tell nothing."""
    digests = [hashlib.sha256((sample + 0.0).tobytes()).digest() for sample in x]
    numbers, distinct = pd.factorize(np.array(digests, object))
    return None if len(distinct) == len(x) or _repeats_are_natural(x) else np.asarray(numbers)
