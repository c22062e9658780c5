"""The SPD operators in plain PyTorch."""

import torch
from torch import Tensor

from rietrans.extend import gather_fields
from rietrans.kernels.checks import FAR
from rietrans.kernels.functions import Identity, Log, Power
from rietrans.kernels.numerics import symmetric, to_widest
from rietrans.kernels.reference import WELL_CONDITIONED, is_symmetric
from rietrans.kernels.spectrum import Spectrum, rounding_floor


def pair(
    basis: Tensor,
    core: Tensor,
    fields: Tensor | None,
    a: Tensor,
    inverse: Tensor,
    spread: Tensor,
    probe: Tensor,
    root: bool,
) -> Tensor:
    """Σ over channels of ⟨f(A S A), C⟩, [N, K], with f the square root or else the logarithm.

    S = basis · core · basisᵀ is [M, n, n], where `basis` is a constant orthogonal matrix and `core`
    has a positive diagonal value. A = `a`, its constant `inverse` and C = `probe` are symmetric,
    [K, C, n, n], and the product of A's extreme eigenvalues is 1. Their ratio is `spread`, [K, C].
    """
    # Forming A S A multiplies the condition numbers, which float32 could not afford.
    basis, a = to_widest(basis), to_widest(a)
    s = gather_fields(basis @ to_widest(core) @ basis.mT, fields, a.shape[1])
    middle = torch.einsum("kcij,ncjl->ckinl", a, s)
    spectrum = Spectrum.of(torch.einsum("ckinl,kclm->ckinm", middle, a).transpose(2, 3))
    floor = rounding_floor(spectrum.values, spectrum.values.dtype)
    mapped = spectrum.saturated(spectrum.values.maximum(floor)).map(Power(0.5) if root else Log())
    return torch.einsum("cknij,kcij->nk", mapped, to_widest(probe)).to(core.dtype)


def repaired_cholesky(x: Tensor, eps: float) -> Tensor:
    """The factor after raising the small eigenvalues; NaN for an invalid matrix."""
    # A widened point keeps its own dtype's floor, or the zero matrix's factor would not fit that.
    held_in = torch.float32 if eps >= torch.finfo(torch.float32).eps else x.dtype
    spectrum = Spectrum.of_positive(to_widest(x), held_in)
    values = spectrum.values.maximum(32 * eps * spectrum.values[..., -1:])
    factor: Tensor = torch.linalg.cholesky_ex(spectrum.saturated(values).map(Identity())).L
    return (factor + 0 * values[..., :1, None]).to(x.dtype)


def _attempt(x: Tensor, least: float) -> tuple[Tensor, Tensor]:
    """The factor, and whether each squared pivot exceeds `least` of the largest diagonal entry."""
    factor, failed = torch.linalg.cholesky_ex(symmetric(x).mT, upper=True)
    pivots, diagonal = (t.diagonal(dim1=1, dim2=2) for t in (factor, x))
    return factor.mT, (failed == 0) & (pivots.amin(1) ** 2 > least * diagonal.amax(1))


def cholesky(x: Tensor, eps: float) -> Tensor:
    """The lower factor of the symmetric part of `x`, whose entries have the precision `eps`.

    A matrix with a pivot that is lost in rounding goes through `repaired_cholesky`.
    """

    def careful(x: Tensor) -> Tensor:
        factor, good = _attempt(to_widest(x), 4 * eps)
        good &= is_symmetric(x, FAR)
        return torch.where(good[:, None, None], factor.to(x.dtype), repaired_cholesky(x, eps))

    flat = x.reshape(-1, *x.shape[-2:])
    # Picking out the hard ones waits for the device. Beyond the kernels' size, repairing does too.
    if x.is_meta or (not x.is_cpu and x.shape[-1] <= 32):
        return careful(flat).reshape(x.shape)
    factor, easy = _attempt(flat, 16 / WELL_CONDITIONED)
    if (hard := ~(easy & is_symmetric(flat, FAR))).any():
        factor[hard] = careful(flat[hard])
    return factor.reshape(x.shape)
