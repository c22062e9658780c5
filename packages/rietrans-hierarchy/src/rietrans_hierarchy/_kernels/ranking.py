"""One epoch of training, on points (x, h) of the upper half-space.

Seen from u, a node v ranks by q = ‖(x, h)ᵤ − (x, h)ᵥ‖² / hᵥ. The loss of u is the mean over its
ancestors a of log(1 + Σ (q_a / q_w)⁴). The sum is over its *rivals* w: the nearest wrong nodes that
are known. A node's row holds h, then x, then zeros up to a whole number of lanes.
"""

import math

import numpy as np

from rietrans.kernels.cpu.jit import helper, inlined, kernel
from rietrans.kernels.cpu.lanes import Array, at_least, load, splat, store, sum_lanes
from rietrans_hierarchy._kernels.closure import Lists

RIVALS, GUESSES = 8, 8
_MOMENTUM = 0.9
_DAMPING = 1e-4  # or a node whose loss is nearly 0 would go on at full speed, and fly off
_LOWEST, _TINY = 1e-32, 1e-300

Known = tuple[Array, Array, Array]
"""u, its ancestors and then wrong nodes; their squared gaps from u; and their q."""

Sums = tuple[Array, Array]
"""Each node's gradient by the gaps; and its stiffness in x, that in log h, and its pull on hᵥ."""


@inlined
def _scramble(state: Array) -> Array:
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@inlined
def _pick(state: Array, count: int) -> Array:
    return np.int64((state >> np.uint64(32)) * np.uint64(count) >> np.uint64(32))


@inlined
def _guess(state: Array, kind: int, node: int, rivals: Array, neighbours: Lists) -> Array:
    """By `kind`: any node, a rival of `node`, or twice as often its parent or child."""
    first, count = neighbours[0][node], neighbours[0][node + 1] - neighbours[0][node]
    if kind == 0 or not count:
        return _pick(state, len(rivals))
    if kind == 1:
        return rivals[node, _pick(state, RIVALS)]
    return neighbours[1][first + _pick(state, count)]


@inlined
def _rank(z: Array, known: Known, wrong: int, count: int) -> None:
    """Measure the known nodes, and sort those from `wrong` on, which are nearly in order."""
    nodes, squares, q = known
    for i in range(1, count):
        total = splat(z, 0)
        for t in range(z.shape[1]):
            gap = load(z, (nodes[0], t)) - load(z, (nodes[i], t))
            total += gap * gap
        squares[i] = sum_lanes(total) + _TINY
        q[i] = squares[i] / z[nodes[i], 0, 0]
    for i in range(wrong + 1, count):
        j, node, square, key = i, nodes[i], squares[i], q[i]
        while j > wrong and q[j - 1] > key:
            nodes[j], squares[j], q[j] = nodes[j - 1], squares[j - 1], q[j - 1]
            j -= 1
        nodes[j], squares[j], q[j] = node, square, key


@helper
def _add_forces(z: Array, known: Known, wrong: int, count: int, sums: Sums) -> None:
    (nodes, squares, weights), (gradients, totals), u = known, sums, known[0][0]
    unit, rivalry, pull, share = weights[wrong], _TINY, 0.0, 1 / (wrong - 1)
    for i in range(1, count):
        weights[i] = min(unit / weights[i], 1e25) ** 4
        rivalry += weights[i] * (i >= wrong)
    for i in range(1, wrong):
        weights[i] = share * rivalry / (weights[i] + rivalry)
        pull += weights[i]
    for i in range(1, count):
        v, inverse = nodes[i], 1 / squares[i]
        weight = weights[i] if i < wrong else weights[i] * (-pull / rivalry)
        for t in range(z.shape[1]):
            force = weight * inverse * (load(z, (u, t)) - load(z, (v, t)))
            store(gradients, (u, t), load(gradients, (u, t)) + force)
            store(gradients, (v, t), load(gradients, (v, t)) - force)
        mass = abs(weight) + _DAMPING * share * (i < wrong)
        totals[u, 0] += mass * inverse
        totals[v, 0] += mass * inverse
        totals[v, 1] += mass
        totals[v, 2] += weight
    totals[u, 1] += 2 * pull + _DAMPING


@kernel
def add_gradients(
    z: Array,
    ancestors: Lists,
    neighbours: Lists,
    rivals: Array,
    state: Array,
    sums: Sums,
    known: Known,
    seen_by: Array,
) -> None:
    """Of every node's loss. Each also tries a few new rivals, and keeps the nearest."""
    nodes = known[0]
    seen_by[:] = -1
    for u in range(len(z)):
        first, right = ancestors[0][u], ancestors[0][u + 1] - ancestors[0][u]
        nodes[0], seen_by[u], count = u, u, 1
        for i in range(right + RIVALS + GUESSES if right else 0):
            if i < right:
                v = ancestors[1][first + i]
            elif i < right + RIVALS:
                v = rivals[u, i - right]
            else:
                state = _scramble(state)
                node, state = nodes[_pick(state, count)], _scramble(state)
                v = _guess(state, (i - right) % 4, node, rivals, neighbours)
            nodes[count] = v
            count += seen_by[v] != u
            seen_by[v] = u
        if count > 1 + right:
            _rank(z, known, 1 + right, count)
            count = min(count, 1 + right + RIVALS)
            for i in range(1 + right, count):
                rivals[u, i - 1 - right] = nodes[i]
            _add_forces(z, known, 1 + right, count, sums)


@kernel
def step(z: Array, sums: Sums, speeds: Array, rate: float, lift: float) -> None:
    """x moves a share of the way to the nodes that matter, at any scale, and h by a factor."""
    gradients, totals = sums
    for v in range(len(z)):
        h, rising = z[v, 0, 0], speeds[v, 0, 0]
        slope = (gradients[v, 0, 0] * h - totals[v, 2] / 2) / (totals[v, 1] + _TINY)
        share = rate / (totals[v, 0] + _TINY)
        for t in range(z.shape[1]):
            speed = _MOMENTUM * load(speeds, (v, t)) - share * load(gradients, (v, t))
            store(speeds, (v, t), speed)
            store(z, (v, t), -at_least(-at_least(load(z, (v, t)) + speed, -1), -1))  # within ±1
            store(gradients, (v, t), 0)
        speeds[v, 0, 0] = _MOMENTUM * rising - lift * slope
        z[v, 0, 0] = min(max(h * math.exp(speeds[v, 0, 0]), _LOWEST), 1.0)
        totals[v, :] = 0
