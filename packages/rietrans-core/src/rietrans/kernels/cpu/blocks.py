"""Blocks of rows that stay in the first cache, [rows, tiles, lanes], with zeros past each row."""

import functools
import threading
from typing import Any

from rietrans.kernels.cpu import buffers
from rietrans.kernels.cpu.jit import helper
from rietrans.kernels.cpu.lanes import (
    Array,
    Lanes,
    lane_count,
    load,
    read,
    splat,
    store,
    write,
)


def scratch(dtype: Any, *shapes: tuple[int, ...]) -> tuple[Array, ...]:
    """Arrays of lanes for this thread's next kernel call, which hold anything."""
    return _scratch(threading.get_ident(), dtype, shapes)


@functools.lru_cache(128)
def _scratch(thread: int, dtype: Any, shapes: tuple[tuple[int, ...], ...]) -> tuple[Array, ...]:
    return tuple(buffers.zeros(dtype, *shape) for shape in shapes)


@helper
def fetch(matrix: Array, first: int, rows: int, block: Array) -> None:
    """Fill a block from the row `first` on, and from the top again where the matrix ends."""
    at = first % len(matrix)
    for i in range(rows):
        for t in range(block.shape[1]):
            store(block, (i, t), read(matrix, (at, t * lane_count(block)), block))
        at = at + 1 if at + 1 < len(matrix) else 0


@helper
def put(block: Array, first: int, rows: int, matrix: Array) -> None:
    """Write a block's rows from the row `first` on."""
    for i in range(rows):
        for t in range(block.shape[1]):
            write(matrix, (first + i, t * lane_count(block)), load(block, (i, t)))


@helper
def _add_products(sums: Any, a: Array, i: int, j: int, lanes: Lanes) -> Any:
    return (
        sums[0] + load(a, (i, j)) * lanes,
        sums[1] + load(a, (i + 1, j)) * lanes,
        sums[2] + load(a, (i + 2, j)) * lanes,
        sums[3] + load(a, (i + 3, j)) * lanes,
    )


@helper
def _keep(sums: Any, out: Array, i: int, t: int, add: bool) -> None:
    for k in range(4):
        store(out, (i + k, t), sums[k] + load(out, (i + k, t)) if add else sums[k])


@helper
def multiply(a: Array, b: Array, out: Array, rows: int, depth: int, add: bool) -> None:
    """out[i] = Σⱼ a[i, j] b[j], or with `add` +=, for i up to `rows` rounded up to eight at most.

    `a` holds plain numbers, and `b` and `out` are blocks. Eight sums stay in registers: four rows
    of two tiles, or eight rows of the odd one.
    """
    zero, last = splat(out, 0), out.shape[1] - 1
    for t in range(0, last, 2):
        for i in range(0, rows, 4):
            left = right = zero, zero, zero, zero
            for j in range(depth):
                left = _add_products(left, a, i, j, load(b, (j, t)))
                right = _add_products(right, a, i, j, load(b, (j, t + 1)))
            _keep(left, out, i, t, add)
            _keep(right, out, i, t + 1, add)
    for i in range(0, 0 if last % 2 else rows, 8):
        upper = lower = zero, zero, zero, zero
        for j in range(depth):
            upper = _add_products(upper, a, i, j, load(b, (j, last)))
            lower = _add_products(lower, a, i + 4, j, load(b, (j, last)))
        _keep(upper, out, i, last, add)
        _keep(lower, out, i + 4, last, add)
