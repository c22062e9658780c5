"""Reads Matrix Market files, and the formats that networkx knows, as data frames of edges."""

import io
import re
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd
import scipy.io
import scipy.sparse

from rietrans_lab._data.samples import check_size
from rietrans_lab._formats import opening
from rietrans_lab._formats.cells import is_number
from rietrans_lab._formats.opening import MOST_LINES, read_text, reporting_damage, too_large


def read_mtx(path: Path) -> Any:
    """The entries that are not zero, as a `coo_array`."""
    data = read_text(path).strip().encode() + b"\n"
    with reporting_damage(path, "a Matrix Market file"):
        rows, columns, entries, form, *_ = scipy.io.mminfo(io.BytesIO(data))
        if form == "array":
            check_size(str(path), (rows, columns))
        elif entries > MOST_LINES:
            raise too_large(path, MOST_LINES, "entries")
        matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(data), spmatrix=False))
    matrix.eliminate_zeros()
    return matrix


def _by_names(path: Path, graph: Any, *keys: str) -> Any:
    """By the first of these attributes that every node has. Texts that repeat leave the ids."""
    each = (nx.get_node_attributes(graph, key) for key in keys)
    names: dict[Any, Any] = next((found for found in each if len(found) == len(graph)), {})
    if len({*names.values()}) == len(names):
        return nx.relabel_nodes(graph, names)
    if any(is_number(str(name)) for name in names.values()):  # an id could pass for one
        raise ValueError(f"{path} has two nodes with one label; give each its own")
    return graph


def _gml(path: Path) -> Any:
    # As a multigraph, since networkx refuses a repeated edge otherwise.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", read_text(path), count=1)
    text = re.sub(r"(?m) (NaN|-?Inf)$", lambda found: found[0].upper(), text)  # igraph's
    return _by_names(path, nx.parse_gml(text, label=None), "label", "name")


def _pajek(path: Path) -> Any:
    text = re.sub(r"(?im)^[ \t]*(%.*|\*network\b.*)?(\n|\Z)", "", read_text(path))
    start, *parts = re.split(r"(?im)^[ \t]*\*(\w+).*\n?", text)
    heads, blocks = [head.lower() for head in parts[::2]], parts[1::2]
    if start or heads[:1] != ["vertices"] or not {*heads[1:]} <= {"edges", "arcs", "matrix"}:
        raise ValueError(f"{path} must have Pajek's *Vertices, and then *Edges, *Arcs or *Matrix")
    # networkx wants a label for each vertex, and would take a second heading for an edge.
    vertices = [line if line.split()[1:] else f"{line} {line}" for line in blocks[0].splitlines()]
    edges = [f"*{heads[-1]}", *"".join(blocks[1:]).splitlines()] if heads[1:] else []
    graph = nx.parse_pajek([f"*vertices {len(vertices)}", *vertices, *edges])
    if len(nx.get_node_attributes(graph, "id")) < len(vertices):
        raise ValueError(f"{path} has two vertices with one label; give each its own")
    return graph


def _graphml(path: Path) -> Any:
    with opening.opened(path, opening.MOST_BYTES) as file:
        return _by_names(path, nx.read_graphml(file), "name")


_NETWORKS = {".gml": (_gml, "GML"), ".graphml": (_graphml, "GraphML"), ".net": (_pajek, "Pajek's")}
GRAPH_FORMATS = ".mtx", *_NETWORKS


def read_graph_file(path: Path) -> pd.DataFrame:
    """Its `attrs` say whether the nodes count from 1, and whether they are of two kinds."""
    if (form := opening.format_of(path)) == ".mtx":
        matrix = read_mtx(path)
        frame = pd.DataFrame({"source": matrix.row + 1, "target": matrix.col + 1})
        frame.attrs["bipartite"] = matrix.shape[0] != matrix.shape[1]
    else:
        with reporting_damage(path, _NETWORKS[form][1]):
            edges = _NETWORKS[form][0](path).edges(data=True)
        keys = "weight", "Weight", "value"
        rows = [(a, b, next((said[k] for k in keys if k in said), None)) for a, b, said in edges]
        frame = pd.DataFrame(rows, columns=["source", "target", "weight"], dtype=object)
    frame.attrs["first_number"] = int(form in (".mtx", ".net"))
    return frame
