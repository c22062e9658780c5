"""Coordinates of symmetric and lower triangular matrices, in `torch.tril_indices` order."""

import math
from typing import cast

import torch
from torch import Tensor

from rietrans.kernels.checks import as_real
from rietrans.kernels.functions import ScalarFunction
from rietrans.kernels.numerics import eye
from rietrans.kernels.spectrum import Spectrum
from rietrans_spd.kernels.limits import Limits


def _pick(flat: Tensor, index: Tensor) -> Tensor:
    return flat.gather(-1, index.expand(*flat.shape[:-1], -1))


def _mirror(c: Tensor, n: int) -> Tensor:
    steps = torch.arange(n, device=c.device)
    index = steps.cumsum(0).unsqueeze(1) + steps
    return cast(Tensor, _pick(c, index.maximum(index.T).flatten()).unflatten(-1, (n, n)))


def to_lower(c: Tensor, n: int) -> Tensor:
    """The lower triangular matrix with the entries `c`."""
    return _mirror(c, n).tril()


def from_lower(x: Tensor) -> Tensor:
    """The entries of the lower triangle."""
    n = x.shape[-1]
    rows, columns = torch.tril_indices(n, n, device=x.device)
    return _pick(x.flatten(-2), columns.add(rows, alpha=n))


def _weights(like: Tensor, diagonal: float) -> Tensor:
    # Not fill_diagonal_: torch.compile may read the matrix before it writes the diagonal.
    identity = eye(like)
    return (1 - identity) * math.sqrt(0.5) + identity * diagonal


def to_symmetric(c: Tensor, n: int) -> Tensor:
    """sym(c): the symmetric matrix whose Frobenius norm is ‖c‖."""
    matrix = _mirror(c, n)
    return matrix * _weights(matrix, 1.0)


def from_symmetric(x: Tensor) -> Tensor:
    """The coordinates of the symmetric part of `x`."""
    return from_lower((x + x.mT) * _weights(x, 0.5))


def from_spectrum(spectrum: Spectrum, f: ScalarFunction) -> Tensor:
    """`from_symmetric` of a matrix function, which is symmetric already."""
    x = spectrum.map(f)
    return from_lower(x) / from_lower(_weights(x, 1.0))


def stretched(v: Tensor, traceless: float, trace: float) -> Tensor:
    """Scale the traceless part of each matrix by one factor, and the rest by the other."""
    if traceless == trace:
        return v if trace == 1 else trace * v
    mean = v.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None]
    return traceless * v + (trace - traceless) * mean * eye(v)


class Invariant:
    """The inner product α⟨V, W⟩ + β tr V tr W on symmetric matrices, and its coordinates."""

    def __init__(self, n: int, alpha: float, beta: float) -> None:
        self.n, self.alpha, self.beta = n, as_real("alpha", alpha), as_real("beta", beta)
        if not (alpha > 0 and alpha + n * beta > 0):
            raise ValueError(
                f"an inner product needs alpha > 0 and alpha + n·beta > 0; got alpha={alpha} and "
                f"beta={beta} with n={n}"
            )
        self.scales = math.sqrt(self.alpha), math.sqrt(self.alpha + n * self.beta)

    def stretch(self, v: Tensor, power: float) -> Tensor:
        """Scale the traceless part by α^power and the trace part by (α + nβ)^power."""
        return stretched(v, self.alpha**power, (self.alpha + self.n * self.beta) ** power)

    def coords(self, v: Tensor) -> Tensor:
        return from_symmetric(self.stretch(v, 0.5))

    def coords_of(self, spectrum: Spectrum, f: ScalarFunction) -> Tensor:
        plain = (self.alpha, self.beta) == (1, 0)
        return from_spectrum(spectrum, f) if plain else self.coords(spectrum.map(f))

    def matrix(self, c: Tensor) -> Tensor:
        return self.stretch(to_symmetric(c, self.n), -0.5)

    def dtype_radius(self, dtype: torch.dtype) -> float:
        """The length up to which `dtype` holds the exponential of every matrix."""
        reach, span = Limits.of(dtype)
        spread = math.sqrt(2 / self.alpha) * (self.n > 1)  # of the eigenvalues, at unit length
        return 1 / max(spread / span, self.largest_eigenvalue() / reach)

    def largest_eigenvalue(self) -> float:
        """The largest eigenvalue that a matrix of unit length can have."""
        return math.sqrt(
            (1 - 1 / self.n) / self.alpha + 1 / self.n / (self.alpha + self.n * self.beta)
        )
