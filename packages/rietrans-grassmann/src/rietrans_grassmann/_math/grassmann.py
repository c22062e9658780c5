"""What the two views share: everything but how a subspace and a tangent vector are stored."""

import abc
import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, cast

import torch
from torch import Tensor

from rietrans.extend import Arithmetic, Average, Operator, StagedManifold
from rietrans.kernels.checks import as_count, as_points
from rietrans.kernels.functions import Power
from rietrans.kernels.numerics import eye, full_precision, to_widest
from rietrans.kernels.spectrum import EIGH, Spectrum
from rietrans_grassmann._math import bases
from rietrans_grassmann._math.cut_locus import cut_locus_caveat
from rietrans_grassmann.kernels import GEODESIC, RESPONSE
from rietrans_grassmann.kernels.functions import leading_projector
from rietrans_grassmann.kernels.polar import polar
from rietrans_grassmann.kernels.reference import angle_ratio, straightened


class BasisArithmetic(Arithmetic):
    """It holds a subspace as a basis.

    A basis [A; B] with a semi-definite top A completes to the rotation
    [A, −Bᵀ; B, I − B (I + A)⁻¹ Bᵀ], which carries the origin's tangent space there in parallel.
    """

    manifold: "Grassmann"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.manifold.n, self.manifold.p

    def _halves(self, x: Tensor) -> list[Tensor]:
        m = self.manifold
        return list(x.split([m.p, m.n - m.p], -2))

    def _rotate(self, p: Tensor, x: Tensor, sign: int) -> tuple[Tensor, Tensor]:
        """`x` turned by the rotation of `p` or its inverse, and the Q with p Q = [A; B]."""
        (top, bottom), (upper, lower) = self._halves(p), self._halves(x)
        gauge, a = polar(top.mT)
        b = sign * bottom @ gauge
        inverse = Spectrum(a.matrix + eye(top), a.values + 1, a.vectors).map(Power(-1))
        across = b.mT @ lower
        halves = a.matrix @ upper - across, lower + b @ (upper - inverse @ across)
        return torch.cat(halves, -2), gauge

    def hold(self, x: Tensor) -> Tensor:
        return self.manifold._to_basis(to_widest(x))

    def exp0(self, c: Tensor) -> Tensor:
        return self.manifold._basis_at(to_widest(c))

    def release(self, x: Tensor) -> Tensor:
        return self.manifold._from_basis(x.to(self.dtype))

    def log0(self, x: Tensor) -> Tensor:
        return self.manifold._coords_of(x).to(self.dtype)

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        moved, gauge = self._rotate(p, self.exp0(c), 1)
        return moved @ gauge.mT  # a zero step keeps the basis

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        return self.manifold._coords_of(self._rotate(p, x, -1)[0])

    def mean(self, x: Tensor, average: Average) -> Tensor:
        return self._standard(super().mean(x, average))

    def hessian(
        self, p: Tensor, x: Tensor, steps: Tensor, average: Average
    ) -> Callable[[Tensor], Tensor]:
        """For a step U Θ Vᵀ, it multiplies by θ cot θ: of θᵢ ∓ θⱼ within U, and across it of θⱼ."""
        block = self.manifold._block(steps)
        _, squares, axes, _ = Spectrum.of(block.mT @ block)
        angles = squares.clamp_min(1e-16).sqrt().unsqueeze(-2)
        u, turns = block @ axes / angles, (angles, angles.mT - angles, angles.mT + angles)
        across, even, odd = (t.cos() / (t / math.pi).sinc().clamp_min(1e-8) for t in turns)
        same, mirrored = (even + odd) / 2 - across, (even - odd) / 2

        def times(c: Tensor) -> Tensor:
            turned = average.spread(self.manifold._block(c)) @ axes
            within = u.mT @ turned
            image = turned * across + u @ (within * same + within.mT * mirrored)
            return average.of(image @ axes.mT).flatten(-2)

        return times

    def embed(self, x: Tensor) -> Tensor:
        return (x @ x.mT).flatten(-2) * math.sqrt(0.5)

    def unembed(self, a: Tensor) -> Tensor:
        m, nothing = self.manifold, (a == 0).all(-1, keepdim=True)
        a = to_widest(a) + nothing * self.embed(m._first_axes(a))
        spectrum = Spectrum.of(a.unflatten(-1, (m.n, m.n)))
        # The projector changes nothing, but gives the eigenvectors their derivatives.
        basis = leading_projector(spectrum, m.p, self.dtype) @ spectrum.vectors[..., -m.p :]
        return self._standard(straightened(basis))

    @property
    def signs(self) -> tuple[int, ...]:
        return (1,) * self.manifold.n**2

    def _standard(self, x: Tensor) -> Tensor:
        """The basis that `exp0` gives the subspace, so that it depends on no choice."""
        return x @ polar(self._halves(x)[0].mT)[0]


class Grassmann(StagedManifold):
    """Subspaces of dimension p in Rⁿ. The origin is the span of the first p axes.

    Coordinates are the (n − p) × p block of a tangent vector there, row by row. The distance is
    the length of the vector of principal angles.
    """

    operators: ClassVar[tuple[Operator[Any], ...]] = (RESPONSE, GEODESIC, EIGH)
    arithmetic = BasisArithmetic
    radius = math.pi / 2
    radius_share = 0.6  # a bias moves the cut locus, where responses jump, towards the points

    def __init__(self, n: int, p: int) -> None:
        super().__init__()
        self.n, self.p = as_count("n", n), as_count("p", p)
        if p >= n:
            raise ValueError(f"the subspace's dimension p={p} must be smaller than n={n}")
        self.dim = (self.n - self.p) * self.p

    @abc.abstractmethod
    def _to_basis(self, x: Tensor) -> Tensor:
        """An orthonormal basis of a stored point; NaN for an invalid one."""

    @abc.abstractmethod
    def _from_basis(self, basis: Tensor) -> Tensor:
        """The stored point."""

    @abc.abstractmethod
    def _to_step(self, basis: Tensor, v: Tensor) -> Tensor:
        """A stored tangent vector as the velocity of that basis."""

    @abc.abstractmethod
    def _from_step(self, basis: Tensor, step: Tensor) -> Tensor:
        """The stored tangent vector."""

    def _block(self, c: Tensor) -> Tensor:
        return cast(Tensor, c.unflatten(-1, (self.n - self.p, self.p)))

    def _first_axes(self, like: Tensor) -> Tensor:
        return torch.eye(self.n, self.p, dtype=like.dtype, device=like.device)

    def _basis_at(self, c: Tensor) -> Tensor:
        return GEODESIC(self._block(c), None)

    def _coords_of(self, basis: Tensor) -> Tensor:
        top, bottom = basis.split([self.p, self.n - self.p], -2)
        return cast(Tensor, (bottom @ angle_ratio(top.mT)).flatten(-2))

    def origin(
        self, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
    ) -> Tensor:
        return self._from_basis(torch.eye(self.n, self.p, dtype=dtype, device=device))

    def to_coords(self, v: Tensor) -> Tensor:
        return self._to_step(self._first_axes(v), v)[..., self.p :, :].flatten(-2)

    def from_coords(self, c: Tensor) -> Tensor:
        step = torch.nn.functional.pad(self._block(c), (0, 0, self.p, 0))
        return self._from_step(self._first_axes(c), step)

    def exp0(self, c: Tensor) -> Tensor:
        return self._from_basis(self._basis_at(c))

    def log0(self, x: Tensor) -> Tensor:
        return self._coords_of(self._to_basis(x))

    def caveat(self, x: Tensor) -> str | None:
        return cut_locus_caveat(self._to_basis(x))

    def check_for_training(self, x: Tensor) -> None:
        if caveat := self.caveat(x):
            warnings.warn(f"{self}: {caveat}", stacklevel=2)

    def convert(self, x: Tensor, other: "Grassmann") -> Tensor:
        """The same subspaces as `other` stores them: bases as projectors, or the reverse."""
        if not isinstance(other, Grassmann) or (other.n, other.p) != (self.n, self.p):
            raise ValueError(f"{self} converts only to a Grassmannian of its sizes, not {other}")
        x = as_points(self, x)
        with full_precision(x):
            return other._from_basis(self._to_basis(to_widest(x))).to(x.dtype)

    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        base = self._to_basis(to_widest(p))
        return self._from_basis(bases.exp(base, self._to_step(base, to_widest(v)))).to(p.dtype)

    def log(self, p: Tensor, x: Tensor) -> Tensor:
        base = self._to_basis(to_widest(p))
        return self._from_step(base, bases.log(base, self._to_basis(to_widest(x)))).to(p.dtype)

    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        start, end = self._to_basis(to_widest(p)), self._to_basis(to_widest(q))
        carried = bases.transport(start, end, self._to_step(start, to_widest(v)))
        return self._from_step(end, carried).to(p.dtype)

    def stage(self, x: Tensor) -> tuple[Tensor, ...]:
        return (self._to_basis(x),)

    def stage_coords(self, c: Tensor) -> tuple[Tensor, ...]:
        return (self._basis_at(c),)

    def respond(
        self, stage: tuple[Tensor, ...], fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        return RESPONSE(*stage, fields, GEODESIC(self._block(weight), bias))
