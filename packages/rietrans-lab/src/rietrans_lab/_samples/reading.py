"""Reads samples: a file to train on, perhaps with a test file, or one to predict for."""

from pathlib import Path

import numpy as np

from rietrans_lab._data import samples
from rietrans_lab._data.labelled import Labelled, Part
from rietrans_lab._data.preparation import NO_MEDIANS, incomplete, note_gaps
from rietrans_lab._data.samples import Array
from rietrans_lab._formats.pick import holds_arrays
from rietrans_lab._formats.source import Note, Source
from rietrans_lab._reading.from_arrays import read_arrays
from rietrans_lab._reading.from_table import read_table
from rietrans_lab._reading.labels import missing_names
from rietrans_lab._reading.wanted import Wanted

_COMMON = "groups", "domains", "test", "split", "missing", "keep", "drop_label", "trust_units"


def read_samples(source: Source, wanted: Wanted, note: Note) -> Labelled:
    if holds_arrays(Path(source.path)):
        options = "kind", "x", "y", "sample_axis", "channels_last"
        source.allow_only("a file of arrays", *_COMMON, *options)
        return read_arrays(source, wanted, note)
    if wanted.shape and not wanted.columns:
        raise ValueError(f"the training data were arrays, so {source.path} must hold arrays too")
    source.allow_only("a table", *_COMMON, "label", "ignore", "header", "delimiter")
    return read_table(source, wanted, note)


def _usable(source: Source, wanted: Wanted, note: Note) -> Labelled:
    data = read_samples(source, wanted, note)
    if source.missing == "median" and "covariances" in data.views:
        raise ValueError(f"{source.path}: {NO_MEDIANS}")
    count = len(data.x)

    def without(left: Array, reason: str) -> Labelled:
        if left.all():
            raise ValueError(f"{source.path} has no sample left, since they {reason}")
        if left.any():
            note(f"{source.path}: {left.sum():,} of {count:,} samples {reason}, and are left out")
        return data.at(~left) if left.any() else data

    if "split" in data.said:
        data = without(data.said["split"] == Part.NONE, "are in no part of the split")
    for flag, what in ("y", wanted.answers), ("groups", "groups"), ("domains", "domains"):
        if what and flag in data.said:
            data = without(missing_names(what, data.said[flag], source, note), f"lack their {what}")
    if source.missing == "drop":
        data = without(incomplete(data.x), "have missing values")
    note_gaps(data.x, f"samples in {source.path}", note)
    return data


def _joined_samples(source: Source, training: Labelled, testing: Labelled) -> Array:
    first, second = training.x, testing.x
    if training.rate and testing.rate and abs(training.rate / testing.rate - 1) > 1e-3:
        rates = f"{testing.rate:g} samples a second, but {source.path} has {training.rate:g}"
        raise ValueError(f"{source.test} has {rates}; resample it")
    if "vectors" in training.views and first[0].size == second[0].size:
        second = second.reshape(-1, *first.shape[1:])
    if first.dtype != object and first.shape[1:] == second.shape[1:]:
        return np.concatenate([first, second])
    if (
        "signals" in training.views
        and first[0].ndim == 2
        and first[0].shape[:-1] == second[0].shape[:-1]
    ):
        return samples.as_list_of_arrays([*first, *second])
    raise ValueError(
        f"the samples of {source.test} have shape {list(second[0].shape)}, but those of "
        f"{source.path} have {list(first[0].shape)}"
    )


def read_labelled(source: Source, note: Note, regress: bool) -> Labelled:
    wanted = Wanted(bool(source.missing), "targets" if regress else "classes")
    training = _usable(source, wanted, note)
    if (path := source.test) is None:
        return training
    if path.samefile(source.path):
        raise ValueError(f"--test names {path}, which also trains; give it other samples")
    kind, columns, channels = next(iter(training.views)), training.columns, training.channels
    wanted = wanted._replace(
        kind=kind, shape=training.x[0].shape, columns=columns, channels=channels
    )
    testing = _usable(source._replace(path=str(path)), wanted, note)
    said = {"split": np.repeat([Part.TRAINING, Part.TEST], [len(training.y), len(testing.y)])}
    for name, first in training.said.items():
        if (second := testing.said.get(name)) is None:
            way = "save them in both" + ", or say --ignore groups" * bool(columns)
            raise ValueError(f"{path} has no {name}, but {source.path} has; {way}")
        mixed = (first.dtype.kind in "UO") != (second.dtype.kind in "UO")
        said[name] = np.concatenate(
            [part.astype(str) if mixed else part for part in (first, second)]
        )
    views = {kind: _joined_samples(source, training, testing)}
    return training._replace(views=views, said=said, check_test_units=not source.trust_units)
