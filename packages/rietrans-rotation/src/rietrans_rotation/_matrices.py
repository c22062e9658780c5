"""The group of rotations of any size, on matrices."""

import math

import torch
from torch import Tensor

import rietrans
from rietrans.extend import gather_fields
from rietrans_rotation._logarithm import LOGARITHM
from rietrans_rotation._skew import LONGEST, entries, expm, eye, skew

FAR = 1e-2
"""A matrix with an entry that is this far from its rotation's gives NaN."""


def shortened(c: Tensor) -> Tensor:
    """Coordinates in float64, and no longer than `LONGEST`."""
    c = c.double()
    size = c.detach().abs().amax(-1, keepdim=True).clamp_min(1)  # or the square might overflow
    length = torch.linalg.vector_norm(c.detach() / size, dim=-1, keepdim=True)
    bounded: Tensor = c * (LONGEST / size / length).clamp_max(1)
    return bounded


def base_coords(weight: Tensor, bias: Tensor) -> Tensor:
    """γu for each weight, with u = 0 for a zero one."""
    length = torch.linalg.vector_norm(weight, dim=-1, keepdim=True)
    c: Tensor = bias.unsqueeze(-1) * (length > 1e-15) * weight / length.clamp_min(1e-15)
    return c


class Matrices:
    """Its elements, `g` and `h`, are in float64, whatever the dtype of points and coordinates."""

    def __init__(self, n: int) -> None:
        self.n = n
        self.shape: tuple[int, ...] = (n, n)
        self.pair_size = 4 * n * n

    def element(self, x: Tensor) -> Tensor:
        """The rotation nearest to a point, or NaN for an invalid one."""
        g = x = x.double()
        for _ in range(3):  # Newton and Schulz's iteration, which squares the error
            g = 1.5 * g - 0.5 * g @ (g.mT @ g)
        off = (x - g).detach().abs().amax((-2, -1))
        valid = (off <= FAR) & (torch.linalg.det(g.detach()) > 0.5)
        return g * torch.where(valid, 1.0, torch.nan)[..., None, None]

    def matrix(self, g: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        return g.to(dtype)

    def times(self, g: Tensor, h: Tensor) -> Tensor:
        return g @ h

    def inverse(self, g: Tensor) -> Tensor:
        return g.mT

    def exp(self, c: Tensor) -> Tensor:
        return expm(skew(shortened(c), self.n))

    def log(self, g: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        return entries(LOGARITHM(g)).to(dtype)

    def root(self, g: Tensor) -> Tensor:
        """Halfway from the identity to `g`."""
        return expm(LOGARITHM(g) / 2)

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        """With h = √p, the step c leads from p to h exp(c) h."""
        return (h := self.root(p)) @ self.exp(c) @ h

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        return self.log((back := self.root(p).mT) @ x @ back)

    def fade_step(self, c: Tensor) -> Tensor:
        return self._faded(c.double(), self.exp(c)).to(c.dtype)

    def _faded(self, c: Tensor, g: Tensor) -> Tensor:
        """`c` = log(g), times `fading` of the matrix whose eigenvalues are each cos²(θ/2)."""
        b = eye(g) - (2 * eye(g) + g + g.mT) / (4 * math.cos(3 * math.pi / 8) ** 2)
        square = b @ b
        twice = square @ b + rietrans.linalg.powm(square + 1e-12 * eye(g), 1.5)  # b³ + |b|³
        return c - entries(skew(c, self.n) @ twice) / 2

    def respond(
        self, g: Tensor, fields: Tensor | None, weight: Tensor, bias: Tensor, fade: bool
    ) -> Tensor:
        """⟨log(Pᵀx), z⟩, summed over the channels."""
        z, x = weight.double(), gather_fields(g, fields, weight.shape[1])
        between = torch.einsum("kcji,ncjl->nkcil", self.exp(base_coords(z, bias.double())), x)
        steps = self._faded(self.log(between), between) if fade else self.log(between)
        return (steps * z).sum((-2, -1)).to(weight.dtype)
