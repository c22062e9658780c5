"""vᵢⱼ / √((λᵢ + λⱼ)/2) in a point's axes, which turns BWM's tangent vectors into coordinates.

The reference sums Lyapunov solutions, which have derivatives of every order. The value and the
first one have closed forms, for which this is also the operator's `plain` module.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rietrans.extend import Operator
from rietrans.kernels.functions import Identity
from rietrans.kernels.numerics import eye, symmetric
from rietrans.kernels.spectrum import Spectrum, diagonal_lyapunov

_FRACTIONS = {torch.float32: (17, 18), torch.float64: (36, 62)}  # errors of 6e-8 and 8e-14


def _fractions(span: float, count: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Poles t and weights w, [count, 1], with Σ w / (x + t) = x^(−½) for x from exp(−span) to 1.

    It is the midpoint rule for (2/π) ∫ ds / (x + s²), after the substitution of Jacobi's sc, which
    is elementary for so wide a span. A table from the host would break a CUDA graph.
    """
    end = span / 2 + math.log(4)
    step = end / count
    v = torch.linspace(step / 2, end - step / 2, count, dtype=like.dtype, device=like.device)[
        :, None
    ]
    near = 1 - (-2 * v).exp()
    far = near.flip(0)
    s = 2 * (v - end).exp() * near / far
    return s * s, (2 / math.pi * step) * s * (2 / near + 2 / far - 3)


def _divided(v: Tensor, p: Tensor, values: Tensor, axes: Tensor, dtype: torch.dtype) -> Tensor:
    poles, weights = _fractions(*_FRACTIONS[dtype], v)
    top, core = values[..., -1:].unsqueeze(-1), Spectrum(p, values, axes).core(Identity())
    cores = core.unsqueeze(-3) + (top * poles).unsqueeze(-1) * eye(v)
    turned = (axes.mT @ v @ axes).unsqueeze(-3)
    terms = diagonal_lyapunov(cores, values.unsqueeze(-2) + top * poles, turned)
    return symmetric(axes @ (terms * (2 * top.sqrt() * weights).unsqueeze(-1)).sum(-3) @ axes.mT)


def pair_roots(values: Tensor) -> Tensor:
    return ((values.unsqueeze(-1) + values.unsqueeze(-2)) / 2).sqrt()


def forward(v: Tensor, p: Tensor, values: Tensor, axes: Tensor, dtype: torch.dtype) -> Tensor:
    return symmetric(axes @ (axes.mT @ v @ axes / pair_roots(values)) @ axes.mT)


def backward(
    needs: Sequence[bool],
    grad: Tensor,
    v: Tensor,
    p: Tensor,
    values: Tensor,
    axes: Tensor,
    _: object,
) -> list[Tensor | None]:
    roots = pair_roots(values)
    above = axes.mT @ symmetric(grad) @ axes / roots
    d_v = (axes @ above @ axes.mT).sum_to_size(v.shape) if needs[0] else None
    if not needs[1]:
        return [d_v]
    # Between two roots r and s, the divided difference of 1/root is −1 / (2rs (r + s)).
    below = axes.mT @ symmetric(v) @ axes / roots
    # The sum over the rows that share a point is a matrix product.
    above, below = torch.broadcast_tensors(above, below)
    sizes = (1,) * (above.ndim - roots.ndim) + roots.shape[:-2]
    shared = [k for k, size in enumerate(sizes) if size == 1]
    rows = math.prod(above.shape[k] for k in shared)
    last = list(range(-len(shared), 0))
    left, right = (t.movedim(shared, last).reshape(*roots.shape, rows) for t in (above, below))
    products = (left.transpose(-2, -3) @ right.movedim(-3, -1)).movedim(-3, -1)
    sums = roots.unsqueeze(-2) + roots.unsqueeze(-3)
    core = -symmetric((products / sums).sum(-1))
    return [d_v, axes @ core @ axes.mT]


_DIVIDED = Operator("bures_division", _divided, plain=__name__, waits=False)


def divided(p: Spectrum, v: Tensor, dtype: torch.dtype) -> Tensor:
    """To the precision of `dtype`."""
    return _DIVIDED(v, p.matrix, p.values, p.vectors, dtype)
