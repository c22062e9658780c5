"""The passes of `products.ByProducts`, with a row's columns in the lanes."""

import numpy as np
from torch import Tensor

from rietrans.kernels.cpu import buffers
from rietrans.kernels.cpu.elementary import dot, on_lanes
from rietrans.kernels.cpu.jit import helper, kernel
from rietrans.kernels.cpu.lanes import (
    Array,
    any_lane,
    fabs,
    lane_count,
    read,
    splat,
    sum_lanes,
    write,
)
from rietrans.kernels.cpu.threads import parallel
from rietrans_hyperbolic.kernels import scalars
from rietrans_hyperbolic.kernels.cpu.gap import mending
from rietrans_hyperbolic.kernels.products import ByProducts, Side

Arrays = tuple[Array, Array, Array]

_SCALARS = on_lanes(scalars)
_distance, _distance_gradient = _SCALARS.distance, _SCALARS.distance_gradient
_TINY = 1e-300  # the squared gap below which `distance_gradient` gives no weight


@helper
def _between(p: Arrays, q: Arrays, s: int, i: int, j: int, out: Array) -> None:
    """`reference.between`."""
    a, b = p[0][s, i], q[0][s, j]
    multiple = mending(a, b, (1.0, p[2][s, i], 1.0, q[2][s, j]))
    for k in range(len(a)):
        out[k] = b[k] - a[k] + multiple * (b[k] + a[k])


@kernel
def _finish(
    gaps: Array,
    p: Arrays,
    q: Arrays,
    limits: tuple[float, float],
    out: Array,
    step: Array,
    start: int,
    stop: int,
) -> None:
    (root, near), (rows, columns), lanes = limits, gaps.shape[1:], lane_count(gaps)
    for at in range(start, stop):
        s, i = divmod(at, rows)
        for first in range(0, columns, lanes):
            size = p[1][s, i] + read(q[1], (s, first), gaps)
            gap = size - 2 * read(gaps, (s, i, first), gaps)
            write(gaps, (s, i, first), gap)
            if any_lane(gap < near * size):
                for j in range(first, min(first + lanes, columns)):
                    if gaps[s, i, j] < near * (p[1][s, i] + q[1][s, j]):
                        _between(p, q, s, i, j, step)
                        gaps[s, i, j] = dot(step, step)
        for first in range(0, columns, lanes):
            both = p[2][s, i] * read(q[2], (s, first), gaps)
            write(out, (s, i, first), _distance(read(gaps, (s, i, first), gaps), both, root))


@kernel
def _weigh(
    given: tuple[Array, Array],
    p: Arrays,
    q: Arrays,
    limits: tuple[float, float],
    outs: tuple[Array, ...],
    room: tuple[Array, ...],
    start: int,
    stop: int,
) -> None:
    (weights, d_positions, d_margins, all_pulls), (step, gaps) = outs, room
    (root, near), (rows, columns), lanes = limits, weights.shape[1:], lane_count(weights)
    for at in range(start, stop):
        s, i = divmod(at, rows)
        pulls = total = splat(gaps, 0)
        for first in range(0, columns, lanes):
            both = p[2][s, i] * read(q[2], (s, first), gaps)
            d, grad = read(given[0], (s, i, first), gaps), read(given[1], (s, i, first), gaps)
            gap, weight, pull = _distance_gradient(d, grad, both, root)
            write(gaps, (first,), gap)
            write(weights, (s, i, first), weight)
            if len(all_pulls):
                write(all_pulls, (s, i, first), pull)
            pulls += pull
        d_margins[s, i], own = -sum_lanes(pulls) / p[2][s, i], d_positions[s, i]
        own[:] = 0
        for first in range(0, columns, lanes):
            size = p[1][s, i] + read(q[1], (s, first), gaps)
            if any_lane(read(gaps, (first,), gaps) < near * size):
                for j in range(first, min(first + lanes, columns)):
                    if gaps[j] < near * (p[1][s, i] + q[1][s, j]):
                        _between(p, q, s, i, j, step)
                        for k in range(len(own)):
                            own[k] -= weights[s, i, j] * step[k]
                        weights[s, i, j] = 0
            total += read(weights, (s, i, first), gaps)
        for k in range(len(own)):
            own[k] += sum_lanes(total) * p[0][s, i, k]


@kernel
def _add_columns(
    given: tuple[Array, Array],
    p: Arrays,
    q: Arrays,
    outs: tuple[Array, Array],
    room: tuple[Array, ...],
    start: int,
    stop: int,
) -> None:
    """The columns' part, from what `_weigh` left. A near pair has a pull there, but no weight."""
    (weights, pulls), (d_positions, d_margins), (step, totals, sums) = given, outs, room
    (rows, columns), lanes = weights.shape[1:], lane_count(weights)
    for s in range(start, stop):
        totals[:], sums[:] = 0, 0
        for i in range(rows):
            for first in range(0, columns, lanes):
                weight, pull = read(weights, (s, i, first), sums), read(pulls, (s, i, first), sums)
                write(totals, (first,), read(totals, (first,), sums) + weight)
                write(sums, (first,), read(sums, (first,), sums) + pull)
                if any_lane((fabs(weight) < _TINY) & (fabs(pull) > 0)):
                    for j in range(first, min(first + lanes, columns)):
                        if weights[s, i, j] == 0 and pulls[s, i, j] != 0:
                            _between(p, q, s, i, j, step)
                            gap = dot(step, step)
                            factor = 0 if gap < _TINY else 2 * pulls[s, i, j] / gap
                            for k in range(len(step)):
                                d_positions[s, j, k] += factor * step[k]
        for j in range(columns):
            d_margins[s, j] -= sums[j] / q[2][s, j]
            for k in range(len(step)):
                d_positions[s, j, k] += totals[j] * q[0][s, j, k]


def _arrays(*tensors: Tensor) -> tuple[Array, ...]:
    return tuple(map(buffers.array, tensors))


def finish(products: Tensor, p: Side, q: Side, root: float, near: float, out: Tensor) -> None:
    operands = buffers.array(products), _arrays(*p), _arrays(*q), (root, near), buffers.array(out)
    n, rows = p.positions.shape[-1], p.margins.numel()
    parallel(lambda *span: _finish(*operands, np.empty(n), *span), rows, 100 * out.numel())


def weigh(
    distances: Tensor, grad: Tensor, p: Side, q: Side, root: float, near: float, *outs: Tensor
) -> None:
    sides, rows, columns = (_arrays(*p), _arrays(*q)), _arrays(*outs[:3]), _arrays(*outs[3:])
    pulls, sizes = (
        np.empty(grad.shape if columns else (0, 0, 0)),
        (p.positions.shape[-1], grad.shape[-1]),
    )
    operands = _arrays(distances, grad), *sides, (root, near), (*rows, pulls)
    parallel(
        lambda *span: _weigh(*operands, tuple(map(np.empty, sizes)), *span),
        p.margins.numel(),
        100 * grad.numel(),
    )
    if columns:
        given, lengths = (rows[0], pulls), (*sizes, grad.shape[-1])
        parallel(
            lambda *span: _add_columns(
                given, *sides, columns, tuple(map(np.empty, lengths)), *span
            ),
            len(grad),
            10 * grad.numel(),
        )


_KERNELS = ByProducts(finish, weigh, two_sided=True)
forward, forward_saving, backward = _KERNELS.forward, _KERNELS.forward_saving, _KERNELS.backward
