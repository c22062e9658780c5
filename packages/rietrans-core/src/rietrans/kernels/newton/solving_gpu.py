"""`SOLVE` in Triton, by conjugate gradients. A program holds one matrix."""

from collections.abc import Hashable
from typing import Any

import triton.language as tl
from torch import Tensor

from rietrans.kernels.gpu.launch import ALL_REGISTERS, Tile, function, kernel, launch

WIDEST = 64


def columns(n: int) -> int:
    """`tl.dot` takes no fewer than 16."""
    return max(16, 1 << (n - 1).bit_length())


@function
def dot(x: Tile, y: Tile) -> Tile:
    """The zero rounds each product first, so that all threads get the same sum."""
    return tl.sum(x * y + 0.0)


@function
def solved(hessian: Tile, target: Tile) -> Tile:
    """The target is zero beyond n."""
    EPS: tl.constexpr = 2.0**-23 if hessian.dtype == tl.float32 else 2.0**-52
    scale = tl.max(tl.abs(target))  # or the squares of a small gradient would underflow
    residual = target / tl.where(scale > 0, scale, 1.0)
    direction, size, count = residual, dot(residual, residual), 0
    out, enough, curve = residual * 0 * size, size * EPS * EPS, size * 0 + 1
    while (size > enough) & (curve != 0) & (count < 4 * target.shape[0] + 20):
        # Down the columns, so that a thread holds one entry of each vector.
        image = tl.sum(hessian * direction.to(hessian.dtype)[:, None] + 0.0, 0).to(tl.float64)
        curve = dot(direction, image)
        step = tl.where(curve == 0, 0.0, size / curve)
        out, residual, before = out + step * direction, residual - step * image, size
        size = dot(residual, residual)
        direction, count = residual + size / before * direction, count + 1
    return out * scale


@kernel
def _solve(
    hessians: Tile, targets: Tile, out: Tile, N: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    group, column = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    inside, at = column < N, group * N + column
    square = inside[:, None] & inside[None, :]
    hessian = tl.load(hessians + at[:, None] * N + column[None, :], square, 0.0)
    solution = solved(hessian, tl.load(targets + at, inside, 0.0).to(tl.float64))
    tl.store(out + at, solution, inside)


def forward(hessian: Tensor, target: Tensor) -> Tensor:
    n, out = target.shape[-1], target.new_empty(target.shape)
    given = hessian.contiguous(), target.contiguous(), out, n, columns(n)
    launch(_solve, out.numel() // n, *given, num_warps=4, **ALL_REGISTERS)
    return out


def variant(hessian: Tensor, target: Tensor) -> Hashable:
    return (target.shape[-1], target.dtype) if target.shape[-1] <= WIDEST else None


def example(draw: Any, samples: int, hessian: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    n = target.shape[-1]
    rows = draw(1 + samples // 30, 4 * n + 8, n)
    return rows.mT @ rows / (4 * n), draw(len(rows), n).to(target.dtype)


def comparable(result: Tensor) -> list[Tensor]:
    """In float32, since the matrix may be."""
    return [result.float()]
