"""Reads the .ts files of the UEA and UCR archives.

The readers of sktime and aeon put labels in lower case, which would rename and merge classes.
"""

import unicodedata
from pathlib import Path

import numpy as np

from rietrans_lab._data.samples import Array, as_list_of_arrays
from rietrans_lab._formats.bundle import Bundle
from rietrans_lab._formats.opening import read_text

_Tags = dict[str, list[str]]


def _is_on(tags: _Tags, name: str) -> bool:
    return [word.lower() for word in tags.get(name, [])[:1]] == ["true"]


def _series(channels: list[str]) -> Array:
    cells = [channel.replace("?", "nan").split(",") for channel in channels]
    if len(set(map(len, cells))) != 1:
        raise ValueError("its channels are missing or have different lengths")
    return np.array(cells, float)


def _sample(line: str, tags: _Tags, first: Array | None) -> tuple[Array, str]:
    channels, classes = line.split(":"), _is_on(tags, "classlabel")
    # aeon and sktime end a line without a label with a colon.
    labelled = classes or _is_on(tags, "targetlabel") or channels[-1].strip() in ("", "?")
    label = channels.pop().strip() if labelled else ""
    if _is_on(tags, "targetlabel"):
        label = str(float(label.replace("?", "") or "nan"))
    series, listed = _series(channels), tags["classlabel"][1:] if classes else []
    if first is not None and len(series) != len(first):
        raise ValueError(f"it has {len(series)} channels, but the first series has {len(first)}")
    if first is not None and _is_on(tags, "equallength") and series.shape != first.shape:
        raise ValueError("it has another length than the first series, despite @equalLength")
    declared = f" {label} ".lower() in f" {' '.join(listed)} ".lower()
    if listed and label not in ("", "?") and not declared:
        raise ValueError(f"its label {label[:40]!r} is not among those after @classLabel")
    return series, label


def read_ts(path: Path) -> Bundle:
    """x is [N, channels, time], or N arrays if their lengths differ. A missing value is NaN."""
    text = unicodedata.normalize("NFC", read_text(path))
    stripped = enumerate(map(str.strip, text.split("\n")), 1)
    lines = ((number, line) for number, line in stripped if line and line[0] not in "#%")
    tags: _Tags = {}
    for _, line in lines:
        name, *words = line.split()
        if name.lower() == "@data":
            break
        tags[name.lower().removeprefix("@")] = words
    else:
        raise ValueError(f"{path} is cut short or not in UEA's format: it has no line @data")
    if _is_on(tags, "timestamps"):
        raise ValueError(f"{path} has time stamps, which are not read; save evenly spaced series")
    series: list[Array] = []
    labels = []
    for number, line in lines:
        try:
            values, label = _sample(line, tags, series[0] if series else None)
        except ValueError as error:
            reason = str(error)[:200]
            raise ValueError(f"{path}, line {number} is cut short or damaged: {reason}") from None
        series.append(values)
        labels.append(label)
    if not series:
        raise ValueError(f"{path} has no series after @data")
    ragged = len({values.shape for values in series}) > 1
    arrays = {"x": as_list_of_arrays(series) if ragged else np.stack(series)}
    targets = _is_on(tags, "targetlabel")
    if {*labels} - {"", "?"}:
        arrays["y"] = np.array(labels, float if targets else str)
    # One channel has no covariances to speak of.
    single = not ragged and len(series[0]) == 1
    return Bundle.of(path, arrays, kind="vectors" if single else "signals", targets=targets)
