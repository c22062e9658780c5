"""Draws an embedded hierarchy around the origin."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from rietrans_hierarchy._graph import Array, Name, branch_sizes
from rietrans_lab.internal import figure_in

_MOST_NODES, _MOST_LABELS, _COLOURS = 20_000, 50, 9
_PALETTE = np.array([*(f"C{index}" for index in range(_COLOURS + 1) if index != 7), "C7"])  # grey


def draw(path: Path, c: Array, edges: Array, depths: Array, labels: Sequence[Name]) -> None:
    """From the points' coordinates `c`."""
    parents = np.full(len(c), len(c))
    parents[edges[:, 0]] = edges[:, 1]
    sizes = branch_sizes(parents, depths)
    # The largest branches, and so each drawn node's parent.
    shown = np.lexsort((np.random.default_rng(0).random(len(c)), -sizes))[:_MOST_NODES]
    places, colours = _places(c, shown), _PALETTE[_branches(parents, depths, sizes)]
    below, faint = shown[depths[shown] > 0], float(np.clip(300 / len(shown), 0.08, 0.6))
    title = f"{len(shown):,} of " * (len(shown) < len(c)) + f"{len(c):,} nodes"
    title += ", at their distances from the origin"
    title += f"; directions projected from {c.shape[1]} dimensions" * (c.shape[1] > 2)
    with figure_in(path, 9, 9) as figure:
        axes = figure.subplots()
        lines = list(np.stack([places[below], places[parents[below]]], 1))
        axes.add_collection(
            LineCollection(lines, colors=colours[below], linewidths=0.5, alpha=faint)
        )
        area = faint * 10 + 60 * np.sqrt(sizes[shown] / len(c))
        axes.scatter(
            places[shown, 0], places[shown, 1], area, colours[shown], linewidths=0, zorder=2
        )
        low, high = places[shown].min(0), places[shown].max(0)
        reach = 0.58 * (high - low).max()
        across, up = ((middle - reach, middle + reach) for middle in (low + high) / 2)
        axes.set(xlim=across, ylim=up, aspect="equal", title=title)
        axes.set_axis_off()
        top = shown[np.lexsort((-sizes[shown], depths[shown].clip(max=2)))][:_MOST_LABELS]
        _label(axes, places[top], [_shortened(labels[node]) for node in top], reach)


def _places(c: Array, shown: Array) -> Array:
    """Each keeps its length, and takes its direction from the plane in which those vary most."""
    lengths = np.linalg.norm(c, axis=1, keepdims=True)
    directions = (c / lengths.clip(1e-12))[shown]
    flat = c @ np.linalg.eigh(directions.T @ directions)[1][:, -2:]
    return flat * lengths / np.linalg.norm(flat, axis=1, keepdims=True).clip(1e-12)  # type: ignore[no-any-return]


def _branches(parents: Array, depths: Array, sizes: Array) -> Array:
    """A colour for each of the largest branches that hold at most a third of the nodes."""
    small = np.append(sizes <= max(1, len(sizes) // 3), False)
    heads = np.flatnonzero(small[:-1] & ~small[parents])
    heads = heads[(-sizes[heads]).argsort(kind="stable")[:_COLOURS]]
    colours = np.full(len(sizes) + 1, _COLOURS)
    colours[heads] = np.arange(len(heads))
    for depth in range(1, depths.max() + 1):
        level = np.flatnonzero(depths == depth)
        colours[level] = np.minimum(colours[level], colours[parents[level]])
    return colours[:-1]


def _shortened(name: Name) -> str:
    """In the middle, since the names of siblings often begin alike."""
    text = " ".join(str(name).split())
    return text if len(text) <= 30 else f"{text[:8]}…{text[-21:]}"


def _label(axes: Axes, places: Array, texts: list[str], reach: float) -> None:
    """Each in the nearest free line, while there is one close by."""
    line, taken = 0.036 * reach, np.empty((0, 3))
    for (x, y), text in zip(places, texts, strict=True):
        half = 0.0085 * reach * (len(text) + 1)
        for shift in line * np.array([1, -1, 2, -2, 3, -3]):
            beside = np.abs(taken[:, 0] - x) > taken[:, 2] + half
            if (beside | (np.abs(taken[:, 1] - y - shift) > 0.95 * line)).all():
                taken = np.vstack([taken, [x, y + shift, half]])
                pointer = {"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 0, "shrinkB": 0}
                label = axes.annotate(text, (x, y), (x, y + shift), arrowprops=pointer, fontsize=8)
                label.set(ha="center", va="center")
                label.set_path_effects([withStroke(linewidth=2, foreground="white")])
                break
