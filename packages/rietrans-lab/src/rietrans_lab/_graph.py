"""A graph from a user's files: an edge list, and perhaps features of the nodes."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rietrans_lab._arrays import read_matrix
from rietrans_lab._edge_list import EdgeList, read_edge_list
from rietrans_lab._edge_split import distinct
from rietrans_lab._samples import Array
from rietrans_lab._table import Note, note_lookalikes, read_node_table

# 7 may be saved as 7.0, 7,00 or 7.000e+00, but 7.000 might mean 7000.
_ROW_NUMBER = re.compile(r"\d{1,18}([.,]0{1,2})?|\d([.,]\d+)?[eE]\+?\d\d?")
_WITH_POINT = re.compile(r"\d+[.,]0")


class Graph(NamedTuple):
    nodes: list[str]
    edges: Tensor
    """Distinct and undirected, [E, 2], sorted, with the smaller node first and without loops."""
    features: Tensor | None


def _row_numbers(path: Path, listed: EdgeList, rows: int) -> Array:
    """Features in an array have no names, so each node must be the number of a row."""
    numbers = []
    for node, name in enumerate(listed.names):
        number = float(name.replace(",", ".")) if _ROW_NUMBER.fullmatch(name) else np.nan
        if not (number.is_integer() and number < rows):
            raise ValueError(
                f"{path}, line {listed.first_line(node)}: the node {name!r} has no features; their "
                f"{rows} rows are the nodes 0 to {rows - 1}, and only a CSV file can name others"
            )
        numbers.append(int(number))
    return np.array(numbers)


def _check_spelling(path: Path, listed: EdgeList) -> None:
    """pandas saves a column of ids that had gaps as 7.0, and the other as 7."""
    pointed = np.array([_WITH_POINT.fullmatch(name) is not None for name in listed.names])
    whole = pointed[listed.pairs].all(0)
    if whole.sum() != 1:
        return
    others = {listed.names[node] for node in listed.pairs[:, whole.argmin()]}
    for node in listed.pairs[:, whole.argmax()]:
        if (short := listed.names[node][:-2]) in others:
            raise ValueError(
                f"{path}, line {listed.first_line(node)}: {listed.names[node]!r} and {short!r} may "
                "be one node or two; save both columns as whole numbers"
            )


def read_graph(path: Path, features: Path | None, header: bool | None, note: Note) -> Graph:
    """The result doesn't depend on the order or the direction of the edges."""
    listed, matrix = read_edge_list(path, header, note), None
    if features and features.suffix.lower() in (".npy", ".npz"):
        matrix = read_matrix(features)
        nodes, numbers = list(map(str, range(len(matrix)))), _row_numbers(path, listed, len(matrix))
    else:
        _check_spelling(path, listed)
        note_lookalikes("nodes", listed.names, note)
        order = sorted(range(len(listed.names)), key=listed.names.__getitem__)
        nodes, numbers = [listed.names[node] for node in order], np.argsort(order)
        if features:
            matrix = read_node_table(features, nodes, note)
    edges = distinct(torch.from_numpy(numbers[listed.pairs]), len(nodes))
    return Graph(nodes, edges, None if matrix is None else torch.tensor(matrix.astype(float)))


def standardised(graph: Graph) -> Graph:
    """Features in any units, brought to about one unit from the origin."""
    if (features := graph.features) is None:
        return graph
    centred, spread = features - features.mean(0), features.std(0, correction=0)
    varies = spread > 1e-12 * features.abs().amax(0)
    scaled = torch.where(varies, centred / spread, 0) / math.sqrt(features.shape[1])
    return graph._replace(features=scaled.float())


def _only(folder: Path, suffix: str) -> Path:
    found = sorted(
        path
        for path in folder.iterdir()
        if path.name.lower().endswith(suffix) and not path.name.startswith(".")
    )
    if len(found) != 1:
        have = ", ".join(path.name for path in found) or "none"
        raise ValueError(f"{folder} must hold exactly one *{suffix} file, but has {have}")
    return found[0]


def read_graph_folder(folder: Path, header: bool | None, note: Note) -> Graph:
    return read_graph(_only(folder, ".edges.csv"), _only(folder, ".feats.npz"), header, note)
