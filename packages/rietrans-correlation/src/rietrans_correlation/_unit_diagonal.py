"""The diagonal d for which expm(v + diag d) has a unit diagonal, by Newton's method in float64.

Its derivatives come from that equation, not from the steps. Each sample stops on its own.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rietrans.extend import Operator, conjugate_gradients
from rietrans.linalg import eigh, expm_derivative
from rietrans_correlation._matrices import LEAST, damping, diagonal, entries, extremes, ridge

_NEWTON_STEPS = 50


def _solve(values: Tensor, vectors: Tensor, target: Tensor, tolerance: float) -> Tensor:
    """The change of a matrix's diagonal that changes its exponential's by `target`.

    The system would take n⁴ steps to form, so conjugate gradients solve it. Its condition number
    is at most about half the spread of the eigenvalues.
    """
    row, column = values.unsqueeze(-1), values.unsqueeze(-2)
    gap = (row - column).abs().clamp_min(1e-30)
    slopes = row.maximum(column).exp() * (-gap).expm1() / -gap

    def change(direction: Tensor) -> Tensor:
        turned = vectors.mT * direction.unsqueeze(-2) @ vectors
        return (vectors @ (slopes * turned) * vectors).sum(-1)

    return conjugate_gradients(change, target, tolerance)


def _survey(v: Tensor, d: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The eigenpairs of v + diag d, and the logarithm of its exponential's diagonal."""
    values, vectors = eigh(v + torch.diag_embed(d))
    return values, vectors, (vectors.square() * values.exp().unsqueeze(-2)).sum(-1).log()


def _unit_diagonal(v: Tensor, eps: float) -> Tensor:
    """`eps` is the precision wanted. The eigenvalues of `v` must be within about ±40."""
    near = eps**0.5 / 30  # from here, one more step squares the error
    d = -_survey(v, 0 * diagonal(v))[2]
    step, least = 0 * d, torch.full_like(d[..., :1], torch.inf)
    done = ~d[..., :1].isfinite()
    for _ in range(_NEWTON_STEPS):
        values, vectors, miss = _survey(v, d + step)
        size = torch.linalg.vector_norm(miss, dim=-1, keepdim=True)
        better = (size < least) & ~done
        d, least = torch.where(better, d + step, d), torch.where(better, size, least)
        newton = _solve(values, vectors, torch.where(better, -miss * miss.exp(), 0), 1e-7)
        step = torch.where(better, newton, torch.where(done, step, step / 2))
        if (done := done | (least <= near)).all():
            break
    else:
        raise RuntimeError("corr-olm: exp0 did not converge")
    return d + step


def _logarithm(v: Tensor, eps: float) -> Tensor:
    """v + diag d, or that of a point nearer to I if no dtype of this `eps` could hold its own."""
    # No eigenvalue of v is larger than the logarithm of its point's condition number.
    low, high = extremes(v)
    v = v / (high.maximum(-low) / -math.log(LEAST * eps)).clamp_min(1)[..., None, None]
    m = v + torch.diag_embed(_unit_diagonal(v, eps))
    values, vectors = eigh(m)
    values = values.exp().unsqueeze(-2)
    amount = ridge(values[..., :1], values[..., -1:], eps)
    inside = vectors * ((values + amount) / (1 + amount)).log() @ vectors.mT
    return torch.where(amount > 0, inside, m)


def _logarithm_gradient(
    needs: Sequence[bool], grad: Tensor, v: Tensor, eps: float, m: Tensor
) -> list[Tensor]:
    """After saturation it is taken at the limit, so that it can lead back inside."""
    through_d = expm_derivative(m, torch.diag_embed(_CHANGE(m, diagonal(grad), eps)))
    return [(grad - through_d) * damping(entries(v), entries(m)).unsqueeze(-1)]


def _change(m: Tensor, target: Tensor, eps: float) -> Tensor:
    return _solve(*eigh(m), target, max(eps**2, 1e-15))


def _change_gradient(
    needs: Sequence[bool], grad: Tensor, m: Tensor, target: Tensor, eps: float, change: Tensor
) -> list[Tensor | None]:
    back = _CHANGE(m, grad, eps)
    if not needs[0]:
        return [None, back]
    backward = torch.func.vjp(lambda m: expm_derivative(m, torch.diag_embed(change)), m)[1]
    return [-backward(torch.diag_embed(back))[0], back]


LOGARITHM = Operator(
    "correlation_olm_logarithm",
    _logarithm,
    gradient=_logarithm_gradient,
    saves_results=True,
    fake=lambda v, eps: torch.empty_like(v),
)
_CHANGE = Operator(
    "correlation_olm_change",
    _change,
    gradient=_change_gradient,
    saves_results=True,
    fake=lambda m, target, eps: torch.empty_like(target),
)
