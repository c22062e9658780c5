"""Keeps ids and row numbers out of the features. In a sorted table they give the label away."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from rietrans_lab._data.samples import Array
from rietrans_lab._formats.cells import name_key
from rietrans_lab._formats.source import Note, Source

_SUBJECT = r"(subj(ect)?|participant|patient|person) ?(id|no|nr|num|number)?"
_ID = re.compile(rf"(.* )?id|index|level 0|group|{_SUBJECT}")
_FEWEST = 10  # values, to tell a count from chance


def _counts_rows(values: Array) -> bool:
    """Whether they are in order, or are more distinct whole numbers than chance would give."""
    steps, distinct = np.diff(values), len(np.unique(values))
    if distinct < _FEWEST:
        return False
    # Within this reach, chance would leave no two equal once in a million times.
    reach = max(distinct, distinct**2 / 30)
    dense = distinct == len(values) and np.ptp(values) < reach and not (values % 1).any()
    return bool(dense or (steps >= 0).all() or (steps <= 0).all())


def without_ids(x: Array, names: Sequence[str] | None, source: Source, note: Note) -> list[int]:
    """All columns but those that are named as ids and have one for each row. Doubtful ones stop."""
    keep, kept = {name_key(name).removeprefix("column ") for name in source.keep}, []
    distinct = np.array(list({hash(row.tobytes()): row for row in x}.values()))  # but for copies
    for column, cells in enumerate(distinct.T):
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


def check_subjects(
    unused: Iterable[str], get: Callable[[str], Array], said: dict[str, Array], source: Source
) -> None:
    """Subjects with one answer each must not be divided, or it is learned from who they are."""
    if source.test or said.keys() & {"y", "groups", "split"} != {"y"}:
        return
    for name in (n for n in unused if re.fullmatch(_SUBJECT, name_key(n)) and n not in source.keep):
        try:
            who = get(name).ravel()
        except ValueError:  # such as a pickled array, which nobody has asked for
            continue
        if len(who) != len(said["y"]):
            continue
        answers = pd.Series(said["y"]).groupby(who).nunique()
        if 1 < len(answers) < len(who) and answers.max() == 1:
            raise ValueError(
                f"each of the subjects in {name!r} has one label, which a split by samples would "
                f"give away; say --groups {name!r}, or to divide them all the same, --keep {name!r}"
            )
