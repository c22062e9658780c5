"""Decides what a user's path and options ask `rietrans train` to learn from."""

from pathlib import Path

from rietrans_lab._data.graph import Graph, NodeClasses, standardised
from rietrans_lab._data.labelled import Labelled
from rietrans_lab._formats.graph_files import GRAPH_FORMATS
from rietrans_lab._formats.opening import format_of
from rietrans_lab._formats.pick import FORMS, graph_files, holds_arrays
from rietrans_lab._formats.source import EDGE_OPTIONS, Note, Source
from rietrans_lab._reading.graphs import read_graph, read_node_classes
from rietrans_lab._samples.digits import digits
from rietrans_lab._samples.reading import read_labelled


def read_source(source: Source, note: Note, regress: bool) -> Labelled | Graph | NodeClasses:
    path = Path(source.path)
    if source.path == "digits":
        source.allow_only("a bundled set")
        return digits()
    if not path.exists():
        raise ValueError(f"{path} does not exist; {FORMS}")
    if path.is_dir():
        edges, features = graph_files(path)
        source.allow_only("a graph's folder", *EDGE_OPTIONS)
        return read_graph(source._replace(path=str(edges), features=features), note)
    if (form := format_of(path)) == ".npy":
        raise ValueError(f"{path}: an .npy file has no labels to train on; {FORMS}")
    table = source.label is not None and not source.features
    if table and (source.source or form in GRAPH_FORMATS):
        raise ValueError(f"{path} holds edges; give the nodes' labels with --features FILE")
    if form == ".arff" and not (table or source.source):
        raise ValueError(f"{path} is a table in ARFF; name its classes with --label COLUMN")
    if holds_arrays(path) or table:
        return read_labelled(source, note, regress)
    options = *EDGE_OPTIONS, "features", *(("ignore", "missing") if source.features else ())
    if source.label is not None and source.features:
        source.allow_only("classes of nodes", *options, "label", "groups", "split", "drop_label")
        return read_node_classes(source, note)
    source.allow_only("an edge list (a table needs --label)", *options)
    return standardised(read_graph(source, note))
