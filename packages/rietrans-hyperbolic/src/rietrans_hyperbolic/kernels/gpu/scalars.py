"""The response's work on each point and on each weight, before the pairs and after them."""

import torch
import triton.language as tl
from torch import Tensor

from rietrans.kernels.gpu.launch import Aligned, Tile, blocks, kernel, launch
from rietrans.kernels.gpu.rows import combine, float64_dot, on_tiles, own_rows, row_settings, wide
from rietrans_hyperbolic.kernels import scalars
from rietrans_hyperbolic.kernels.reference import farthest

_SCALARS = on_tiles(scalars)
_of_point, _of_weight = _SCALARS.of_point, _SCALARS.of_weight


@kernel
def _prepare(
    c: Aligned,
    weight: Aligned,
    bias: Tile,
    of_points: Tile,
    of_weights: Tile,
    points: Tile,
    weights: Tile,
    ROOT: tl.constexpr,
    LIMIT: tl.constexpr,
    LEAST: tl.constexpr,
    N: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """The first programs take the points, and the others the weights."""
    later = tl.program_id(0) - tl.cdiv(points, ROWS)
    if later < 0:
        row = own_rows(tl.program_id(0), ROWS)
        square = float64_dot(c + row * N, c + row * N, row < points, N, COLUMNS)
        six = _of_point(square, wide(ROOT), wide(LIMIT))
        for j in tl.static_range(6):
            tl.store(of_points + row * 6 + j, six[j], mask=row < points)
    else:
        row = own_rows(later, ROWS)
        square = float64_dot(weight + row * N, weight + row * N, row < weights, N, COLUMNS)
        gamma = tl.load(bias + row, mask=row < weights, other=0.0).to(tl.float64)
        four = _of_weight(square, gamma, wide(ROOT), wide(LIMIT), wide(LEAST))
        for k in tl.static_range(4):
            tl.store(of_weights + row * 4 + k, four[k], mask=row < weights)


def prepare(c: Tensor, weight: Tensor, bias: Tensor, root: float) -> tuple[Tensor, Tensor]:
    """`formulas.of_point` [M, 6] and `formulas.of_weight` [K, C, 4]."""
    outs, n = (c.new_empty(len(c), 6), c.new_empty(*bias.shape, 4)), c.shape[1]
    counts, settings = (len(c), bias.numel()), row_settings(n)
    limits = root, farthest(c.dtype), torch.finfo(c.dtype).tiny ** 0.4
    programs = sum(blocks(count, settings["ROWS"]) for count in counts)
    launch(_prepare, programs, c, weight, bias.contiguous(), *outs, *counts, *limits, n, **settings)
    return outs


@kernel
def _finish(
    through: Aligned,
    shares: Tile,
    vectors: Aligned,
    out: Aligned,
    d_bias: Tile,
    first_channel: Tile,
    channels: Tile,
    chunk: Tile,
    rows: Tile,
    tiles: Tile,
    N: tl.constexpr,
    BIASED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    KINDS: tl.constexpr = 2 if BIASED else 1
    local = own_rows(tl.program_id(0), ROWS)
    at, live = local % rows * channels + first_channel + local // rows, local // rows < chunk
    radial = tl.zeros((ROWS, COLUMNS), out.dtype.element_ty)
    angle, first = tl.zeros_like(radial), 0
    while first < tiles:
        tile = first + tl.arange(0, COLUMNS)[None, :]
        share, inside = shares + (local * tiles + tile) * KINDS, live & (tile < tiles)
        radial += tl.load(share, mask=inside, other=0.0)
        if BIASED:
            angle += tl.load(share + 1, mask=inside, other=0.0)
        first += COLUMNS
    if BIASED:
        tl.store(d_bias + at, tl.sum(angle, 1, keep_dims=True), mask=live)
    factor = tl.sum(radial, 1, keep_dims=True)
    combine(out + at * N, 1.0, through + local * N, factor, vectors + at * N, live, N, COLUMNS)


def finish(
    through: Tensor, shares: Tensor, vectors: Tensor, first: int, out: Tensor, d_bias: Tensor | None
) -> None:
    """Fill a chunk of channels, from `first` on, of the gradient `out` of `vectors` [R, C, n].

    `through` [chunk, R, n] is the part through the products. `shares` [chunk, R, tiles, 1 or 2]
    sums to the rest, as a multiple of the vector, and then to `d_bias`.
    """
    (chunk, rows, n), settings = through.shape, row_settings(through.shape[2])
    sizes = first, vectors.shape[1], chunk, rows, shares.shape[2], n, d_bias is not None
    programs = blocks(chunk * rows, settings["ROWS"])
    launch(_finish, programs, through, shares, vectors, out, d_bias, *sizes, **settings)
