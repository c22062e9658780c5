"""Functions of symmetric matrices [..., n, n], with gradients that hold at repeated eigenvalues.

`eigh`, `expm` and its derivative use the symmetric part of any matrix. The others need a positive
semi-definite one, and give NaN for a matrix that is clearly asymmetric or has λmin < −1e-4 λmax.
One bad matrix never affects another. Eigenvalues lost in rounding are floored relative to the
largest.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from rietrans.kernels.checks import as_dense, as_real, expect_shape
from rietrans.kernels.functions import Exp, Log, Power
from rietrans.kernels.numerics import full_precision, symmetric, to_widest
from rietrans.kernels.operator import Operator, last_derivative
from rietrans.kernels.spectrum import EIGH, Spectrum

__all__ = ["eigh", "expm", "expm_derivative", "logm", "powm", "sqrtm"]


def _square(name: str, x: Tensor) -> Tensor:
    x = as_dense(name, "x", x)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2] or x.shape[-1] == 0:
        raise ValueError(f"{name}: x must have shape [..., n, n] with n ≥ 1, got {list(x.shape)}")
    return x


def _eigenpairs(x: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = EIGH(x.detach(), False)
    return values.to(x.dtype), vectors


def _eigenpairs_gradient(
    needs: Sequence[bool], d_values: Tensor, d_vectors: Tensor, x: Tensor, *pairs: Tensor
) -> list[Tensor]:
    values, vectors = (t.detach() for t in pairs)
    gap = values.unsqueeze(-2) - values.unsqueeze(-1)
    tie = 4 * torch.finfo(values.dtype).eps * values.abs().amax(-1)[..., None, None]
    turn = vectors.mT @ d_vectors * torch.where(gap.abs() <= tie, 0, 1 / gap)
    grad = symmetric(vectors @ (turn + torch.diag_embed(d_values)) @ vectors.mT)
    return [last_derivative(grad, "second derivatives of eigh", x)]


_EIGENPAIRS = Operator("eigenpairs", _eigenpairs, gradient=_eigenpairs_gradient, saves_results=True)


def eigh(x: Tensor) -> tuple[Tensor, Tensor]:
    """Ascending eigenvalues, and eigenvectors in columns.

    Eigenvectors of tied eigenvalues have no derivative, so the gradient leaves out their rotation
    among themselves. For a function of the matrix use the functions below, which are exact there.

    Args:
        x: Matrices, of which the symmetric part counts.

    Shape:
        [..., n, n] to [..., n] and [..., n, n].

    Examples:
        >>> rietrans.linalg.eigh(torch.tensor([[2.0, 1], [1, 2]]))[0]
        tensor([1., 3.])
    """
    return _EIGENPAIRS(_square("eigh", x))


def expm(x: Tensor) -> Tensor:
    """The matrix exponential.

    Args:
        x: Matrices, of which the symmetric part counts.

    Shape:
        [..., n, n] to the same.

    Examples:
        >>> rietrans.linalg.expm(torch.eye(2)).diag()
        tensor([2.7183, 2.7183])
    """
    return Spectrum.of(_square("expm", x)).map(Exp())


def expm_derivative(x: Tensor, v: Tensor) -> Tensor:
    """The derivative of `expm` at `x` along `v`, which is also the gradient for a given `v`.

    It is for gradients that are written by hand, and has a derivative of its own.

    Args:
        x: Matrices, of which the symmetric part counts.
        v: Directions, likewise.

    Shape:
        [..., n, n] and [..., n, n], whose batch axes broadcast, to [..., n, n].

    Examples:
        >>> rietrans.linalg.expm_derivative(torch.eye(2), torch.ones(2, 2))[0]
        tensor([2.7183, 2.7183])
    """
    x, v = _square("expm_derivative", x), as_dense("expm_derivative", "v", v)
    expect_shape("expm_derivative", "v", v, x.shape[-2:])
    if v.dtype != x.dtype:
        raise TypeError(f"expm_derivative: x is {x.dtype} but v is {v.dtype}; convert one of them")
    with full_precision(x):
        return Spectrum.of(x).derivative(Exp(), v)


def logm(x: Tensor) -> Tensor:
    """The matrix logarithm.

    Args:
        x: Positive semi-definite matrices.

    Shape:
        [..., n, n] to the same.

    Examples:
        >>> rietrans.linalg.logm(2 * torch.eye(2)).diag()
        tensor([0.6931, 0.6931])
    """
    return Spectrum.of_positive(_square("logm", x)).map(Log())


def sqrtm(x: Tensor) -> Tensor:
    """The positive square root.

    Args:
        x: Positive semi-definite matrices.

    Shape:
        [..., n, n] to the same.

    Examples:
        >>> rietrans.linalg.sqrtm(torch.tensor([[5.0, 4], [4, 5]]))[0].round(decimals=4)
        tensor([2., 1.])
    """
    return Spectrum.of_positive(_square("sqrtm", x)).map(Power(0.5))


def powm(x: Tensor, exponent: float | Tensor) -> Tensor:
    """The matrix power.

    Args:
        x: Positive semi-definite matrices.
        exponent: Any real number, or a tensor, which broadcasts with the batch and has a gradient.

    Shape:
        [..., n, n] to the same.

    Examples:
        >>> rietrans.linalg.powm(4 * torch.eye(2), -0.5).diag()
        tensor([0.5000, 0.5000])
    """
    x = _square("powm", x)
    if not isinstance(exponent, Tensor):
        return Spectrum.of_positive(x).map(Power(as_real("exponent", exponent)))
    if not exponent.is_floating_point() and not exponent.is_complex():
        exponent = exponent.to(x.dtype)
    exponent = to_widest(as_dense("powm", "exponent", exponent).to(x.device))
    logarithm = Spectrum.of_positive(to_widest(x), x.dtype).map(Log())
    return Spectrum.of(exponent[..., None, None] * logarithm).map(Exp()).to(x.dtype)
