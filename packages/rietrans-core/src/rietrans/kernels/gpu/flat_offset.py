"""`vectors.flat_offset` in one launch each way. A program takes one output."""

from collections.abc import Hashable, Sequence
from typing import Any

import triton.language as tl
from torch import Tensor

from rietrans.kernels.gpu.launch import Aligned, Tile, aligned, kernel, launch
from rietrans.kernels.gpu.rows import combine, float64_dot, row_settings


@kernel
def _offset(
    weight: Aligned,
    bias: Tile,
    grad: Tile,
    out: Tile,
    d_weight: Aligned,
    channels: Tile,
    N: tl.constexpr,
    BACKWARD: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """The offsets in `out` or, if BACKWARD, the gradients in `out` and `d_weight`."""
    k, total, first = tl.program_id(0).to(tl.int64), tl.zeros((ROWS, 1), tl.float64), 0
    while first < channels:
        channel = first + tl.arange(0, ROWS)[:, None]
        row, live = k * channels + channel, channel < channels
        source, gamma = weight + row * N, tl.load(bias + row, mask=live, other=0.0)
        length = tl.sqrt(float64_dot(source, source, live, N, COLUMNS))
        if not BACKWARD:
            total -= gamma * length
        else:
            above = -tl.load(grad + k).to(tl.float64)
            tl.store(out + row, above * length, mask=live)
            factor = tl.where(length == 0, 0.0, above * gamma / length)
            combine(d_weight + row * N, factor, source, None, None, live, N, COLUMNS)
        first += ROWS
    if not BACKWARD:
        tl.store(out + k, tl.sum(total))


def _run(weight: Tensor, bias: Tensor, *others: Tensor | None) -> None:
    n, channels = weight.shape[-1], bias.shape[1:].numel()
    arguments = aligned(weight), bias.contiguous(), *others, channels, n, others[0] is not None
    launch(_offset, len(weight), *arguments, **row_settings(n))


def forward(weight: Tensor, bias: Tensor) -> Tensor:
    _run(weight, bias, None, out := weight.new_empty(len(weight)), None)
    return out


def backward(needs: Sequence[bool], grad: Tensor, weight: Tensor, bias: Tensor) -> Sequence[Tensor]:
    d_weight, d_bias = weight.new_empty(weight.shape), bias.new_empty(bias.shape)
    _run(weight, bias, grad.contiguous(), d_bias, d_weight)
    return d_weight, d_bias


def variant(weight: Tensor, bias: Tensor) -> Hashable:
    return weight.shape[-1]


def example(draw: Any, samples: int, weight: Tensor, bias: Tensor) -> tuple[Any, ...]:
    return draw(samples, 3, weight.shape[-1]).requires_grad_(), draw(samples, 3).requires_grad_()
