"""Bures-Wasserstein geometry through square roots.

A point x is X Xᵀ, and a tangent vector V Xᵀ + X Vᵀ with XᵀV symmetric. The metric is then the
Frobenius one, and geodesics are straight lines between aligned roots.
"""

from typing import cast

import torch
from torch import Tensor

from rietrans.kernels.functions import Identity, Power, ScalarFunction
from rietrans.kernels.numerics import symmetric
from rietrans.kernels.spectrum import Spectrum


class Sign(ScalarFunction):
    def __call__(self, x: Tensor) -> Tensor:
        return x.sign() + 0 * x  # sign would turn NaN into 0

    def slope(self, low: Tensor, high: Tensor) -> Tensor:
        return (self(high) - self(low)) / (high - low).clamp_min(torch.finfo(low.dtype).eps)

    def scale(self, x: Tensor) -> Tensor:
        return x.abs().clamp_min(torch.finfo(x.dtype).eps)


def aligned_root(p: Spectrum, q: Spectrum, held_in: torch.dtype) -> tuple[Tensor, Tensor]:
    """p^½, and the root of q that is nearest to it."""
    root = p.map(Power(0.5))
    if held_in != torch.float64:
        middle = Spectrum.of_positive(symmetric(root @ q.map(Identity()) @ root))
        return root, p.map(Power(-0.5)) @ middle.map(Power(0.5))
    # There is no wider dtype for that product, which would lose the small eigenvalues. The turn
    # between the roots is the polar factor of m, and so a block of the sign of [[0, m], [mᵀ, 0]].
    other, n = q.map(Power(0.5)), root.shape[-1]
    m = (other / q.values[..., -1:, None].sqrt()) @ (root / p.values[..., -1:, None].sqrt())
    corner = torch.nn.functional.pad(m, (n, 0, 0, n))
    return root, other @ Spectrum.of(corner + corner.mT).map(Sign())[..., :n, n:]


def _times(p: Spectrum, q: Spectrum, steps: int) -> Tensor:
    """The ends and middles of the steps, [2·steps + 1, ..., 1, 1].

    The equation is singular just beyond an ill-conditioned end, so the steps shorten towards it.
    """
    a, b = torch.broadcast_tensors(*((s.values[..., 0] / s.values.sum(-1)).sqrt() for s in (p, q)))
    even = torch.linspace(0, 1, steps + 1, dtype=a.dtype, device=a.device).view(-1, *[1] * a.ndim)
    odds = (a / (1 + b)) ** (1 - even) * ((1 + a) / b) ** even
    ends = (odds * (1 + b) - a) / (1 + odds)
    pairs = torch.stack([ends[:-1], (ends[:-1] + ends[1:]) / 2], 1).flatten(0, 1)
    return torch.cat([pairs, ends[-1:]])[..., None, None]


def carry(p: Spectrum, q: Spectrum, v: Tensor, held_in: torch.dtype) -> Tensor:
    """Parallel transport, by Runge-Kutta on V′ = X K, with the skew K that keeps XᵀV symmetric."""
    root, end = aligned_root(p, q, held_in)
    steps = 96 if held_in == torch.float64 else 24
    # The lifted vector doesn't depend on the scale of either end.
    first, last = (x / x.detach().square().sum((-2, -1), keepdim=True).sqrt() for x in (root, end))
    times, velocity = _times(p, q, steps), last - first
    path = first + times * velocity
    grams = Spectrum.of(path.mT @ path)
    nodes = list(zip(path, grams.matrix, grams.values, grams.vectors, strict=True))

    def slope(node: int, lifted: Tensor) -> Tensor:
        position, *gram = nodes[node]
        drift = lifted.mT @ velocity
        return cast(Tensor, position @ Spectrum(*gram).lyapunov(drift - drift.mT))

    lifted = p.lyapunov(v) @ root
    for i in range(0, 2 * steps, 2):
        h = times[i + 2] - times[i]
        k1 = slope(i, lifted)
        k2 = slope(i + 1, lifted + h / 2 * k1)
        k3 = slope(i + 1, lifted + h / 2 * k2)
        k4 = slope(i + 2, lifted + h * k3)
        lifted = lifted + h / 6 * (k1 + 2 * (k2 + k3) + k4)
    half = lifted @ end.mT
    return half + half.mT
