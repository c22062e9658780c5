"""Reads the formats of graphs that networkx knows."""

import re
from pathlib import Path
from typing import Any

import networkx as nx

from rietrans_lab._formats.cells import as_text
from rietrans_lab._formats.opening import MOST_BYTES, format_of, opened, read_text, reporting_damage


def _gml(path: Path) -> Any:
    # As a multigraph, since networkx refuses a repeated edge otherwise.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", read_text(path), count=1)
    graph = nx.parse_gml(text, label=None)
    labels = nx.get_node_attributes(graph, "label")
    return nx.relabel_nodes(graph, labels) if len({*labels.values()}) == len(graph) else graph


def _pajek(path: Path) -> Any:
    lines = [line for line in map(str.strip, read_text(path).split("\n")) if line[:1] not in "%"]
    heads = [i for i, line in enumerate(lines) if line.startswith("*")]
    start = next((i for i in heads if lines[i].lower().startswith("*vertices")), None)
    if start is None:
        raise ValueError(
            f"{path} is not Pajek's, since it has no *Vertices; name an edge list .txt"
        )
    if unread := [
        lines[i]
        for i in heads
        if not re.match(r"(?i)\*(network|vertices|edges|arcs|matrix)\b", lines[i])
    ]:
        raise ValueError(
            f"{path} has Pajek's {unread[0][:20]}, which is not read; save it with *Edges"
        )
    # networkx wants a line for each vertex, and would take a second heading for an edge.
    end = next((i for i in heads if i > start), len(lines))
    vertices = [
        line if len(line.split()) > 1 else f"{line} {line}" for line in lines[start + 1 : end]
    ]
    edges = [line for line in lines[end + 1 :] if not line.startswith("*")]
    graph = nx.parse_pajek([f"*vertices {len(vertices)}", *vertices, *lines[end : end + 1], *edges])
    if sum("id" in said for _, said in graph.nodes(data=True)) < len(vertices):
        raise ValueError(f"{path} has two vertices with one label; give each its own")
    return graph


def _xml(path: Path) -> Any:
    with opened(path, MOST_BYTES) as file:
        return (nx.read_gexf if format_of(path) == ".gexf" else nx.read_graphml)(file)


NETWORKS = {
    ".gml": (_gml, "GML"),
    ".graphml": (_xml, "GraphML"),
    ".gexf": (_xml, "GEXF"),
    ".net": (_pajek, "Pajek's"),
    ".paj": (_pajek, "Pajek's"),
}


def read_network(path: Path) -> list[tuple[str, str, bool]]:
    """The ends of each edge, and whether its weight is zero."""
    reader, what = NETWORKS[format_of(path)]
    with reporting_damage(path, what):
        edges = reader(path).edges(data=True)
    return [
        (as_text(a), as_text(b), said.get("weight", said.get("value")) == 0) for a, b, said in edges
    ]
