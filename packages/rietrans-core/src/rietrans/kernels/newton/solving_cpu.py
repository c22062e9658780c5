"""`SOLVE` on the CPU, by conjugate gradients. These matrices are well conditioned."""

import numpy as np
import torch
from torch import Tensor

from rietrans.kernels.cpu.elementary import dot
from rietrans.kernels.cpu.jit import helper, kernel
from rietrans.kernels.cpu.lanes import Array


@helper
def solve(matrix: Array, target: Array, eps: float, least: float, out: Array, room: Array) -> bool:
    """Whether it stopped where the matrix curves by `least` or less. `room` is [3, n]."""
    n, scale, (residual, direction, image) = len(out), 1e-300, (room[0], room[1], room[2])
    for j in range(n):
        scale = max(scale, abs(target[j]))  # or the squares of a small gradient would underflow
    for j in range(n):
        residual[j] = direction[j] = target[j] / scale
    first = size = dot(residual, residual)
    for j in range(n):
        out[j] = 0 * size
    for count in range(4 * n + 20):
        if size <= eps * eps * first or size != size:
            break
        for j in range(n):
            image[j] = dot(matrix[j], direction)
        curve = dot(direction, image)
        stops = curve <= least or curve == 0
        step = 1.0 * (count == 0) if stops else size / curve
        for j in range(n):
            out[j] += step * scale * direction[j]
            residual[j] -= step * image[j]
        if stops:
            return True
        before, size = size, dot(residual, residual)
        for j in range(n):
            direction[j] = residual[j] + size / before * direction[j]
    return False


@kernel
def _solve(matrices: Array, targets: Array, eps: float, outs: Array, room: Array) -> None:
    for group in range(len(matrices)):
        solve(matrices[group], targets[group], eps, -np.inf, outs[group], room)


def forward(hessian: Tensor, target: Tensor) -> Tensor:
    n = target.shape[-1]
    given = np.ascontiguousarray(target.numpy(force=True), np.float64).reshape(-1, n)
    matrices, out = hessian.contiguous().numpy().reshape(-1, n, n), np.empty_like(given)
    _solve(matrices, given, torch.finfo(hessian.dtype).eps, out, np.empty((3, n)))
    return torch.from_numpy(out.reshape(target.shape)).to(target.dtype)
