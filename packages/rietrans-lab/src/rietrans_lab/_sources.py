"""Tells from a path and the options what kind of problem it holds, and reads it."""

from pathlib import Path
from typing import Literal, NamedTuple

from rietrans.plugins import Kind
from rietrans_lab import _samples
from rietrans_lab._arrays import array_names, read_npz, real_samples
from rietrans_lab._digits import digits
from rietrans_lab._graph import read_graph, read_graph_folder, standardised
from rietrans_lab._link_task import LinkTask
from rietrans_lab._sample_task import SampleTask
from rietrans_lab._table import Note, Table, note_lookalikes
from rietrans_lab._task import Settings, Task

_FORMS = "use an .npz file with x and y, a CSV table with --label, a CSV edge list, or 'digits'"


class Source(NamedTuple):
    """Where the data is, and the options that say how to read it."""

    path: str
    kind: Kind | Literal["auto"] | None
    label: str | None
    groups: str | None
    ignore: tuple[str, ...]
    features: Path | None
    header: bool | None


def _allow(source: Source, settings: Settings, form: str, *options: str) -> None:
    """An option that has no effect would leave the user with a false belief."""
    given = source._asdict() | {"path": None, "balanced": settings.balanced or None}
    for name, value in given.items():
        if value is not None and value != () and name not in options:
            raise ValueError(f"--{name} does not apply to {form}, which {source.path} is read as")


def _arrays(source: Source, settings: Settings, note: Note) -> Task:
    path = Path(source.path)
    groups = source.groups or "groups"
    arrays = read_npz(path, ["x", "y", groups] if source.groups else ["x", "y"], [groups])
    used = set(map(str.lower, arrays))
    if unused := [name for name in array_names(path) if name.lower() not in used]:
        note(f"only x, y and {groups} count, not {unused}")
    x = _samples.as_numbers(real_samples(path, arrays["x"]))
    for name in ["y", groups] if groups in arrays else ["y"]:
        values = arrays[name]
        if values.squeeze().ndim > 1 or values.dtype.kind not in "biufU":
            raise ValueError(
                f"{path}: {name} has shape {list(values.shape)} and type {values.dtype}, but must "
                "hold one number or text per sample; for one-hot rows, save their argmax"
            )
        arrays[name] = values.reshape(-1)
        if values.dtype.kind == "U":
            note_lookalikes("classes" if name == "y" else "groups", arrays[name].tolist(), note)
    kind = _samples.kind_of(x, source.kind or "auto")
    return SampleTask({kind: x}, arrays["y"], settings, arrays.get(groups))


def _table(source: Source, label: str, settings: Settings, note: Note) -> Task:
    named = [label, *([source.groups] if source.groups else []), *source.ignore]
    table = Table.with_columns(Path(source.path), named)
    places = [table.column(name) for name in named]
    y, groups = table.names(places[0]), table.names(places[1]) if source.groups else None
    note_lookalikes("classes", y, note)
    note_lookalikes("groups", () if groups is None else groups, note)
    columns = table.numeric(places, note)
    x = _samples.as_numbers(table.numbers(columns, ", or leave the column out with --ignore"))
    for name, counts in zip(columns, (x[1:] - x[:-1] == 1).all(0), strict=True):
        if counts:  # in a table sorted by class, it would give the answer away
            note(f"{name!r} counts the rows; unless it is a measurement, add --ignore {name!r}")
    return SampleTask({"vectors": x}, y, settings, groups, columns)


def read_task(source: Source, settings: Settings, note: Note) -> Task:
    path = Path(source.path)
    if source.path == "digits":
        _allow(source, settings, "a bundled set", "balanced")
        return SampleTask(*digits(), settings)
    if not path.exists():
        raise ValueError(f"{path} does not exist; {_FORMS}")
    if path.is_dir():
        _allow(source, settings, "a graph's folder", "header")
        return LinkTask(read_graph_folder(path, source.header, note), settings)
    if path.suffix.lower() == ".npz":
        _allow(source, settings, "an .npz file", "kind", "groups", "balanced")
        return _arrays(source, settings, note)
    if path.suffix.lower() in (".npy", ".mat", ".xls", ".xlsx", ".ods", ".pt", ".pkl", ".parquet"):
        raise ValueError(f"{path}: {path.suffix} files are not read; {_FORMS}")
    if source.label is not None:
        _allow(source, settings, "a table", "label", "groups", "ignore", "balanced")
        return _table(source, source.label, settings, note)
    _allow(source, settings, "an edge list (a table needs --label)", "features", "header")
    return LinkTask(standardised(read_graph(path, source.features, source.header, note)), settings)
