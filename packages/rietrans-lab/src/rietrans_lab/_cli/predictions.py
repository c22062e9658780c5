"""What each kind of saved model predicts for a user's file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rietrans_lab._data.preparation import note_gaps
from rietrans_lab._data.recordings import Recording
from rietrans_lab._formats.csv_output import Record, class_records
from rietrans_lab._formats.pick import holds_arrays
from rietrans_lab._formats.source import EDGE_OPTIONS, Note, Source
from rietrans_lab._links.model import LinkModel
from rietrans_lab._nodes.model import NodeModel
from rietrans_lab._reading.graphs import read_edge_list, read_nodes
from rietrans_lab._reading.wanted import Wanted
from rietrans_lab._samples.digits import digits
from rietrans_lab._samples.reading import read_samples
from rietrans_lab._samples.regressor import RiemannianRegressor
from rietrans_lab._samples.saved import SampleModel
from rietrans_lab._saved import Model
from rietrans_lab._tasks.descriptions import Description

_ON_GAPS = ", or train with --missing median"


def _wanted(model: SampleModel) -> Wanted:
    fitted, columns = model._fitted, list(getattr(model, "feature_names_in_", ())) or None
    kind, shape = fitted.kind, fitted.shape
    if fitted.preparation.pooled:
        kind, shape = "signals", (shape[1], 0)
    return Wanted(bool(model.missing), None, _ON_GAPS, kind, shape, columns, model.channels_)


def _samples(
    model: SampleModel, saved: Description, source: Source, note: Note
) -> Iterator[Record]:
    source, wanted = (
        source._replace(domains=source.domains or saved.get("domains_from")),
        _wanted(model),
    )
    if source.path == "digits":
        source.allow_only("a bundled set", "trust_units")
        data = digits()
    else:
        if source.channels_last is None and holds_arrays(Path(source.path)):
            source = source._replace(channels_last=saved.get("channels_last"))
        data = read_samples(source, wanted, note)
    x: Any = data.views.get(wanted.kind or "vectors", data.x)
    note_gaps(x, "samples", note)
    if data.channels and data.rate:
        x = Recording(x, data.channels, data.rate)
    domains = data.said.get("domains")
    if (
        domains is not None
        and model.domains_
        and (new := set(domains.tolist()) - set(model.domains_))
    ):
        note(f"new domains are centred by their samples here: {sorted(new)[:10]}")
    model.set_params(check_units=not source.trust_units)
    if isinstance(model, RiemannianRegressor):
        return ({"value": value} for value in model.predict(x, domains).tolist())
    return class_records(model.classes_, model.predict_proba(x, domains))


def _links(model: LinkModel, source: Source, note: Note) -> Iterator[Record]:
    source.allow_only("a graph's pairs of nodes", *EDGE_OPTIONS)
    known = set(model.nodes)
    # Each row asks for a score, whatever else it holds.
    asked = source._replace(keep=(*source.keep, *model.nodes), weight=source.weight or "none")
    listed = read_edge_list(asked, note)
    for node, name in enumerate(listed.names):
        if name not in known:
            raise ValueError(
                f"{listed.place(node)}: the node {name!r} is not in the graph that the model embeds"
            )
    pairs = [(listed.names[a], listed.names[b]) for a, b in listed.pairs.tolist()]
    return (
        {"source": first, "target": second, "probability": p}
        for (first, second), p in zip(pairs, model.predict_proba(pairs).tolist(), strict=True)
    )


def _nodes(model: NodeModel, source: Source, note: Note) -> Iterator[Record]:
    if source.features is None:
        raise ValueError(
            "the model classifies a graph's nodes; give the edge list as PATH, and the nodes' "
            "features with --features FILE"
        )
    source.allow_only("a graph", *EDGE_OPTIONS, "features", "trust_units")
    model.check_units = not source.trust_units
    wanted = Wanted(model._preparation.medians is not None, None, _ON_GAPS, columns=model.columns)
    nodes, data, pairs = read_nodes(source, wanted, True, note)
    note_gaps(data.x, "nodes", note)
    return class_records(model.classes, model.predict_proba(data.x, pairs), nodes)


def predictions(model: Model, saved: Description, source: Source, note: Note) -> Iterator[Record]:
    if isinstance(model, LinkModel):
        return _links(model, source, note)
    if isinstance(model, NodeModel):
        return _nodes(model, source, note)
    return _samples(model, saved, source, note)
