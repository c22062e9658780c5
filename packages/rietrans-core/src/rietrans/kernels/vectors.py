"""Work on lengths of vectors, which step by step would take many launches or much memory."""

import torch
from torch import Tensor

from rietrans._torch.internals import traced
from rietrans.kernels.blockwise import broadcast_in_blocks
from rietrans.kernels.formulas.formula import Formula, formula
from rietrans.kernels.formulas.tracing import dot, keep
from rietrans.kernels.numerics import at_least, length_of, safe_sqrt, shorten_huge, to_widest
from rietrans.kernels.operator import Operator


def bent(c: Tensor, max_norm: float) -> Tensor:
    """`soft_clip` of a vector whose square can't overflow."""
    # Clamping the square keeps the second derivative at zero finite.
    ratio = (dot(c, c) * (2 / max_norm) ** 2).clamp_min(1).sqrt()
    return c * ((1 + (ratio - 1).tanh()) / ratio)


@formula("soft_clip", "n")
def soft_clip(c: Tensor, max_norm: float) -> Tensor:
    return bent(keep(shorten_huge(c)), max_norm)


def share_kept(c: Tensor, most: Tensor | float) -> Tensor:
    """The factor that cuts `c` to the squared length `most`."""
    square = dot(c, c)
    return (most / torch.where(square > most, square, most)).sqrt()


@formula("cut", "n")
def cut(c: Tensor, limit: float) -> Tensor:
    return c * share_kept(c, limit**2)


@formula("cut_growth", "n, n")
def cut_growth(c: Tensor, start: Tensor, limit: float) -> Tensor:
    """`c`, cut to the limit, or to the length of `start` if that is more."""
    return c * share_kept(c, at_least(dot(start, start), limit**2))


@formula("cut_sum", "n, n")
def cut_sum(step: Tensor, start: Tensor, limit: float) -> Tensor:
    """The step from `start` to `cut_growth` of their sum."""
    end = start + step
    return step + (share_kept(end, at_least(dot(start, start), limit**2)) - 1) * end


def _flat_offset(weight: Tensor, bias: Tensor) -> Tensor:
    return -(bias * length_of(weight)).flatten(1).sum(1)


def _gaps(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    def gap(a: Tensor, b: Tensor) -> Tensor:
        return safe_sqrt((to_widest(a) - to_widest(b)).square().sum(-1)).to(dtype)

    return broadcast_in_blocks(gap, [x], [y])


GAPS = Operator("gaps", _gaps, plain="rietrans.kernels.gaps")
"""All Euclidean distances: [B, N, n] and [B, M, n] to [B, N, M], in the given dtype."""

_OFFSET = Operator("flat_offset", _flat_offset, gpu="rietrans.kernels.gpu.flat_offset", waits=False)

# A recorded graph gets the steps themselves, which a compiler fuses with their neighbours.


def limited(how: Formula, limit: float, c: Tensor, *others: Tensor) -> Tensor:
    """One of the formulas above."""
    return how.function(c, *others, limit) if traced() else how(c, *others, limit)


def soft_clip_norm(c: Tensor, max_norm: float | None) -> Tensor:
    """Leave lengths up to h = max_norm / 2 alone; shorten a longer ℓ to h + h tanh(ℓ/h − 1)."""
    return c if max_norm is None else limited(soft_clip, max_norm, c)


def flat_offset(weight: Tensor, bias: Tensor) -> Tensor:
    """−Σ γ‖z‖ over each output's channels and taps: the bias of the equivalent Euclidean layer."""
    return _flat_offset(weight, bias) if traced() else _OFFSET(weight, bias)
