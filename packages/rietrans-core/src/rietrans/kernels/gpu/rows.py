"""Building blocks for kernels that take ROWS vectors of length N, and their scalars in float64."""

from types import ModuleType
from typing import Any

import triton.language as tl

from rietrans.kernels.gpu.launch import Tile, function
from rietrans.kernels.scalars import compile_formulas


def row_settings(n: int) -> dict[str, int]:
    """A program takes ROWS vectors, COLUMNS entries of each at a time."""
    columns = min(256, 1 << (n - 1).bit_length())
    return {"ROWS": min(128, 512 // columns), "COLUMNS": columns, "num_warps": 4}


@function
def own_rows(program: Tile, ROWS: tl.constexpr) -> Tile:
    return program.to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]


@function
def wide(VALUE: tl.constexpr) -> Tile:
    """A constant in float64. Triton would round it to float32 as soon as it is given a name."""
    return tl.full((1, 1), VALUE, tl.float64)


@function
def dot(x: Tile, y: Tile) -> Tile:
    """Along the rows. The zero rounds each product first, so that all threads get the same sum."""
    return tl.sum(x * y + 0.0, 1, keep_dims=True)


@function
def float64_dot(x: Tile, y: Tile, live: Tile, n: Tile, COLUMNS: tl.constexpr) -> Tile:
    """Σ x y in float64 along the rows that x and y, [ROWS, 1], point to."""
    sums, first = tl.zeros((x.shape[0], COLUMNS), tl.float64), 0
    while first < n:
        column = tl.multiple_of(first, COLUMNS) + tl.arange(0, COLUMNS)[None, :]
        inside = live & (column < n)
        left = tl.load(x + column, mask=inside, other=0.0).to(tl.float64)
        sums += left * tl.load(y + column, mask=inside, other=0.0).to(tl.float64)
        first += COLUMNS
    return tl.sum(sums, 1, keep_dims=True)


@function
def combine(
    out: Tile, a: Tile, x: Tile, b: Tile, y: Tile, live: Tile, n: Tile, COLUMNS: tl.constexpr
) -> None:
    """out = a · x + b · y, for pointers to rows and their scalars. `b` and `y` may be None."""
    first = 0
    while first < n:
        column = tl.multiple_of(first, COLUMNS) + tl.arange(0, COLUMNS)[None, :]
        inside = live & (column < n)
        result = a * tl.load(x + column, mask=inside)
        if y is not None:
            result += b * tl.load(y + column, mask=inside)
        tl.store(out + column, result, mask=inside)
        first += COLUMNS


@function
def expm1(x: Tile) -> Tile:
    """eˣ − 1 for x ≥ 0."""
    series = 1 + x / 10
    for k in tl.static_range(9, 1, -1):
        series = 1 + x * (1 / k) * series
    return tl.where(x < 0.1, x * series, tl.exp(x) - 1)


@function
def _log1p(x: Tile) -> Tile:
    rounded = 1 + x
    return tl.log(rounded) + (x - (rounded - 1)) / rounded


@function
def _where(mask: Tile, yes: Tile, no: Tile) -> Tile:
    return tl.where(mask, yes, no)


@function
def _sqrt(x: Tile) -> Tile:
    return tl.sqrt(x)


@function
def _fabs(x: Tile) -> Tile:
    return tl.abs(x)


def on_tiles(formulas: ModuleType) -> Any:
    """A module of `rietrans.kernels.scalars`, for kernels to call on float64 tiles."""
    own = {"where": _where, "sqrt": _sqrt, "expm1": expm1, "log1p": _log1p, "fabs": _fabs}
    return compile_formulas(formulas, function, Value=Tile, tl=tl, **own)  # Triton looks at these
