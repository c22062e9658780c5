"""Euclidean space."""

import math

import torch
from torch import Tensor

from rietrans._geometry.flat import FlatManifold
from rietrans.kernels.checks import as_count


class Euclidean(FlatManifold):
    """Rⁿ, the geometry `euclidean`. A point is its own coordinates.

    Args:
        n: The dimension.

    Shape:
        A point is [n].

    Examples:
        >>> rietrans.Euclidean(2).dist(torch.zeros(2), torch.tensor([3.0, 4.0]))
        tensor(5.)
    """

    _takes_sparse = True  # `exp0` and `log0` hand such tensors on, as to a `torch.nn.Linear`

    def __init__(self, n: int) -> None:
        super().__init__()
        self.dim = as_count("n", n)
        self.point_shape = (self.dim,)

    def exp0(self, c: Tensor) -> Tensor:
        return c

    def log0(self, x: Tensor) -> Tensor:
        return x

    def dtype_radius(self, dtype: torch.dtype) -> float:
        return math.inf

    def push(self, p: Tensor, v: Tensor) -> Tensor:
        return v.expand(torch.broadcast_shapes(p.shape, v.shape)).clone()

    def pull(self, p: Tensor, c: Tensor) -> Tensor:
        return self.push(p, c)
