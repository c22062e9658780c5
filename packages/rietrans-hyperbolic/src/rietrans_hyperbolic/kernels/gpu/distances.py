"""The passes of `products.ByProducts` in Triton. A program takes one row of the distances."""

from collections.abc import Hashable
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from rietrans.kernels.gpu.launch import ALL_REGISTERS, Tile, function, kernel, launch
from rietrans.kernels.gpu.rows import dot, on_tiles, wide
from rietrans_hyperbolic.kernels import scalars
from rietrans_hyperbolic.kernels.products import ByProducts, Side

LONGEST = 1024  # the longest row that fits the registers

_SCALARS = on_tiles(scalars)
_distance, _distance_gradient = _SCALARS.distance, _SCALARS.distance_gradient


@function
def _between(p: Tile, q: Tile, margins: Tile, inside: Tile) -> Tile:
    """`reference.between`, for a pointer q and the difference of the margins."""
    other = tl.load(q, mask=inside, other=0.0)
    step, both = other - p, other + p
    square = dot(both, both)
    return step + tl.where(square > 3, (margins - dot(step, both)) / square, 0.0) * both


@kernel
def _rows(
    block: Tile,
    grad: Tile,
    p: Tile,
    p_squares: Tile,
    p_margins: Tile,
    q: Tile,
    q_squares: Tile,
    q_margins: Tile,
    out: Tile,
    d_p: Tile,
    d_margins: Tile,
    rows: Tile,
    columns: Tile,
    n: Tile,
    ROOT: tl.constexpr,
    NEAR: tl.constexpr,
    BACKWARD: tl.constexpr,
    ENTRIES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """From products to distances or, if BACKWARD, from distances to weights."""
    row = tl.program_id(0).to(tl.int64)
    others, entry = row // rows * columns, tl.arange(0, ENTRIES)[None, :]
    own = tl.load(p + row * n + entry, mask=entry < n, other=0.0)
    square, margin = tl.load(p_squares + row), tl.load(p_margins + row)
    direct = tl.zeros((1, ENTRIES), tl.float64)
    pulls, total = tl.zeros((1, COLUMNS), tl.float64), tl.zeros((1, COLUMNS), tl.float64)
    first = 0
    while first < columns:
        column = first + tl.arange(0, COLUMNS)[None, :]
        live, at = column < columns, row * columns + column
        size = square + tl.load(q_squares + others + column, mask=live, other=0.0)
        both = margin * tl.load(q_margins + others + column, mask=live, other=1.0)
        given = tl.load(block + at, mask=live, other=0.0).to(tl.float64)
        if BACKWARD:
            above = tl.load(grad + at, mask=live, other=0.0).to(tl.float64)
            gap, result, pull = _distance_gradient(given, above, both, wide(ROOT))
            pulls += pull
        else:
            gap = size - 2 * given
            result = gap
        waiting = tl.where(live & (gap < wide(NEAR) * size), column, columns)
        j = tl.min(waiting)
        while j < columns:
            margins = margin - tl.load(q_margins + others + j)
            step = _between(own, q + (others + j) * n + entry, margins, entry < n)
            if BACKWARD:
                direct -= tl.sum(tl.where(column == j, result, 0.0)) * step
                result = tl.where(column == j, 0.0, result)
            else:
                result = tl.where(column == j, dot(step, step), result)
            waiting = tl.where(column == j, columns, waiting)
            j = tl.min(waiting)
        if BACKWARD:
            total += tl.where(live, result, 0.0)
        else:
            result = _distance(result, both, wide(ROOT))
        tl.store(out + at, result, mask=live)
        first += COLUMNS
    if BACKWARD:
        tl.store(d_p + row * n + entry, direct + tl.sum(total) * own, mask=entry < n)
        tl.store(d_margins + row, -tl.sum(pulls) / margin)


def _entries(n: int) -> int:
    return max(128, 1 << (n - 1).bit_length())


def _run(
    block: Tensor,
    grad: Tensor | None,
    p: Side,
    q: Side,
    root: float,
    near: float,
    *outs: Tensor | None,
) -> None:
    n = p.positions.shape[-1]
    arguments = block, grad, *p, *q, *outs, *block.shape[1:], n, root, near, grad is not None
    settings = {"ENTRIES": _entries(n), "COLUMNS": 256, "num_warps": 4, **ALL_REGISTERS}
    launch(_rows, p.margins.numel(), *arguments, **settings)


def _finish(products: Tensor, *args: Any) -> None:
    _run(products, None, *args, None, None)


_KERNELS = ByProducts(_finish, _run)
forward, forward_saving, backward = _KERNELS.forward, _KERNELS.forward_saving, _KERNELS.backward


def variant(x: Tensor, first: Tensor, y: Tensor, second: Tensor, root: float) -> Hashable:
    return (_entries(x.shape[-1]), root) if x.shape[-1] <= LONGEST else None


def example(draw: Any, samples: int, x: Tensor, *rest: Any) -> tuple[Any, ...]:
    n, operands = x.shape[-1], []
    rows = draw(2, 3, n) / n**0.5
    for points in (rows, torch.cat([draw(2, samples, n) / n**0.5, rows * (1 + 1e-5)], 1)):
        time = (1 + points.double().square().sum(-1)).sqrt()
        scalars = torch.stack([1 / (1 + time), 2 / (1 + time)], -1)
        operands += [points.requires_grad_(), scalars.requires_grad_()]
    return *operands, rest[-1]
