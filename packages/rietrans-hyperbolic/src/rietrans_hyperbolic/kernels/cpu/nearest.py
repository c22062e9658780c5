"""A scan for the nearest points. It takes differences, since far out all products cancel."""

import math

import numpy as np
import torch
from torch import Tensor

from rietrans.kernels.cpu import buffers
from rietrans.kernels.cpu.jit import helper, inlined, kernel
from rietrans.kernels.cpu.lanes import Array, any_lane, lane_count, load, splat, store, width
from rietrans.kernels.cpu.threads import parallel
from rietrans_hyperbolic.kernels.cpu.gap import Rows, squared_gap

Points = tuple[Rows, Array]
"""The space parts, and for each its factor to the Poincaré ball and its margin there."""

_BLOCK, _TILES = 256, 4  # columns that stay in the cache, and those in registers, in lanes
_MOST_QUERIES = 1024  # of one task
_EPS = 2.0**-52
_NONE = np.iinfo(np.int64).max


@inlined
def _before(key: float, index: int, other_key: float, other_index: int) -> bool:
    return key < other_key or (key == other_key and index < other_index)


@helper
def _sift(keys: Array, indices: Array, count: int, key: float, index: int) -> None:
    """Replace the top of a heap, which has its farthest there."""
    at = 0
    while 2 * at + 1 < count:
        child = 2 * at + 1
        if child + 1 < count:
            child += _before(keys[child], indices[child], keys[child + 1], indices[child + 1])
        if not _before(key, index, keys[child], indices[child]):
            break
        keys[at], indices[at], at = keys[child], indices[child], child
    keys[at], indices[at] = key, index


@helper
def _offer(x: Points, i: int, y: Points, j: int, n: int, keys: Array, indices: Array) -> None:
    """The key is sinh² of half the distance, as in `reference.distances`, or inf if invalid."""
    a, b = x[0][0][i * x[0][1] :][:n], y[0][0][j * y[0][1] :][:n]
    scalars = x[1][i, 0], x[1][i, 1], y[1][j, 0], y[1][j, 1]
    key = squared_gap(a, b, scalars) / scalars[1] / scalars[3]
    key = key if key < math.inf else math.inf
    if _before(key, j, keys[0], indices[0]):
        _sift(keys, indices, len(keys), key, j)


@inlined
def _place(points: Points, j: int, out: Array) -> None:
    """The position, the margin's root, and a bound on how far `mending` moves the position."""
    (entries, step), scalars, n, square = points[0], points[1], len(out) - 2, 0.0
    for c in range(n):
        out[c] = position = scalars[j, 0] * entries[j * step + c]
        square += position * position
    out[n], out[n + 1] = math.sqrt(scalars[j, 1]), abs(square + scalars[j, 1] - 1) + n * _EPS


@inlined
def _room(gap: Array, block: Array, tile: int, reach: float, slack: float) -> Array:
    """Positive for each column that may be nearer than the farthest so far."""
    n = block.shape[1] - 2
    bound = reach * load(block, (tile, n)) + (load(block, (tile, n + 1)) + slack)
    return bound * bound - gap


@kernel
def _scan(
    x: Points,
    y: Points,
    spans: tuple[int, int, int, int, int],
    outs: tuple[Array, Array],
    room: tuple[Array, Array, Array],
) -> None:
    """The nearest of the columns `first` to `last` for the rows `start` to `stop`."""
    (start, stop, first, last, stride), (keys, indices), (block, own, spare) = spans, outs, room
    n, lanes, k = block.shape[1] - 2, lane_count(block), keys.shape[1]
    for i in range(start, stop):
        _place(x, i, own[i - start])
        own[i - start, n] *= 1 + (2 * n + 8) * _EPS
        keys[i, :], indices[i, :] = math.inf, _NONE
        for j in range(first, first + k):  # invalid points are never offered again
            _offer(x, i, y, j, n, keys[i], indices[i])
    blocks = (last - first - k + _BLOCK - 1) // _BLOCK
    for turn in range(blocks):
        # In strides, or a sorted table would bring ever nearer points.
        column = first + k + turn * stride % blocks * _BLOCK
        for at in range(_BLOCK):
            if column + at < last:
                _place(y, column + at, block[at // lanes, :, at % lanes])
            else:
                block[at // lanes, n, at % lanes] = math.nan
        for i in range(start, stop):
            reach, slack = math.sqrt(keys[i, 0]) * own[i - start, n], own[i - start, n + 1]
            for t in range(0, len(block), _TILES):
                a = b = c = d = splat(block, 0)
                for axis in range(n):
                    p = load(own, (i - start, axis))
                    e, f = load(block, (t, axis)) - p, load(block, (t + 1, axis)) - p
                    g, h = load(block, (t + 2, axis)) - p, load(block, (t + 3, axis)) - p
                    a, b, c, d = a + e * e, b + f * f, c + g * g, d + h * h
                a, b = _room(a, block, t, reach, slack), _room(b, block, t + 1, reach, slack)
                c, d = _room(c, block, t + 2, reach, slack), _room(d, block, t + 3, reach, slack)
                if any_lane(a > 0) | any_lane(b > 0) | any_lane(c > 0) | any_lane(d > 0):
                    store(spare, (0,), a), store(spare, (1,), b)
                    store(spare, (2,), c), store(spare, (3,), d)
                    for at in range(_TILES * lanes):
                        if spare[at // lanes, at % lanes] > 0:
                            _offer(x, i, y, column + t * lanes + at, n, keys[i], indices[i])
                    reach = math.sqrt(keys[i, 0]) * own[i - start, n]
    for i in range(start, stop):  # each heap becomes a sorted row of distances
        for count in range(k - 1, -1, -1):
            key, index = keys[i, 0], indices[i, 0]
            _sift(keys[i], indices[i], count, keys[i, count], indices[i, count])
            keys[i, count] = 2 * math.asinh(math.sqrt(key)) if key < math.inf else math.nan
            indices[i, count] = index - first


def _stride(blocks: int) -> int:
    """One that meets each block once, and soon comes near each."""
    stride = round(0.618 * blocks)
    while math.gcd(stride, blocks) > 1:
        stride += 1
    return stride


def _points(x: Tensor, scalars: Tensor) -> Points:
    return buffers.rows(x), buffers.array(scalars).reshape(-1, 2)


def forward(
    x: Tensor, x_scalars: Tensor, y: Tensor, y_scalars: Tensor, root: float, k: int
) -> tuple[Tensor, Tensor]:
    (rows, n), columns, sets = x.shape[-2:], y.shape[-2], math.prod(x.shape[:-2])
    sides = _points(x, x_scalars), _points(y, y_scalars)
    outs = np.empty((sets * rows, k)), np.empty((sets * rows, k), np.int64)
    # Each task transposes the table, which costs as much as a few dozen queries.
    threads = max(1, torch.get_num_threads() // max(sets, 1))
    parts = min(rows, threads * -(-rows // (threads * _MOST_QUERIES)))
    stride, lanes = _stride(-(-(columns - k) // _BLOCK) or 1), width(np.float64)

    def run(start: int, stop: int) -> None:
        block = buffers.empty(np.float64, _BLOCK // lanes, n + 2)
        room = block, np.empty((-(-rows // parts), n + 2)), np.empty((_TILES, lanes))
        for task in range(start, stop):
            s, part = divmod(task, parts)
            queries = s * rows + rows * part // parts, s * rows + rows * (part + 1) // parts
            _scan(*sides, (*queries, s * columns, (s + 1) * columns, stride), outs, room)

    parallel(run, sets * parts, sets * rows * columns * n)
    distances, indices = (torch.from_numpy(out).view(*x.shape[:-1], k) for out in outs)
    return distances.div_(root).to(x.dtype), indices
