"""Takes samples or nodes from a file of arrays."""

import functools
from pathlib import Path

import numpy as np

from rietrans.kernels.checks import COMPLEX_ADVICE
from rietrans_lab._data import samples
from rietrans_lab._data.labelled import Labelled
from rietrans_lab._data.preparation import incomplete
from rietrans_lab._data.samples import SHAPES, Array
from rietrans_lab._formats.bundle import Bundle
from rietrans_lab._formats.pick import read_bundle
from rietrans_lab._formats.source import Note, Source
from rietrans_lab._reading.ids import check_subjects, without_ids
from rietrans_lab._reading.labels import checked_entries, refuse_targets_as_classes
from rietrans_lab._reading.wanted import Wanted, named_fields


def _samples_first(bundle: Bundle, key: str, source: Source, wanted: Wanted, count: int) -> Array:
    """`count` is the number of labels, if there are any."""
    x, axis = bundle.get(key), source.sample_axis
    swap = bool(source.channels_last and not bundle.kind)
    where = f"{bundle.path}: {key} has shape {list(x.shape)}"

    def fitting(shape: tuple[int, ...]) -> list[int]:
        axes = [axis for axis, size in enumerate(shape) if size == count]
        return axes if count else wanted.sample_axes(shape, swap)

    if x.dtype.kind not in "biufO":
        advice = f"; {COMPLEX_ADVICE}" * (x.dtype.kind == "c")
        raise ValueError(f"{bundle.path}: {key} must hold real numbers, not {x.dtype}{advice}")
    if (x.ndim < 2 + swap and x.dtype != object) or not x.size:
        raise ValueError(f"{where}, but must be {'[N, time, channels]' if swap else SHAPES}")
    if axis is None and key in bundle.unordered:
        if not fitting(x.shape) and fitting((*x.shape, 1)) == [x.ndim]:
            x = x[..., None]  # MATLAB drops a last axis of one sample
        if len(axes := fitting(x.shape)) != 1:
            raise ValueError(
                f"{where}, and {'several axes' if axes else 'no axis'} could be that of the "
                f"samples; name it with --sample-axis. The file holds {bundle.listing()}"
            )
        (axis,) = axes
    if not -x.ndim <= (axis := axis or 0) < x.ndim:
        raise ValueError(
            f"{where}, so --sample-axis is 0 to {x.ndim - 1} or -1 for the last, not {axis}"
        )
    if x.dtype != object:
        x = np.moveaxis(x, axis, 0)
        return samples.as_numbers(x.swapaxes(-2, -1) if swap else x, allow_nan=True)
    trials = [trial.T if swap else trial for trial in x]
    if len({trial.shape[:-1] for trial in trials}) > 1 or x[0].ndim != 2:
        raise ValueError(
            f"{where}, and is ragged but not in time; for [time, channels], say --channels-last"
        )
    return samples.as_list_of_arrays([samples.as_numbers(t, allow_nan=True) for t in trials])


def read_arrays(source: Source, wanted: Wanted, note: Note) -> Labelled:
    bundle = read_bundle(path := Path(source.path), note, wanted.channels)
    x_key, names = bundle.key(source.x or bundle.x, "--x"), named_fields(source)
    if wanted.answers:
        names = {"y": bundle.y} | names
        if bundle.find(bundle.groups) not in (None, bundle.find(names["y"])):
            names.setdefault("groups", bundle.groups)
    keys = {flag: bundle.key(name, f"--{flag}") for flag, name in names.items()}
    *others, last = used = dict.fromkeys([x_key, *keys.values()])
    if wanted.answers and (unused := [name for name in bundle.shapes if name not in used]):
        note(f"only {', '.join(others)} and {last} count, not {unused}")
    if bundle.targets and wanted.answers:
        refuse_targets_as_classes(source, keys["y"], wanted)
    said = {flag: bundle.one_per_sample(key) for flag, key in keys.items()}
    x = _samples_first(bundle, x_key, source, wanted, len(said.get("y", ())))
    if not wanted.gaps and (lacking := incomplete(x)).any():
        place = [first := int(lacking.argmax()), *np.argwhere(np.isnan(x[first]))[0].tolist()]
        raise ValueError(
            f"{path}: {x_key}{place} is NaN, a missing value; correct it{wanted.advice}"
        )
    for flag, key in keys.items():
        if len(said[flag]) != len(x):
            raise ValueError(
                f"{path}: {x_key} has {len(x)} samples, but {key} has {len(said[flag])} entries; "
                f"name another axis with --sample-axis. The file holds {bundle.listing()}"
            )
        where = functools.partial("{}: {}[{}]".format, path, key)
        said[flag] = checked_entries(flag, said[flag], where, wanted, source)

    check_subjects(sorted(bundle.shapes.keys() - used), bundle.get, said, source)
    kind = wanted.kind or source.kind or bundle.kind
    if bundle.kind == "vectors" and not (source.kind or wanted.kind):
        note("series of one channel are read as vectors; to learn filters, say --kind signals")
    if x.dtype == object and kind not in (None, "signals"):
        raise ValueError(f"the samples of {path} have several lengths, so are not {kind}")
    signals = x.dtype == object or source.channels_last is not None
    kind = wanted.kind or samples.kind_of(x, kind or ("signals" if signals else "auto"))
    if kind == "vectors" and wanted.answers and not (wanted.shape or bundle.kind):
        without_ids(x.reshape(len(x), -1), None, source, note)
    return Labelled({kind: x}, said, None, bundle.channels, bundle.rate)
