"""A graph from a user's files: its edges, and perhaps features and classes of the nodes."""

import re

import numpy as np
import torch

from rietrans_lab._data.graph import Graph, NodeClasses, distinct_edges
from rietrans_lab._data.preparation import Preparation, incomplete, medians_of, note_gaps
from rietrans_lab._data.samples import Array
from rietrans_lab._formats.source import EDGE_OPTIONS, Gaps, Note, Source
from rietrans_lab._graphs.features import (
    FeatureRequest,
    Features,
    from_matrix,
    from_table,
    is_matrix,
)
from rietrans_lab._tasks.labels import as_parts, missing_names, note_lookalikes
from rietrans_lab.edges import EdgeList, read_edges

_WITH_POINT = re.compile(r"\d+[.,]0")


def _check_spelling(listed: EdgeList) -> None:
    """pandas saves a column of ids that had gaps as 7.0, and the other as 7."""
    pointed = np.array([_WITH_POINT.fullmatch(name) is not None for name in listed.names])
    whole = pointed[listed.pairs].all(0)
    if whole.sum() != 1:
        return
    others = {listed.names[node] for node in listed.pairs[:, whole.argmin()]}
    for node in listed.pairs[:, whole.argmax()]:
        if (short := listed.names[node][:-2]) in others:
            raise ValueError(
                f"{listed.place(node)}: {listed.names[node]!r} and {short!r} may "
                "be one node or two; save both columns as whole numbers"
            )


def read_edge_list(source: Source, note: Note) -> EdgeList:
    return read_edges(
        source.path, note=note, **{name: getattr(source, name) for name in EDGE_OPTIONS}
    )


def read_nodes(source: Source, asked: FeatureRequest, note: Note) -> tuple[Features, Array]:
    """The nodes with their features, if any, and the edges as pairs of their places."""
    listed = read_edge_list(source, note)
    if source.features and is_matrix(source.features):
        found = from_matrix(source.features, listed, source, asked, note)
        return found, found.places[listed.pairs]
    _check_spelling(listed)
    note_lookalikes("nodes", listed.names, note)
    if source.features:
        found = from_table(source.features, listed, source, asked, note)
    else:
        order = sorted(range(len(listed.names)), key=listed.names.__getitem__)
        nodes, nothing = [listed.names[node] for node in order], np.empty((len(order), 0))
        found = Features(nodes, np.argsort(order), nothing, None, {})
    return found, found.places[listed.pairs]


def _for_training(source: Source, asked: FeatureRequest, note: Note) -> tuple[Graph, Features]:
    """The result doesn't depend on the order or the direction of the edges."""
    found, pairs = read_nodes(source, asked, note)
    if source.missing == "drop" and not (kept := ~incomplete(found.matrix)).all():
        if not kept.any():
            raise ValueError(f"every node of {source.features} has missing values")
        note(f"{(~kept).sum():,} nodes have missing values, and are left out with their edges")
        pairs = (kept.cumsum() - 1)[pairs[kept[pairs].all(1)]]
        found = found._replace(
            nodes=[node for node, stays in zip(found.nodes, kept, strict=True) if stays],
            matrix=found.matrix[kept],
            others={name: values[kept] for name, values in found.others.items()},
        )
    note_gaps(found.matrix, "nodes", note)
    edges = distinct_edges(torch.from_numpy(pairs), len(found.nodes))
    return Graph(found.nodes, edges, torch.tensor(found.matrix) if source.features else None), found


def read_graph(source: Source, note: Note) -> Graph:
    """For link prediction, where every node trains, and so counts for a median."""
    asked = FeatureRequest(Gaps.in_training(source.missing))
    graph, found = _for_training(source, asked, note)
    if source.missing != "median":
        return graph
    preparation = Preparation(medians_of(found.matrix, "vectors", found.columns))
    return graph._replace(features=torch.tensor(preparation.apply(found.matrix, "vectors")))


def read_node_classes(source: Source, note: Note) -> NodeClasses:
    asked = FeatureRequest(Gaps.in_training(source.missing), isolated=True)
    graph, found = _for_training(source, asked, note)

    def names(what: str, flag: str) -> Array:
        missing = missing_names(what, found.others[flag], source, note, of_nodes=True)
        values = found.others[flag].astype(object)
        values[missing] = None
        return values

    def place(node: int) -> str:
        return f"{source.features}: {source.split!r} of the node {graph.nodes[node]!r}"

    y = names("classes", "label")
    groups = names("groups", "groups") if "groups" in found.others else None
    parts = as_parts(found.others["split"], place) if source.split else None
    return NodeClasses(graph, y, groups, parts, found.columns)
