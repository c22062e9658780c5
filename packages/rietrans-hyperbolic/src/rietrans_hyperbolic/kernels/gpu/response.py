"""The hyperbolic response in Triton, from coordinates, weights and biases."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from rietrans.kernels.gpu.launch import ALL_REGISTERS, aligned, blocks, launch
from rietrans.kernels.numerics import allows_tf32
from rietrans_hyperbolic.kernels.gpu import pairs, scalars

_CHUNK_ENTRIES = 1 << 22  # of the channels whose gradients are in memory at once
_MANY_TILES = 256  # beyond it, the few programs of `finish` would take long over their sums
_PART = 256  # rows


class _Problem:
    """The operands as `pairs` takes them. `products` are those of a single channel, if known."""

    def __init__(
        self,
        c: Tensor,
        fields: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        root: float,
        products: Tensor | None = None,
    ) -> None:
        (count, channels, n), c, weight = weight.shape, aligned(c), aligned(weight)
        self.c, self.weight = c, weight
        self.rows = len(c) // channels if fields is None else len(fields)
        self.products = None
        if fields is None and channels == 1:
            self.products = c @ weight[:, 0].T if products is None else aligned(products)
        of_points, of_weights = scalars.prepare(c, weight, bias, root)
        table = None if fields is None else fields.contiguous()
        self.operands = c, of_points, table, weight, of_weights, self.products
        flags = _precision(c), fields is not None, self.products is None
        self.sizes = self.rows, channels, count, n, root, *flags
        self.down = blocks(self.rows, pairs.ROWS.value)
        self.across = blocks(count, pairs.OUTPUTS.value)

    def run(self, kernel: Any, channels: int, *arguments: Any) -> None:
        given = *self.operands, *arguments, *self.sizes
        launch(kernel, channels * self.down * self.across, *given, num_warps=4, **ALL_REGISTERS)


def _precision(c: Tensor) -> str | None:
    """Left to choose, Triton takes TF32 on the cards that have it. The others refuse the name."""
    return None if c.dtype == torch.float32 and allows_tf32() else "ieee"


def _over_rows(x: Tensor, y: Tensor) -> Tensor:
    """xᵀy of [channels, rows, ·]. cuBLAS gives each of several small results just one block."""
    channels, rows, count = x.shape
    if channels == 1 or rows < 4 * _PART or count * y.shape[2] > 128**2:
        return x.mT @ y
    whole = rows - rows % _PART
    left, right = (t[:, :whole].unflatten(1, (-1, _PART)) for t in (x, y))
    out: Tensor = (left.mT @ right).sum(1)
    return out if whole == rows else out.baddbmm_(x[:, whole:].mT, y[:, whole:])


def forward(*args: Any) -> Tensor:
    return forward_saving(*args)[0]


def forward_saving(*args: Any) -> tuple[Tensor, Tensor]:
    p = _Problem(*args)
    p.run(pairs.forward, 1, out := p.c.new_empty(p.rows, len(p.weight)))
    return out, out.new_empty(0) if p.products is None else p.products


def backward(
    needs: Sequence[bool],
    grad: Tensor,
    c: Tensor,
    fields: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    root: float,
    saved: Tensor | None = None,
) -> Sequence[Tensor | None]:
    p, grad = _Problem(c, fields, weight, bias, root, saved), aligned(grad)
    (count, channels, n), c, weight, rows = weight.shape, p.c, p.weight, p.rows
    d_c = c.new_zeros(c.shape) if needs[0] and fields is not None else c.new_empty(c.shape)
    d_weight, d_bias = weight.new_empty(weight.shape), bias.new_empty(bias.shape)
    step = max(1, _CHUNK_ENTRIES // max(1, rows * max(count, n)))
    for first in range(0, channels, step):
        chunk, size = slice(first, first + step), min(step, channels - first)
        shapes = (rows, count), (rows, p.across, 1), (count, p.down, 2)
        through, by_row, by_output = (c.new_empty(size, *shape) for shape in shapes)
        p.run(pairs.backward, size, grad, through, by_row, by_output, first)
        if fields is None:
            points = c.view(rows, channels, n)
            block = points[:, chunk].transpose(0, 1)
        else:
            index = fields[:, chunk].T.flatten()
            block = c.index_select(0, index).view(size, rows, n)
        if needs[2] or needs[3]:
            shares = by_output.sum(2, keepdim=True) if p.down > _MANY_TILES else by_output
            scalars.finish(_over_rows(through, block), shares, weight, first, d_weight, d_bias)
        if not needs[0]:
            continue
        d_block = through @ weight[:, chunk].transpose(0, 1)
        if fields is None:
            scalars.finish(d_block, by_row, points, first, d_c, None)
        else:
            d_c.index_add_(0, index, d_block.addcmul_(block, by_row.sum(2)).flatten(0, 1))
    return d_c, None, d_weight, d_bias


def variant(
    c: Tensor, fields: Tensor | None, weight: Tensor, bias: Tensor, root: float
) -> Hashable:
    count, channels, n = weight.shape
    return fields is None, channels == 1, count, n, root, _precision(c)


def example(
    draw: Any,
    samples: int,
    c: Tensor,
    fields: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    root: float,
) -> tuple[Any, ...]:
    count, channels, n = len(weight), min(2, weight.shape[1]), c.shape[1]
    c = (draw(samples * channels, n) / (root * n**0.5)).requires_grad_()
    if fields is not None:
        fields = draw(len(c), channels).argsort(0)[:samples].to(fields.dtype)
    weight, bias = draw(count, channels, n), draw(count, channels) / (2 * root)
    return c, fields, weight.requires_grad_(), bias.requires_grad_(), root
