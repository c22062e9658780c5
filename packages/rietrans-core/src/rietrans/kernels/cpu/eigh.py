"""The symmetric eigensolver: Householder reduction and implicit QL, one matrix per lane.

It works in float64 for either dtype. That is still faster than Jacobi in float32, and it makes the
small eigenvalues of a float32 matrix as accurate as its entries allow.
"""

import math

import numpy as np
import torch
from torch import Tensor

from rietrans.kernels import reference
from rietrans.kernels.checks import FAR
from rietrans.kernels.cpu import buffers
from rietrans.kernels.cpu.householder import collect_reflectors, tridiagonalise
from rietrans.kernels.cpu.jit import helper, inlined, kernel
from rietrans.kernels.cpu.lanes import (
    Array,
    any_lane,
    copysign,
    epsilon,
    fabs,
    load,
    splat,
    sqrt,
    store,
    where,
    width,
)
from rietrans.kernels.cpu.threads import parallel

_ITERATIONS = 30
_LARGEST = 96  # beyond this the lanes leave the cache, and LAPACK's blocked solver is faster
_LARGEST_ALONE = 40  # one matrix costs as much as a whole tile of them
_NEGLIGIBLE = 1e-200  # a square, against entries scaled to 1


@helper
def read_lane(x: Array, strict: bool, a: Array, lane: int) -> float:
    """Put the lower triangle of x's symmetric part, over a power of two, in one lane of a.

    Return that power; or NaN, leaving zeros, if x is not finite or fails the `strict` check.
    """
    size = skew = diagonal = nan_if_bad = 0.0
    for i in range(len(x)):
        diagonal = max(diagonal, abs(x[i, i]))
        for j in range(i + 1):
            lower, upper = 0.5 * np.float64(x[i, j]), 0.5 * np.float64(x[j, i])
            a[i, j, lane] = lower + upper
            size, skew = max(size, abs(lower + upper)), max(skew, abs(lower - upper))
            nan_if_bad += 0 * (lower + upper)
    good = nan_if_bad == 0 and not (strict and 2 * skew > FAR * diagonal)
    power = min(max(math.frexp(size)[1], -1000), 1000) if good else 0
    shrink = math.ldexp(1.0, -power)
    for i in range(len(x)):
        for j in range(i + 1):
            a[i, j, lane] = a[i, j, lane] * shrink if good else 0.0
    return 1 / shrink if good else math.nan


@helper
def _diagonalise(d: Array, e: Array, z: Array, tolerance: float) -> None:
    """Implicit QL with Wilkinson's shift. The rows of z become the eigenvectors."""
    n = len(d)
    for _ in range(_ITERATIONS * n):
        # Each lane works on its own first unreduced block, from `top` to `end`.
        top = end = split = splat(d, n - 1)
        first = second = coupling = splat(d, 1)
        lowest = n - 1
        for i in range(n - 2, -1, -1):
            here, below, beside = load(d, (i,)), load(d, (i + 1,)), load(e, (i,))
            coupled = fabs(beside) > tolerance * (fabs(here) + fabs(below) + 1e-3)
            store(e, (i,), where(coupled, beside, 0))
            top, end, split = (
                where(coupled, i, top),
                where(coupled, split, end),
                where(coupled, split, i),
            )
            first, second = where(coupled, here, first), where(coupled, below, second)
            coupling = where(coupled, beside, coupling)
            lowest = i if any_lane(coupled) else lowest
        if lowest == n - 1:
            break
        half, square = 0.5 * (second - first), coupling * coupling
        shift = first - square / (half + copysign(sqrt(half * half + square), half))
        g, carry = load(d, (n - 1,)) - shift, splat(d, 0)
        sin = cos = splat(d, 1)
        for i in range(n - 2, lowest - 1, -1):
            inside = (end > i) & (top < i + 1)
            here, below, beside = load(d, (i,)), load(d, (i + 1,)) - carry, load(e, (i,))
            f, b = sin * beside, cos * beside
            square = f * f + g * g
            length = sqrt(square)
            rotate, inverse = inside & (square > _NEGLIGIBLE), length * (1 / square)
            sin, cos = where(rotate, f * inverse, 0), where(rotate, g * inverse, 1)
            mixed = (here - below) * sin + 2 * cos * b
            carry = where(inside, sin * mixed, 0)
            g = where(inside, cos * mixed - b, here - shift)
            store(d, (i + 1,), below + carry)
            store(e, (i + 1,), where(inside & (end > i + 1), length, load(e, (i + 1,))))
            store(e, (i,), where(inside, g, beside))
            for r in range(n):
                x, y = load(z, (i, r)), load(z, (i + 1, r))
                store(z, (i, r), cos * x - sin * y)
                store(z, (i + 1, r), sin * x + cos * y)
            sin = where(inside, sin, 1)
        store(d, (lowest,), load(d, (lowest,)) - carry)


@inlined
def decompose(a: Array, rows: Array, z: Array, tolerance: float) -> None:
    """Use up a's lower triangle; leave eigenvalues in rows[0], unsorted, and eigenvectors in z's
    rows. `rows` is [4, n], and `tolerance` is relative for entries near 1."""
    tridiagonalise(a, rows, rows[3])
    collect_reflectors(a, rows[2], z)
    _diagonalise(rows[0], rows[1], z, tolerance)


@helper
def _write_lane(d: Array, z: Array, lane: int, scale: float, values: Array, vectors: Array) -> None:
    n = len(d)
    for i in range(n):
        value, rank = d[i, lane], 0
        for j in range(n):
            rank += (d[j, lane] < value) | ((d[j, lane] == value) & (j < i))
        values[rank] = value * scale
        for r in range(n):
            vectors[r, rank] = z[i, r, lane]


@kernel
def _solve(
    x: Array,
    strict: bool,
    values: Array,
    vectors: Array,
    matrices: Array,
    rows: Array,
    scales: Array,
    start: int,
    stop: int,
) -> None:
    a, z, lanes = matrices[0], matrices[1], len(scales)
    tolerance = max(epsilon(a) / 2, epsilon(x) ** 1.75)
    for tile in range(start, stop):
        first = tile * lanes
        for lane in range(lanes):
            scales[lane] = read_lane(x[min(first + lane, len(x) - 1)], strict, a, lane)
        decompose(a, rows, z, tolerance)
        for lane in range(min(lanes, len(x) - first)):
            _write_lane(rows[0], z, lane, scales[lane], values[first + lane], vectors[first + lane])


def forward(x: Tensor, strict: bool) -> tuple[Tensor, Tensor]:
    n, lanes = x.shape[-1], width(np.float64)
    if n > (_LARGEST_ALONE if x.numel() == n * n else _LARGEST):
        return reference.eigh(x, strict)
    flat = buffers.array(x).reshape(-1, n, n)
    values, vectors = np.empty(x.shape[:-1]), np.empty(x.shape, flat.dtype)
    results = values.reshape(-1, n), vectors.reshape(-1, n, n)

    def run(start: int, stop: int) -> None:
        scratch = buffers.empty(np.float64, 2, n, n), buffers.empty(np.float64, 4, n)
        _solve(flat, strict, *results, *scratch, np.empty(lanes), start, stop)

    parallel(run, -(-len(flat) // lanes), len(flat) * 16 * (n + 2) ** 3)
    return torch.from_numpy(values), torch.from_numpy(vectors)
