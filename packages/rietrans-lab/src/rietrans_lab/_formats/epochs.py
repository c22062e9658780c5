"""Reads the epochs that MNE or EEGLAB saved."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from rietrans_lab._data.recordings import measured, with_channels
from rietrans_lab._data.samples import Array, check_size
from rietrans_lab._formats import opening
from rietrans_lab._formats.bundle import Bundle
from rietrans_lab._formats.matlab import check_unpacked_size
from rietrans_lab._formats.source import Note

CONTINUOUS = (
    "a continuous recording; cut it into labelled epochs with MNE: raw = mne.io.read_raw(path); "
    "mne.Epochs(raw, tmin=0, tmax=2, baseline=None, preload=True).save('trials-epo.fif'), with "
    "events=mne.find_events(raw) if it has a trigger channel and no annotations"
)


@contextlib.contextmanager
def _quietly(mne: Any, path: Path) -> Iterator[None]:
    """MNE logs to standard output, which is for results."""
    damage = opening.reporting_damage(path, "a file of epochs")
    with damage, mne.use_log_level("error"), warnings.catch_warnings(action="ignore"):
        yield


def _column(values: Any) -> Array:
    numeric = values.dtype.kind in "biuf"
    return np.asarray(values) if numeric else values.astype(object).fillna("").to_numpy(str)


def _locking_events(path: Path) -> Array:
    """Those at the time 0. MNE joins all events of an EEGLAB epoch into one name."""
    found = scipy.io.loadmat(path, simplify_cells=True)
    each = ((e["eventtype"], e["eventlatency"]) for e in found.get("EEG", found)["epoch"])
    return np.array([str(np.ravel(kinds)[abs(np.ravel(times)).argmin()]) for kinds, times in each])


def read_epochs(path: Path, note: Note, channels: list[str] | None = None) -> Bundle:
    """y holds the events' names, and each column of the metadata is another array."""
    opening.check_file(path, opening.MOST_ARRAY_BYTES)
    mne, eeglab = opening.library("mne", path), opening.format_of(path) == ".set"
    if eeglab:
        check_unpacked_size(path)
    with _quietly(mne, path):
        try:
            epochs = (
                mne.read_epochs_eeglab(path) if eeglab else mne.read_epochs(path, preload=False)
            )
        except ValueError as error:
            if "read_raw" in str(error) if eeglab else mne.what(path) == "raw":
                raise ValueError(f"{path} is {CONTINUOUS}") from None
            raise
        check_size(f"{path}: x", (len(epochs.events), len(epochs.ch_names), len(epochs.times)))
        epochs.load_data()
    found = with_channels(epochs, channels) if channels else measured(epochs)
    if not channels and (left := [name for name in epochs.ch_names if name not in found.channels]):
        note(f"left out, as triggers, misc or marked bad: {', '.join(map(repr, left))}")
    names = {code: name for name, code in epochs.event_id.items()}
    arrays = {"x": found.signals, "y": np.array([names[code] for code in epochs.events[:, 2]])}
    if eeglab and any("/" in name for name in epochs.event_id):
        with _quietly(mne, path):
            arrays["y"] = _locking_events(path)
    for name, values in () if epochs.metadata is None else epochs.metadata.items():
        arrays[f"metadata.{name}" if name in arrays else str(name)] = _column(values)
    return Bundle.of(path, arrays, kind="signals", channels=found.channels, rate=found.rate)
