"""The nearest points of a table, from distances that are made and dropped a block at a time."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

from rietrans._torch.transforms import may_branch

_PAIRS, _ROWS = 1 << 22, 1 << 11

Block = Callable[[slice, slice, slice], Tensor]
"""The distances [B, N, M] of these sets, rows and columns."""


def nearest_in_blocks(distances: Block, sizes: tuple[int, ...], k: int) -> tuple[Tensor, Tensor]:
    """The `k` least of each row and their columns. Ties go to the first, and NaN comes last."""
    sets, rows, columns = sizes
    # Square blocks repeat the least of the work that each point needs once.
    height = max(1, min(rows, _ROWS, _PAIRS // k))
    width = min(columns, max(k, _PAIRS // height))
    together = max(1, _PAIRS // (height * width))

    def strip(b: slice, i: slice) -> tuple[Tensor, Tensor]:
        best, places = _least(distances(b, i, slice(width)), k)
        for first in range(width, columns, width):
            more, others = _least(distances(b, i, slice(first, first + width)), k)
            best, chosen = _least(torch.cat([best, more], -1), k)
            places = torch.cat([places, others + first], -1).gather(-1, chosen)
        return best.clone(), places.clone()  # as views they would keep a sorted block alive

    starts = itertools.product(range(0, sets or 1, together), range(0, rows or 1, height))
    strips = [strip(slice(b, b + together), slice(i, i + height)) for b, i in starts]
    # Sets go together only if each is whole.
    best, places = (torch.cat([t.flatten(0, 1) for t in ts]) for ts in zip(*strips, strict=True))
    return best.view(sets, rows, k), places.view(sets, rows, k)


def _least(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk` is ten times as fast as a stable sort, but takes any of equal values."""
    if not may_branch(values) or values.shape[-1] <= 4 * k:
        best, places = values.sort(stable=True)
        return best[..., :k], places[..., :k]
    best, places = values.topk(k + 1, largest=False)
    if (tied := ~(best[..., :-1] < best[..., 1:]).all(-1)).any():
        best[tied], places[tied] = (t[..., : k + 1] for t in values[tied].sort(stable=True))
    return best[..., :k], places[..., :k]
