"""Takes samples and their labels from a file of arrays."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from rietrans.kernels.checks import COMPLEX_ADVICE
from rietrans.plugins import Kind
from rietrans_lab._data import samples
from rietrans_lab._data.labelled import Labelled
from rietrans_lab._data.preparation import incomplete
from rietrans_lab._data.samples import SHAPES, Array
from rietrans_lab._formats.bundle import Bundle
from rietrans_lab._formats.pick import read_bundle
from rietrans_lab._formats.source import Gaps, Note, Source
from rietrans_lab._tasks.features import without_ids
from rietrans_lab._tasks.labels import as_parts, refuse_targets_as_classes


def _time_last(where: str, x: Array) -> Array:
    if x.dtype == object:
        return samples.as_list_of_arrays([trial.T for trial in x])
    if x.ndim < 3:
        raise ValueError(
            f"{where} has shape {list(x.shape)}, but --channels-last takes [N, time, channels]"
        )
    return x.swapaxes(-2, -1)


def _numbers(where: str, x: Array, gaps: Gaps) -> Array:
    if x.dtype == object:
        if len({trial.shape[:-1] for trial in x}) > 1 or x[0].ndim != 2:
            raise ValueError(
                f"{where} is ragged, and not [channels, time] with the same channels; for "
                "[time, channels], say --channels-last"
            )
        x = samples.as_list_of_arrays([samples.as_numbers(trial, allow_nan=True) for trial in x])
    else:
        x = samples.as_numbers(x, allow_nan=True)
    if not gaps.allowed and (lacking := incomplete(x)).any():
        place = [first := int(lacking.argmax()), *np.argwhere(np.isnan(x[first]))[0].tolist()]
        raise ValueError(f"{where}{place} is NaN, a missing value; correct it{gaps.advice}")
    return x


def samples_first(
    bundle: Bundle, source: Source, gaps: Gaps, fitting: Callable[[tuple[int, ...]], list[int]]
) -> Array:
    """x in float64. `fitting` gives the axes of its shape that may be the samples'."""
    x = bundle.get(key := bundle.key(source.x or bundle.x, "--x"))
    where, axis = f"{bundle.path}: {key}", source.sample_axis
    if x.dtype.kind not in "biufO":
        advice = f"; {COMPLEX_ADVICE}" * (x.dtype.kind == "c")
        raise ValueError(f"{where} must hold real numbers, not {x.dtype}{advice}")
    if (x.ndim < 2 and x.dtype != object) or not x.size:
        raise ValueError(f"{where} has shape {list(x.shape)}, but must be {SHAPES}")
    if axis is None and key in bundle.unordered:
        if not fitting(x.shape) and fitting((*x.shape, 1)) == [x.ndim]:
            x = x[..., None]  # MATLAB drops a last axis of one sample
        if len(axes := fitting(x.shape)) != 1:
            raise ValueError(
                f"{where} has shape {list(x.shape)}, and {'several axes' if axes else 'no axis'} "
                "could be that of the samples; name it with --sample-axis, 0 for the first and -1 "
                f"for the last. The file holds {bundle.listing()}"
            )
        (axis,) = axes
    if not -x.ndim <= (axis := axis or 0) < x.ndim:
        raise ValueError(
            f"{where} has shape {list(x.shape)}, so --sample-axis is from 0 for the first to "
            f"{x.ndim - 1} or -1 for the last, not {axis}"
        )
    if source.channels_last and bundle.kind:
        raise ValueError(f"--channels-last does not apply to {bundle.path}, which names its axes")
    x = np.moveaxis(x, axis, 0)
    return _numbers(where, _time_last(where, x) if source.channels_last else x, gaps)


def _said_of_each(bundle: Bundle, source: Source, x_key: str, note: Note) -> dict[str, str]:
    """The arrays with an entry per sample, by the flags that name them."""
    names = {
        "y": source.y or bundle.y,
        "groups": source.groups or bundle.find(bundle.groups),
        "domains": source.domains,
        "split": source.split,
    }
    keys = {flag: bundle.key(name, f"--{flag}") for flag, name in names.items() if name}
    *others, last = used = dict.fromkeys([x_key, *keys.values()])
    if unused := [name for name in bundle.shapes if name not in used]:
        note(f"only {', '.join(others)} and {last} count, not {unused}")
    return keys


def _kind(bundle: Bundle, source: Source, x: Array, note: Note) -> Kind:
    kind = source.kind or bundle.kind or ("auto" if source.channels_last is None else "signals")
    if x.dtype == object and kind not in ("auto", "signals"):
        raise ValueError(f"the samples of {bundle.path} have several lengths, so are not {kind}")
    if bundle.kind == "vectors" and not source.kind:
        note("series of one channel are read as vectors; to learn filters, say --kind signals")
    return "signals" if x.dtype == object else samples.kind_of(x, kind)


def read_arrays(source: Source, note: Note, regress: bool, like: Labelled | None) -> Labelled:
    """`like` is the training data, if this is its test file."""
    bundle = read_bundle(path := Path(source.path), note, like.channels if like else None)
    keys = _said_of_each(bundle, source, x_key := bundle.key(source.x or bundle.x, "--x"), note)
    if bundle.targets:
        refuse_targets_as_classes(source, keys["y"], regress)
    found = {flag: bundle.one_per_sample(key, f"--{flag}") for flag, key in keys.items()}
    gaps, count = Gaps.in_training(source.missing), len(found["y"])
    x = samples_first(bundle, source, gaps, lambda s: [i for i, n in enumerate(s) if n == count])
    for flag, values in found.items():
        if len(values) != len(x):
            other_axis = "; if they are on another axis, name it with --sample-axis"
            raise ValueError(
                f"{path}: {x_key} has {len(x)} samples, but {keys[flag]} has {len(values)} "
                f"entries{other_axis * (flag == 'y')}. The file holds {bundle.listing()}"
            )
        if flag == "split":
            found[flag] = as_parts(values, lambda index: f"{path}: {keys['split']}[{index}]")
    kind = _kind(bundle, source, x, note)
    if kind == "vectors" and not (like or bundle.kind):
        without_ids(x.reshape(len(x), -1), None, source, note)
    return Labelled(
        {kind: x},
        found["y"],
        found.get("groups"),
        domains=found.get("domains"),
        parts=found.get("split"),
        channels=bundle.channels,
        rate=bundle.rate,
    )
