"""The response's work on each point and on each weight, before the pairs and after them."""

from typing import Any

from rietrans.kernels.cpu.elementary import on_lanes
from rietrans.kernels.cpu.jit import helper, kernel
from rietrans.kernels.cpu.lanes import Array, lane_count, load, plain, read, splat, sum_lanes, write
from rietrans_hyperbolic.kernels import scalars

_SCALARS = on_lanes(scalars)
_of_point, _of_weight = _SCALARS.of_point, _SCALARS.of_weight


@helper
def _square(row: Array, table: Array) -> Any:
    even = odd = splat(table, 0)  # two chains of additions overlap
    lanes = lane_count(table)
    for j in range(0, len(row), 2 * lanes):
        entries = read(row, (j,), table)
        even += entries * entries
        if j + lanes < len(row):
            entries = read(row, (j + lanes,), table)
            odd += entries * entries
    return sum_lanes(even + odd)


@kernel
def of_points(
    c: Array, root: float, limit: float, out: Array, table: Array, start: int, stop: int
) -> None:
    """Fill `out` [6, M], for the points in the given range of lanes."""
    lanes = lane_count(table)
    for first in range(start * lanes, stop * lanes, lanes):
        for i in range(min(lanes, len(c) - first)):
            table[0, i] = _square(c[first + i], table)
        results = _of_point(load(table, (0,)), root, limit)
        for k in range(6):
            write(out, (k, first), results[k])


@kernel
def of_weights(
    weight: Array, bias: Array, limits: tuple[float, float, float], out: Array, table: Array
) -> None:
    """Fill `out` [C, 4, tiles, lanes] from `weight` [K, C, n]. The padding has zero weights."""
    (count, channels), (root, limit, least) = bias.shape, limits
    for c in range(channels):
        rows = plain(out[c])
        for first in range(0, rows.shape[1], lane_count(table)):
            for i in range(lane_count(table)):
                k = first + i
                table[0, i] = _square(weight[k, c], table) if k < count else 0.0
                table[1, i] = bias[k, c] if k < count else 0.0
            results = _of_weight(load(table, (0,)), load(table, (1,)), root, limit, least)
            for j in range(4):
                write(rows, (j, first), results[j])


@kernel
def add_multiples(x: Array, factors: Array, out: Array, start: int, stop: int) -> None:
    """out[i] += factors[i] · x[i]."""
    for i in range(start, stop):
        for j in range(0, x.shape[1], lane_count(x)):
            write(out, (i, j), read(out, (i, j), x) + load(factors, (i,)) * read(x, (i, j), x))
