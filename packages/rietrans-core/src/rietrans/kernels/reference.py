"""Core's own operators in plain PyTorch: the eigensolver, and products with its vectors."""

import torch
from torch import Tensor

from rietrans.kernels.checks import FAR
from rietrans.kernels.numerics import symmetric, to_widest

WELL_CONDITIONED = 256.0
"""Up to this condition, errors relative to the largest eigenvalue are harmless in float32."""

_CHUNK = 512  # cuSOLVER's batched solver takes up to 0.7 MiB for each matrix, however small


def is_symmetric(x: Tensor, tolerance: float) -> Tensor:
    """Whether each matrix is finite, and symmetric to a fraction of its largest diagonal entry."""
    size = x.diagonal(dim1=-2, dim2=-1).abs().amax(-1)
    return (x - x.mT).flatten(-2).amax(-1) <= tolerance * size


def library_eigh(x: Tensor) -> tuple[Tensor, Tensor]:
    """`torch.linalg.eigh` of finite symmetric matrices, for a batch of any size."""
    flat = x.reshape(-1, *x.shape[-2:]).mT  # LAPACK's own layout
    if x.is_cpu or len(flat) <= _CHUNK:
        values, vectors = torch.linalg.eigh(flat)
    else:
        values, vectors = map(
            torch.cat, zip(*map(torch.linalg.eigh, flat.split(_CHUNK)), strict=True)
        )
    return values.reshape(x.shape[:-1]), vectors.reshape(x.shape)


def eigh(x: Tensor, strict: bool) -> tuple[Tensor, Tensor]:
    """Ascending eigenvalues, in the widest dtype, and eigenvectors of the symmetric part of `x`.

    The values are NaN for a matrix that is not finite. If `strict`, they are also NaN for one that
    is clearly not symmetric, and they are accurate relative to each one's own size.
    """
    flat = x.reshape(-1, *x.shape[-2:])
    good = is_symmetric(flat, FAR) if strict else flat.abs().amax((1, 2)).isfinite()
    values, vectors = library_eigh(symmetric(flat).nan_to_num_(0.0, 0.0, 0.0))
    values = to_widest(values)
    if x.dtype != values.dtype and not x.is_meta:  # the library has waited for the device already
        ill = values[:, 0] * WELL_CONDITIONED < values[:, -1] if strict else values[:, -1].isinf()
        if len(again := (good & (ill | values[:, 0].isinf())).nonzero()[:, 0]):
            values[again], better = library_eigh(symmetric(to_widest(flat[again])))
            vectors[again] = better.to(x.dtype)
    values = torch.where(good.unsqueeze(-1), values, torch.nan)
    return values.reshape(x.shape[:-1]), vectors.reshape(x.shape)


def sandwich(vectors: Tensor, weights: Tensor, v: Tensor | None, turned: bool) -> Tensor:
    """The symmetric part of U (weights ∘ Uᵀ v U) Uᵀ; `turned` says that `v` is Uᵀ v U already.

    Without `v`, it is U diag(weights) Uᵀ.
    """
    if v is None:
        return symmetric((vectors * weights.unsqueeze(-2)) @ vectors.mT)
    return symmetric(vectors @ (weights * (v if turned else vectors.mT @ v @ vectors)) @ vectors.mT)
