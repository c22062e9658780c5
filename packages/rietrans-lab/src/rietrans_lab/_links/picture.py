"""Draws an embedding in the Poincaré disk."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle
from matplotlib.patheffects import AbstractPathEffect, withStroke

from rietrans_lab._data.samples import Array
from rietrans_lab._links.model import LinkModel
from rietrans_lab._tasks.pictures import figure_in, short_name

_MOST_EDGES = 20_000
_NAMED_NODES = 40


def disk_positions(model: LinkModel, nodes: Array) -> Array:
    """The nodes around their mean, seen along their two main directions, in the Poincaré disk.

    In two dimensions of hyperbolic space this keeps every distance.
    """
    manifold = model.manifold
    points = manifold.exp0(torch.tensor(model.coordinates[nodes], dtype=torch.float64))
    centre, origin = manifold.mean(points), manifold.origin(dtype=torch.float64)
    c = manifold.to_coords(manifold.transport(centre, origin, manifold.log(centre, points)))
    c = torch.nn.functional.pad(c, (0, 1))  # a second direction, also for a line
    flat = c @ torch.linalg.eigh(c.T @ c)[1][:, -2:]
    length = torch.linalg.vector_norm(flat, dim=-1, keepdim=True).clamp_min(1e-12)
    return np.asarray(flat * (length / 2).tanh() / length)


def _nodes_to_name(places: Array, by_degree: Array) -> list[int]:
    """The most central node and those with the most edges, where their names have room."""
    named = [int(np.linalg.norm(places, axis=1).argmin())]
    for index in by_degree[: -_NAMED_NODES - 1 : -1]:
        if (np.abs(places[named] - places[index]) > (0.2, 0.035)).any(1).all():
            named.append(index)
    return named


def draw_disk(path: Path, model: LinkModel, edges: Array, title: str) -> None:
    degrees = np.bincount(edges.ravel(), minlength=len(model.nodes))
    if len(edges) > _MOST_EDGES:
        title += f" ({_MOST_EDGES:,} of {len(edges):,} edges)"
        edges = np.random.default_rng(0).choice(edges, _MOST_EDGES, replace=False)
    nodes, ends = np.unique(edges, return_inverse=True)
    places, faint = disk_positions(model, nodes), float(np.clip(300 / len(edges), 0.15, 0.6))
    halo: list[AbstractPathEffect] = [withStroke(linewidth=2, foreground="white")]
    with figure_in(path, 8, 8) as figure:
        axes = figure.subplots()
        axes.add_patch(Circle((0, 0), 1, fill=False))
        lines = list(places[ends.reshape(-1, 2)])
        axes.add_collection(LineCollection(lines, colors="grey", linewidths=0.4, alpha=faint))
        order = degrees[nodes].argsort(kind="stable")
        shade = np.log(degrees[nodes][order])
        axes.scatter(
            places[order, 0], places[order, 1], s=faint * (10 + 30 * shade), c=shade, zorder=2
        )
        for index in _nodes_to_name(places, order):
            name = short_name(model.nodes[nodes[index]])
            axes.annotate(name, tuple(places[index]), fontsize=8, path_effects=halo)
        axes.set(xlim=(-1.02, 1.02), ylim=(-1.02, 1.02), aspect="equal", title=title)
        axes.set_axis_off()
