"""Keeps ids and row numbers out of the features. In a sorted table they give the label away."""

import re
from collections.abc import Sequence

import numpy as np

from rietrans_lab._data.samples import Array
from rietrans_lab._formats.cells import name_key
from rietrans_lab._formats.source import Note, Source

_ID = re.compile(r"(.* )?id|index|level 0|subject|participant|patient")
_FEWEST = 10  # values, to tell a count from chance


def _counts_rows(values: Array) -> bool:
    """Whether they are in order, or are whole numbers without repeats and with few gaps."""
    steps, distinct = np.diff(values), len(np.unique(values))
    if distinct < _FEWEST:
        return False
    reach = len(values) * (2 if distinct >= 3 * _FEWEST else 1)
    dense = distinct == len(values) and np.ptp(values) < reach and not (values % 1).any()
    return bool(dense or (steps >= 0).all() or (steps <= 0).all())


def without_ids(x: Array, names: Sequence[str] | None, source: Source, note: Note) -> list[int]:
    """All columns but those that are named as ids and have one for each row. Doubtful ones stop."""
    keep, kept = {name_key(name).removeprefix("column ") for name in source.keep}, []
    for column, cells in enumerate(x.T):
        name, values = names[column] if names else str(column), cells[~np.isnan(cells)]
        words = name_key(re.sub(r"(?<=[a-z])(?=I[dD]$)|[.-]", " ", name))
        is_id = _ID.fullmatch(words) and not (values % 1).any() and len(np.unique(values)) > 1
        if name_key(flag := name.removeprefix("column ")) in keep or not (
            is_id or _counts_rows(values)
        ):
            kept.append(column)
        elif is_id and len(np.unique(values)) == len(values) and x.shape[1] > 1:
            note(f"the ids in {name!r} are left out; to use them, say --keep {name!r}")
        else:
            what, way = f"the column {name!r}", f"say --ignore {flag!r} or --groups {flag!r}"
            what, way = (what, way) if names else (f"x[:, {name}]", "remove it")
            raise ValueError(
                f"{what} may number the rows or subjects, and so give the label away; {way}, or if "
                f"it is a measurement, say --keep {flag!r}"
            )
    return kept
