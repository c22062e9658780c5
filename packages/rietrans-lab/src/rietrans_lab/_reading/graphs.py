"""A graph from a user's files: its edges, and perhaps features and classes of the nodes."""

import re

import numpy as np
import torch

from rietrans_lab._data.graph import Graph, NodeClasses, distinct_edges
from rietrans_lab._data.labelled import Labelled
from rietrans_lab._data.preparation import Preparation, incomplete, medians_of, note_gaps
from rietrans_lab._data.samples import Array
from rietrans_lab._formats.opening import format_of
from rietrans_lab._formats.pick import holds_arrays
from rietrans_lab._formats.source import EDGE_OPTIONS, Note, Source
from rietrans_lab._reading.from_arrays import read_arrays
from rietrans_lab._reading.labels import missing_names, note_lookalikes
from rietrans_lab._reading.node_table import read_node_table
from rietrans_lab._reading.wanted import Wanted
from rietrans_lab.edges import EdgeList, read_edges
from rietrans_lab.edges._checks import check_spelling

# 7 may be saved as 7.0, 7,00 or 7.000e+00, but 7.000 might mean 7000.
_ROW_NUMBER = re.compile(r"\d{1,18}([.,]0{1,2})?|\d([.,]\d+)?[eE]\+?\d\d?")


def read_edge_list(source: Source, note: Note) -> EdgeList:
    options = {name: getattr(source, name) for name in EDGE_OPTIONS}
    return read_edges(source.path, note=note, **options)


def _row_number(edges: EdgeList, node: int, rows: int) -> int:
    """Features in an array have no names, so each node must be the number of a row."""
    name, first = edges.names[node], edges.first_number
    number = float(name.replace(",", ".")) - first if _ROW_NUMBER.fullmatch(name) else np.nan
    if not (number.is_integer() and 0 <= number < rows):
        raise ValueError(
            f"{edges.place(node)}: the node {name!r} has no features; their {rows} rows are the "
            f"nodes {first} to {first + rows - 1}, and only a table can name others"
        )
    return int(number)


def read_nodes(
    source: Source, wanted: Wanted, isolated: bool, note: Note
) -> tuple[list[str], Labelled, Array]:
    """Their names and features, and the edges as pairs of their places.

    `isolated` says whether a table's nodes that have no edge belong to the graph.
    """
    edges, path = read_edge_list(source, note), source.features
    own = source._replace(path=str(path), header=None, delimiter=None, sample_axis=0)
    if path and (holds_arrays(path) or format_of(path) == ".mtx"):
        data = read_arrays(own, wanted._replace(kind="vectors"), note)
        if data.x.ndim != 2 or source.ignore:
            raise ValueError(
                f"{path} must hold a matrix with a row per node, and takes no --ignore"
            )
        nodes = [str(row + edges.first_number) for row in range(len(data.x))]
        rows = [_row_number(edges, node, len(nodes)) for node in range(len(edges.names))]
        return nodes, data, np.array(rows)[edges.pairs]
    check_spelling(edges)
    note_lookalikes("nodes", edges.names, note)
    nodes, data = sorted(edges.names), Labelled({"vectors": np.empty((len(edges.names), 0))}, {})
    if path:
        nodes, data = read_node_table(own, set(nodes), wanted, isolated, note)
    places = {node: place for place, node in enumerate(nodes)}
    return nodes, data, np.array([places[name] for name in edges.names])[edges.pairs]


def _for_training(source: Source, note: Note) -> tuple[Graph, Labelled]:
    """The result doesn't depend on the order or the direction of the edges."""
    wanted = Wanted(bool(source.missing), "node classes" if source.label else None)
    nodes, data, pairs = read_nodes(source, wanted, bool(source.label), note)
    if source.missing == "drop" and not (kept := ~incomplete(data.x)).all():
        if not kept.any():
            raise ValueError(f"every node of {source.features} has missing values")
        note(f"{(~kept).sum():,} nodes have missing values, and are left out with their edges")
        pairs = (kept.cumsum() - 1)[pairs[kept[pairs].all(1)]]
        nodes, data = [nodes[place] for place in np.flatnonzero(kept)], data.at(kept)
    note_gaps(data.x, "nodes", note)
    edges = distinct_edges(torch.from_numpy(pairs), len(nodes))
    return Graph(nodes, edges, torch.tensor(data.x) if source.features else None), data


def read_graph(source: Source, note: Note) -> Graph:
    """For link prediction, where every node trains, and so counts for a median."""
    graph, data = _for_training(source, note)
    if source.missing != "median":
        return graph
    preparation = Preparation(medians_of(data.x, "vectors", data.columns))
    return graph._replace(features=torch.tensor(preparation.apply(data.x, "vectors")))


def read_node_classes(source: Source, note: Note) -> NodeClasses:
    (graph, data), said = _for_training(source, note), {}
    for flag, what in ("y", "node classes"), ("groups", "groups"):
        if (values := data.said.get(flag)) is not None:
            said[flag] = values.astype(object)
            said[flag][missing_names(what, values, source, note)] = None
    return NodeClasses(graph, said["y"], said.get("groups"), data.said.get("split"), data.columns)
