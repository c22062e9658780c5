"""Reads the samples to train on: a file, perhaps with a test file, less what can't be used."""

from pathlib import Path
from typing import Any

import numpy as np

from rietrans_lab._data import samples
from rietrans_lab._data.labelled import Labelled, Part
from rietrans_lab._data.preparation import NO_MEDIANS, incomplete, note_gaps
from rietrans_lab._data.samples import Array
from rietrans_lab._formats.pick import holds_arrays
from rietrans_lab._formats.source import Note, Source
from rietrans_lab._samples.reading.from_arrays import read_arrays
from rietrans_lab._samples.reading.from_table import read_table
from rietrans_lab._tasks.labels import missing_names

_COMMON = "groups", "domains", "test", "split", "missing", "keep", "drop_label", "trust_units"


def _usable(data: Labelled, source: Source, note: Note, regress: bool) -> Labelled:
    ((kind, x),) = data.views.items()
    if source.missing == "median" and kind == "covariances":
        raise ValueError(f"{source.path}: {NO_MEDIANS}")
    reasons = {}
    if data.parts is not None:
        reasons["are in no part of the split"] = data.parts == Part.NONE
    named = {
        "targets" if regress else "classes": data.y,
        "groups": data.groups,
        "domains": data.domains,
    }
    unnamed = np.zeros(len(x), bool)
    used = slice(None) if data.parts is None else data.parts != Part.NONE
    for what, values in named.items():
        if values is not None and len(values[used]):
            unnamed[used] |= missing_names(what, values[used], source, note)
    reasons["have no label, group or domain"] = unnamed
    if source.missing == "drop":
        reasons["have missing values"] = incomplete(x)
    kept = np.ones(len(x), bool)
    for reason, left in reasons.items():
        if count := int((left & kept).sum()):
            note(f"{source.path}: {count:,} of {len(x):,} samples {reason}, and are left out")
        kept &= ~left
    if not kept.any():
        raise ValueError(f"{source.path} has no sample left, since all {' or '.join(reasons)}")
    data = data if kept.all() else data.at(kept)
    if source.missing == "median":
        note_gaps(data.views[kind], f"samples in {source.path}", note)
    return data


def _read(source: Source, note: Note, regress: bool, like: Labelled | None = None) -> Labelled:
    if holds_arrays(Path(source.path)):
        source.allow_only(
            "a file of arrays", *_COMMON, "kind", "x", "y", "sample_axis", "channels_last"
        )
        return _usable(read_arrays(source, note, regress, like), source, note, regress)
    source.allow_only("a table", *_COMMON, "label", "ignore", "header", "delimiter")
    return _usable(read_table(source, note, regress, like), source, note, regress)


def _joined_samples(source: Source, training: Labelled, testing: Labelled) -> Array:
    ((kind, first),), (second,) = training.views.items(), testing.views.values()
    if training.rate and testing.rate and abs(training.rate / testing.rate - 1) > 1e-3:
        raise ValueError(
            f"{source.test} has {testing.rate:g} samples a second, but {source.path} has "
            f"{training.rate:g}; resample it"
        )
    if kind == "vectors" and first[0].size == second[0].size:
        second = second.reshape(-1, *first.shape[1:])
    if first.dtype != object and first.shape[1:] == second.shape[1:]:
        return np.concatenate([first, second])
    if kind == "signals" and first[0].shape[:-1] == second[0].shape[:-1] and first[0].ndim == 2:
        return samples.as_list_of_arrays([*first, *second])
    raise ValueError(
        f"the samples of {source.test} have shape {list(second[0].shape)}, but those of "
        f"{source.path} have {list(first[0].shape)}"
    )


def _joined_names(first: Array, second: Array) -> Array:
    """As text, if either file has them as text."""
    if (first.dtype.kind in "UO") != (second.dtype.kind in "UO"):
        first, second = first.astype(str), second.astype(str)
    return np.concatenate([first, second])


def _with_test(source: Source, path: Path, training: Labelled, testing: Labelled) -> Labelled:
    theirs, joined = testing.per_sample(), dict[str, Any]()
    for name, values in training.per_sample().items():
        if name not in theirs:
            raise ValueError(f"{path} has no {name}, but {source.path} has; save them in both")
        joined[name] = _joined_names(values, theirs[name])
    parts = np.repeat([Part.TRAINING, Part.TEST], [len(training.y), len(testing.y)])
    views = dict.fromkeys(training.views, _joined_samples(source, training, testing))
    return training._replace(
        views=views, parts=parts, check_test_units=not source.trust_units, **joined
    )


def read_labelled(source: Source, note: Note, regress: bool) -> Labelled:
    training = _read(source, note, regress)
    if (path := source.test) is None:
        return training
    if path.samefile(source.path):
        raise ValueError(f"--test names {path}, which also trains; give it other samples")
    if holds_arrays(path) != (arrays := holds_arrays(Path(source.path))):
        form = "a file of arrays" if arrays else "a table"
        raise ValueError(f"{path} must be {form}, as {source.path} is")
    other = source._replace(path=str(path), kind=next(iter(training.views)) if arrays else None)
    return _with_test(source, path, training, _read(other, note, regress, training))
