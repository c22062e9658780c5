"""Reads the samples for which a saved model is to predict."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from rietrans.plugins import Kind
from rietrans_lab._data.preparation import note_gaps
from rietrans_lab._data.recordings import Recording
from rietrans_lab._data.samples import Array
from rietrans_lab._formats.pick import holds_arrays, read_bundle
from rietrans_lab._formats.source import Gaps, Note, Source
from rietrans_lab._formats.table import Table
from rietrans_lab._samples.digits import digits
from rietrans_lab._samples.reading.from_arrays import samples_first
from rietrans_lab._samples.reading.from_table import open_table


class Wanted(NamedTuple):
    """What a model takes."""

    kind: Kind
    shape: tuple[int, ...]
    """Of a training sample. Only signals may differ from it, in their last axis."""
    columns: list[str]
    channels: list[str] | None
    gaps: Gaps
    channels_last: bool = False
    """Whether its training data had them so."""

    def sample_axes(self, shape: tuple[int, ...], channels_last: bool | None) -> list[int]:
        """The axes without which an array has the shape of one sample."""
        rests = [shape[:axis] + shape[axis + 1 :] for axis in range(len(shape))]
        if channels_last:
            rests = [(*rest[:-2], *rest[:-3:-1]) for rest in rests]
        if self.kind == "vectors":
            return [i for i, rest in enumerate(rests) if math.prod(rest) == math.prod(self.shape)]
        channels = math.prod(self.shape[:-1])
        axes = [i for i, rest in enumerate(rests) if math.prod(rest[:-1]) == channels]
        exact = [i for i in axes if rests[i][-1:] == self.shape[-1:]]
        return exact if exact or self.kind == "covariances" else axes


def _by_position(table: Table, wanted: Wanted) -> Array:
    """From a table that has only the features, or has them where its headless twin had."""
    headings, features = table.header.cells, wanted.columns
    if len(headings) == len(features):
        return table.numbers(headings, wanted.gaps)
    if set(features) <= set(headings):
        return table.numbers(features, wanted.gaps)
    raise ValueError(
        f"{table.sheet.path} has {len(headings)} columns; with --no-header it must hold just the "
        f"model's {len(features)} features, in their order in training"
    )


def read_unlabelled(source: Source, wanted: Wanted, note: Note) -> tuple[Any, Array | None]:
    """The samples, and their domains if the source names them."""
    path, name = Path(source.path), source.domains
    arrays = source.path == "digits" or holds_arrays(path)
    if arrays and source.header is not None:
        raise ValueError("--header and --no-header apply only to tables and to pairs of nodes")
    if source.path == "digits":
        if name:
            raise ValueError("the model needs each sample's domain, which digits doesn't have")
        source.allow_only("a bundled set", "trust_units")
        views, _ = digits()
        return views.get(wanted.kind, views["vectors"]), None
    if arrays:
        source.allow_only(
            "a file of arrays", "x", "sample_axis", "domains", "channels_last", "trust_units"
        )
        bundle = read_bundle(path, note, wanted.channels)
        if name and not bundle.find(name):
            raise ValueError(
                f"the model needs each sample's domain, but {path} has no array {name!r}, only "
                f"{bundle.listing()}; name one with --domains, or save it in an .npz file"
            )
        if source.channels_last is None and wanted.channels_last and not bundle.kind:
            source = source._replace(channels_last=True)
        x = samples_first(
            bundle,
            source,
            wanted.gaps,
            lambda shape: wanted.sample_axes(shape, source.channels_last),
        )
        note_gaps(x, "samples", note)
        domains = bundle.one_per_sample(name, "--domains") if name else None
        return Recording(
            x, bundle.channels, bundle.rate
        ) if bundle.channels and bundle.rate else x, domains
    if not wanted.columns:
        raise ValueError(
            f"the model was trained on arrays, so {path} must be an .npz, .npy, .mat, .ts or "
            "-epo.fif file"
        )
    source.allow_only("a table", "header", "delimiter", "domains", "trust_units")
    table = open_table(source, [*wanted.columns, *filter(None, [name])], note)
    by_name = source.header is not False
    x = table.numbers(wanted.columns, wanted.gaps) if by_name else _by_position(table, wanted)
    note_gaps(x, "samples", note)
    return x, table.names(table.column(name), Gaps()) if name else None
