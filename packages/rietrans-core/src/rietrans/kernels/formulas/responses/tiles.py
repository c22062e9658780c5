"""The Triton kernels over a response's pairs. PAIR is the printed function, or its gradient.

With several channels or with fields, they gather, multiply and sum on chip. Otherwise there is no
sum to fuse, so cuBLAS makes the `products`. A point has P scalars, and a weight Q. The
point −1 is a row of zeros, whose scalars are the `origin`.
"""

import triton.language as tl

from rietrans.kernels.gpu.launch import Aligned, Tile, function, kernel

ROWS, OUTPUTS, _DEPTH = tl.constexpr(32), tl.constexpr(32), tl.constexpr(16)


@function
def _place(program: Tile, rows: Tile, outputs: Tile) -> Tile:
    """A tile's rows and outputs; the same, held within the tensors; and where they are inside."""
    tiles = tl.cdiv(outputs, OUTPUTS)
    row = program // tiles * ROWS + tl.arange(0, ROWS)[:, None]
    k = program % tiles * OUTPUTS + tl.arange(0, OUTPUTS)[None, :]
    inside = (row < rows) & (k < outputs)
    return row, k, tl.minimum(row, rows - 1), tl.minimum(k, outputs - 1), inside


@function
def _product(x: Tile, some: Tile, z: Tile, n: Tile, PRECISION: tl.constexpr) -> Tile:
    """The inner products of the vectors that x [rows, 1] and z [1, outputs] point to."""
    out, first = tl.zeros((ROWS, OUTPUTS), x.dtype.element_ty), 0
    while first < n:
        d = tl.multiple_of(first, _DEPTH) + tl.arange(0, _DEPTH)
        left = tl.load(x + d[None, :], mask=some & (d[None, :] < n), other=0.0)
        right = tl.load(z + d[:, None], mask=d[:, None] < n, other=0.0)
        out = tl.dot(left, right, out, input_precision=PRECISION, out_dtype=out.dtype)
        first += _DEPTH
    return out


@function
def _point_at(fields: Tile, place: Tile, INDEXED: tl.constexpr) -> Tile:
    if INDEXED:
        place = tl.load(fields + place)
    return place


@kernel
def forward(
    x: Aligned,
    points: Tile,
    origin: Tile,
    fields: Tile,
    z: Aligned,
    weights: Tile,
    products: Aligned,
    out: Aligned,
    rows: Tile,
    channels: Tile,
    K: tl.constexpr,
    N: tl.constexpr,
    LEAD: tl.constexpr,
    P: tl.constexpr,
    Q: tl.constexpr,
    PRECISION: tl.constexpr,
    INDEXED: tl.constexpr,
    FUSED: tl.constexpr,
    PAIR: tl.constexpr,
) -> None:
    row, k, held_row, held_k, inside = _place(tl.program_id(0).to(tl.int64), rows, K)
    result, channel = tl.zeros((ROWS, OUTPUTS), out.dtype.element_ty), 0
    while channel < channels:
        at = _point_at(fields, held_row * channels + channel, INDEXED)
        own = held_k * channels + channel
        if FUSED:
            raw = _product(x + at * (LEAD + N) + LEAD, at >= 0, z + own * N, N, PRECISION)
        else:
            raw = tl.load(products + row * K + k, mask=inside, other=0.0)
        result += PAIR(raw, tl.where(at >= 0, points + at * P, origin), weights + own * Q, raw)[0]
        channel += 1
    tl.store(out + row * K + k, result, mask=inside)


@function
def _store_sum(pointer: Tile, x: Tile, inside: Tile, live: Tile, AXIS: tl.constexpr) -> None:
    tl.store(pointer, tl.sum(tl.where(inside, x, 0.0), AXIS, keep_dims=True), mask=live)


@kernel
def backward(
    x: Aligned,
    points: Tile,
    origin: Tile,
    fields: Tile,
    z: Aligned,
    weights: Tile,
    products: Aligned,
    grad: Aligned,
    d_products: Aligned,
    by_row: Tile,
    by_output: Tile,
    first_channel: Tile,
    rows: Tile,
    channels: Tile,
    K: tl.constexpr,
    N: tl.constexpr,
    LEAD: tl.constexpr,
    P: tl.constexpr,
    Q: tl.constexpr,
    PRECISION: tl.constexpr,
    INDEXED: tl.constexpr,
    FUSED: tl.constexpr,
    PAIR: tl.constexpr,
) -> None:
    """For a chunk of channels, fill `d_products` [chunk, rows, K], and each tile's shares of the
    scalars' gradients: `by_row` [chunk, rows, across, P] and `by_output` [chunk, K, down, Q]."""
    ACROSS: tl.constexpr = (K + OUTPUTS - 1) // OUTPUTS
    program, down = tl.program_id(0).to(tl.int64), tl.cdiv(rows, ROWS).to(tl.int64)
    local, tile = program // ACROSS // down, program % (ACROSS * down)
    row, k, held_row, held_k, inside = _place(tile, rows, K)
    at = _point_at(fields, held_row * channels + first_channel + local, INDEXED)
    own = held_k * channels + first_channel + local
    if FUSED:
        raw = _product(x + at * (LEAD + N) + LEAD, at >= 0, z + own * N, N, PRECISION)
    else:
        raw = tl.load(products + row * K + k, mask=inside, other=0.0)
    above = tl.load(grad + row * K + k, mask=inside, other=0.0)
    found = PAIR(raw, tl.where(at >= 0, points + at * P, origin), weights + own * Q, above)
    tl.store(
        d_products + (local * rows + row) * K + k, tl.where(at >= 0, found[0], 0.0), mask=inside
    )
    for i in tl.static_range(P):
        share = by_row + ((local * rows + row) * ACROSS + tile % ACROSS) * P + i
        _store_sum(share, found[1 + i], inside & (at >= 0), row < rows, 1)
    for j in tl.static_range(Q):
        part = by_output + ((local * K + k) * down + tile // ACROSS) * Q + j
        _store_sum(part, found[1 + P + j], inside, k < K, 0)
