"""Work on all pairs of two sets of points, [B, N] and [B, M], a block at a time."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from rietrans._torch.internals import traced, transformed

NEAR = {torch.float32: 1e-8, torch.float64: 1e-3}
"""Below this part of ‖a‖² + ‖b‖², float64 products give ‖a − b‖² too coarsely for the dtype."""

ENTRIES = 1 << 19
"""How many numbers one block's copies of its points may have."""

_PRODUCTS = 1 << 18


def row_blocks(pairs: Tensor) -> Iterator[tuple[slice, slice]]:
    """Blocks of whole rows of [B, N, M], which fit a CPU's cache or keep a GPU busy."""
    sets, rows, columns = pairs.shape
    size = _PRODUCTS if pairs.is_cpu else max(16 * _PRODUCTS, pairs.numel() // 4)
    step = max(16, size // max(columns, 1))
    together = max(1, step // max(rows, 1))
    for b in range(0, sets if pairs.numel() else 0, together):
        for i in range(0, rows, step):
            yield slice(b, b + together), slice(i, i + step)


def broadcast_in_blocks(
    function: Callable[..., Tensor], xs: Sequence[Tensor], ys: Sequence[Tensor]
) -> Tensor:
    """`function(*xs, *ys)` on [B, N, 1, ...] and [B, 1, M, ...], recomputed going backward."""

    def block(*parts: Tensor) -> Tensor:
        rows, columns = parts[: len(xs)], parts[len(xs) :]
        return function(*(x.unsqueeze(2) for x in rows), *(y.unsqueeze(1) for y in columns))

    if traced() or transformed():
        return block(*xs, *ys)
    (sets, rows), columns = xs[0].shape[:2], ys[0].shape[1]
    pairs = max(1, ENTRIES // math.prod(xs[0].shape[2:]))
    if sets * rows * columns <= pairs:
        return block(*xs, *ys)
    # Square blocks repeat the least of the work that each point needs once.
    width = min(columns, max(math.isqrt(pairs), pairs // rows))
    height = min(rows, pairs // width)

    def cut(tensors: Sequence[Tensor], size: int, axis: int) -> list[tuple[Tensor, ...]]:
        return list(zip(*(t.split(size, axis) for t in tensors), strict=True))

    def strip(x: Sequence[Tensor], others: list[tuple[Tensor, ...]]) -> Tensor:
        return torch.cat([checkpoint(block, *x, *y, use_reentrant=False) for y in others], 2)

    together, results = pairs // (width * height), []
    for x, y in zip(cut(xs, together, 0), cut(ys, together, 0), strict=True):
        others = cut(y, width, 1)
        results.append(torch.cat([strip(some, others) for some in cut(x, height, 1)], 1))
    return torch.cat(results)
