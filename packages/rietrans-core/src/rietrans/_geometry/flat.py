"""Manifolds that are Euclidean in their coordinates."""

import abc

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.average import Average
from rietrans._geometry.manifold import Manifold
from rietrans.kernels.numerics import length_of
from rietrans.kernels.vectors import flat_offset


class _FlatArithmetic(Arithmetic):
    """It holds coordinates, and adds them."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.manifold.dim,)

    def hold(self, x: Tensor) -> Tensor:
        return self.manifold.log0(x)

    def release(self, x: Tensor) -> Tensor:
        return self.manifold.exp0(x.to(self.dtype))

    def exp0(self, c: Tensor) -> Tensor:
        return c

    def log0(self, x: Tensor) -> Tensor:
        return x.to(self.dtype)

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        return p + c.to(p.dtype)

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        return x - p

    def all_distances(self, x: Tensor, y: Tensor) -> Tensor:
        c = self.hold(x)
        return self.euclidean_distances(c, c if y is x else self.hold(y))

    def mean(self, x: Tensor, average: Average) -> Tensor:
        return average.of(x)


class FlatManifold(Manifold):
    """A manifold on which `log0` is an isometry into Euclidean space.

    A subclass sets `dim` and `point_shape` and writes `exp0` and `log0`. The layers are then a
    matrix product or an ordinary convolution. `log0` should give NaN for an invalid point.

    Examples:
        >>> class Positive(rietrans.FlatManifold):
        ...     dim, point_shape = 1, (1,)
        ...     def exp0(self, c):
        ...         return c.clamp(-30, 30).exp()
        ...     def log0(self, x):
        ...         return x.log()
        >>> Positive().mean(torch.tensor([[1.0], [9.0]])).round(decimals=4)
        tensor([3.])
    """

    has_edge = True
    arithmetic = _FlatArithmetic
    _kind = "affine"

    @abc.abstractmethod
    def exp0(self, c: Tensor) -> Tensor:
        """The point with coordinates `c`."""

    @abc.abstractmethod
    def log0(self, x: Tensor) -> Tensor:
        """The coordinates of `x`."""

    def push(self, p: Tensor, v: Tensor) -> Tensor:
        """The derivative of `log0` at `p` along `v`. The default uses forward-mode autograd."""
        p, v = torch.broadcast_tensors(p, v)
        c: Tensor = torch.func.jvp(self.log0, (p.contiguous(),), (v.contiguous(),))[1]
        return c

    def pull(self, p: Tensor, c: Tensor) -> Tensor:
        """The tangent vector at `p` that `push` turns into `c`."""
        at, c = torch.broadcast_tensors(self.log0(p), c)
        v: Tensor = torch.func.jvp(self.exp0, (at.contiguous(),), (c.contiguous(),))[1]
        return v

    def origin(
        self, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
    ) -> Tensor:
        return self.exp0(torch.zeros(self.dim, dtype=dtype, device=device))

    def to_coords(self, v: Tensor) -> Tensor:
        return self.push(self._origin_like(v), v)

    def from_coords(self, c: Tensor) -> Tensor:
        return self.pull(self._origin_like(c), c)

    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        return self.exp0(self.log0(p) + self.push(p, v))

    def log(self, p: Tensor, x: Tensor) -> Tensor:
        return self.pull(p, self.log0(x) - self.log0(p))

    def inner(self, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
        return (self.push(p, v) * self.push(p, w)).sum(-1)

    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        return self.pull(q, self.push(p, v))

    def project(self, x: Tensor) -> Tensor:
        return self.exp0(self.log0(x))

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        return length_of(self.log0(x) - self.log0(y)) * self._flattened(x != y).any(-1)

    def response(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        c = self.log0(x).flatten(-2)
        return torch.nn.functional.linear(c, weight.flatten(1), flat_offset(weight, bias))
