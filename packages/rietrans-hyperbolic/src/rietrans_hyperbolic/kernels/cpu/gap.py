"""The squared gap between pairs of points, without float64 copies of them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rietrans.kernels.cpu import buffers
from rietrans.kernels.cpu.jit import helper, kernel
from rietrans.kernels.cpu.lanes import Array
from rietrans.kernels.cpu.threads import parallel

Rows = tuple[Array, int]


@helper
def mending(x: Array, y: Array, scalars: Array) -> float:
    """The multiple of the positions' sum that `reference.between` adds to their difference."""
    mixed, square = 0.0, 0.0
    for j in range(len(x)):
        p, q = scalars[0] * x[j], scalars[2] * y[j]
        mixed += (q - p) * (q + p)
        square += (q + p) * (q + p)
    return float((square > 3) * (scalars[1] - scalars[3] - mixed) / max(square, 3.0))


@helper
def squared_gap(x: Array, y: Array, scalars: Array) -> float:
    """`reference.gap` of one pair."""
    multiple, square = mending(x, y, scalars), 0.0
    for j in range(len(x)):
        p, q = scalars[0] * x[j], scalars[2] * y[j]
        square += (q - p + multiple * (q + p)) ** 2
    return square


@kernel
def _forward(xs: Rows, ys: Rows, n: int, scalars: Array, out: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        out[i] = squared_gap(xs[0][i * xs[1] :][:n], ys[0][i * ys[1] :][:n], scalars[i])


@kernel
def _backward(
    grad: Array, xs: Rows, ys: Rows, scalars: Array, outs: tuple[Array, ...], start: int, stop: int
) -> None:
    x_grad, y_grad, scalars_grad = outs
    n = x_grad.shape[1]
    for i in range(start, stop):
        x, y, s = xs[0][i * xs[1] :][:n], ys[0][i * ys[1] :][:n], scalars[i]
        multiple, along_x, along_y = mending(x, y, s), 0.0, 0.0
        for j in range(n):
            p, q = s[0] * x[j], s[2] * y[j]
            pull = 2 * grad[i] * (q - p + multiple * (q + p))
            x_grad[i, j], y_grad[i, j] = -s[0] * pull, s[2] * pull
            along_x, along_y = along_x + pull * x[j], along_y + pull * y[j]
        scalars_grad[i, 0], scalars_grad[i, 2] = -along_x, along_y


def forward(x: Tensor, y: Tensor, scalars: Tensor) -> Tensor:
    out, pairs = np.empty(x.shape[:-1]), buffers.array(scalars).reshape(-1, 4)
    arguments = buffers.rows(x), buffers.rows(y), x.shape[-1], pairs, out.reshape(-1)
    parallel(lambda *span: _forward(*arguments, *span), len(pairs), 16 * x.numel())
    return torch.from_numpy(out)


def backward(
    needs: Sequence[bool], grad: Tensor, x: Tensor, y: Tensor, scalars: Tensor
) -> Sequence[Tensor | None]:
    results = (
        buffers.fresh(x, *x.shape),
        buffers.fresh(y, *y.shape),
        scalars.new_zeros(scalars.shape),
    )
    outs = tuple(buffers.array(result).reshape(-1, result.shape[-1]) for result in results)
    above, pairs = buffers.array(grad).reshape(-1), buffers.array(scalars).reshape(-1, 4)
    arguments = above, buffers.rows(x), buffers.rows(y), pairs, outs
    parallel(lambda *span: _backward(*arguments, *span), len(pairs), 32 * x.numel())
    return results
