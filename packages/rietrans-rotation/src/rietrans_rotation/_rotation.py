"""The rotations with their bi-invariant metric."""

import math
import numbers
from typing import ClassVar

import torch
from torch import Tensor

from rietrans.extend import Arithmetic, RowArithmetic, StagedManifold, raise_where
from rietrans_rotation import _formulas as formulas
from rietrans_rotation._matrices import Matrices
from rietrans_rotation._nearest import nearest
from rietrans_rotation._quaternions import Quaternions
from rietrans_rotation._response import respond
from rietrans_rotation._skew import entries, eye, skew, skew_part


class _Turns(Arithmetic):
    """It holds elements of the group."""

    manifold: "Rotation"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.manifold._group.shape

    def hold(self, x: Tensor) -> Tensor:
        return self.manifold._group.element(x)

    def release(self, x: Tensor) -> Tensor:
        return self.manifold._group.matrix(x, self.dtype)

    def exp0(self, c: Tensor) -> Tensor:
        return self.manifold._group.exp(c)

    def log0(self, x: Tensor) -> Tensor:
        return self.manifold._group.log(x, self.dtype)

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        return self.manifold._group.shift(p, c)

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        return self.manifold._group.offset(p, x)

    def embed(self, x: Tensor) -> Tensor:
        return self.manifold._group.matrix(x).flatten(-2) / math.sqrt(2)

    def unembed(self, a: Tensor) -> Tensor:
        some = a.detach().abs().amax(-1, keepdim=True) > 1e-15  # or the gradient might overflow
        return self.hold(nearest((a * some).unflatten(-1, self.manifold.point_shape)))

    @property
    def signs(self) -> tuple[int, ...]:
        return (1,) * self.manifold.n**2


class _QuaternionTurns(RowArithmetic, _Turns):
    moves, curvature = formulas.MOVES, 0.25

    def all_distances(self, x: Tensor, y: Tensor) -> Tensor:
        """From the chords to q and to −q."""
        p, q = self.hold(x), self.hold(y)
        first, second = self.euclidean_distances(p, torch.cat([q, -q], 1)).tensor_split(2, -1)
        nearer = first <= second
        return 4 * torch.atan2(first.where(nearer, second), second.where(nearer, first))


class Rotation(StagedManifold):
    """The geometry `rotation`, SO(n): exp0(c) = expm(A), where c fills the skew matrix A.

    The metric is ½ tr(VᵀW), so in two and three dimensions `dist` is the angle between rotations.
    For n = 3 the coordinates are (z, −y, x) of the rotation vector, and the layers need no
    decomposition. For another n they need three for each input and weight.

    Args:
        n: The size of the matrices, at least 2.

    Shape:
        A point is [n, n]. A tangent vector at p is p times a skew matrix.

    Examples:
        >>> from rietrans_rotation import Rotation
        >>> Rotation(3).log0(torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]))
        tensor([1.5708, 0.0000, 0.0000])
    """

    radius = math.pi
    arithmetic: ClassVar[type[Arithmetic]] = _Turns
    operators = (respond, *formulas.FORMULAS)

    def __init__(self, n: int) -> None:
        super().__init__()
        if not isinstance(n, numbers.Integral) or int(n) < 2:
            raise ValueError(f"n must be a whole number of at least 2, got {n!r}")
        self.n: int = int(n)
        self.dim, self.point_shape = self.n * (self.n - 1) // 2, (self.n, self.n)
        self._group: Matrices = Quaternions() if self.n == 3 else Matrices(self.n)
        self.pair_size = self._group.pair_size
        if self.n == 3 and self.arithmetic is _Turns:
            self.arithmetic = _QuaternionTurns

    def origin(
        self, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
    ) -> Tensor:
        return torch.eye(self.n, dtype=dtype, device=device)

    def to_coords(self, v: Tensor) -> Tensor:
        return entries(skew_part(v))

    def from_coords(self, c: Tensor) -> Tensor:
        return skew(c, self.n)

    def exp0(self, c: Tensor) -> Tensor:
        return self._group.matrix(self._group.exp(c), c.dtype)

    def log0(self, x: Tensor) -> Tensor:
        return self._group.log(self._group.element(x), x.dtype)

    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        start = self._exact(p)
        turn = self._group.exp(entries(skew_part(start.mT @ v.double())))
        return (start @ self._group.matrix(turn)).to(p.dtype)

    def log(self, p: Tensor, x: Tensor) -> Tensor:
        return p @ skew(self._group.log(self._between(p, x)).to(p.dtype), self.n)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        c = self._group.log(self._between(x, y))
        angle: Tensor = torch.linalg.vector_norm(c, dim=c.ndim - 1)  # torch 2.11 mistraces -1
        return angle.to(x.dtype) * (x != y).flatten(-2).any(-1)

    def inner(self, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
        invalid = self._exact(p.detach())[..., 0, 0].isnan()
        return (v * w).sum((-2, -1)) * torch.where(invalid, torch.nan, 0.5).to(p.dtype)

    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        half = self._group.matrix(self._group.root(self._between(p, q))).to(p.dtype)
        return p @ half @ p.mT @ v @ half

    def project(self, x: Tensor) -> Tensor:
        return nearest(x).to(x.dtype)

    def check(self, x: Tensor) -> None:
        x = x.detach().double()
        raise_where(self, ~x.isfinite().flatten(-2).all(-1), "has a NaN or infinite entry")
        off = (x.mT @ x - eye(x)).abs().amax((-2, -1))
        raise_where(self, ~(off <= 2e-4), "is not orthogonal; project() gives the nearest rotation")
        reason = "is a reflection, with determinant −1; reverse one of its axes to get a rotation"
        raise_where(self, torch.linalg.det(x) < 0, reason)

    def stage(self, x: Tensor) -> tuple[Tensor, ...]:
        return (self._group.element(x),)

    def stage_coords(self, c: Tensor) -> tuple[Tensor, ...]:
        return (self._group.exp(c),)

    def respond(
        self, stage: tuple[Tensor, ...], fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        return self._group.respond(stage[0], fields, weight, bias, False)

    def respond_faded(
        self, stage: tuple[Tensor, ...], fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        return self._group.respond(stage[0], fields, weight, bias, True)

    def fade_step(self, c: Tensor) -> Tensor:
        """Each plane's angle fades on its own."""
        return self._group.fade_step(c)

    def _exact(self, x: Tensor) -> Tensor:
        return self._group.matrix(self._group.element(x))

    def _between(self, p: Tensor, x: Tensor) -> Tensor:
        """The element pᵀx."""
        group = self._group
        return group.times(group.inverse(group.element(p)), group.element(x))
