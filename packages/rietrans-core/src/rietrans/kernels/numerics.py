"""Small building blocks that keep values and gradients finite."""

import math
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from rietrans._torch.internals import exporting_onnx, traced

# The geometries take these from here, since `_torch` is private to core.
from rietrans._torch.precision import allows_tf32 as allows_tf32
from rietrans._torch.precision import full_precision as full_precision
from rietrans._torch.transforms import may_branch as may_branch


def widest_dtype(like: Tensor) -> torch.dtype:
    """float64, which the device of `like` must have."""
    if like.device.type == "mps":
        raise ValueError(
            "rietrans does not support MPS, which lacks the float64 and the eigensolver that its "
            "accuracy rests on; use the CPU or CUDA"
        )
    return torch.float64


def to_widest(x: Tensor) -> Tensor:
    """`x` in float64."""
    return x.to(widest_dtype(x))


def straight_through(x: Tensor, value: Tensor) -> Tensor:
    """`value`, with the gradient of `x`."""
    return value.detach() + (x - x.detach())


def saturate(x: Tensor, low: float | None, high: float | None) -> Tensor:
    """Clamp `x` but keep its gradient, so that training can lead back inside."""
    return straight_through(x, x.detach().clamp(low, high))


def _limits(x: Tensor) -> torch.finfo:
    # The ONNX exporter takes Python's numbers through float32.
    return torch.finfo(torch.float32 if traced() and exporting_onnx() else x.dtype)


def shorten_huge(c: Tensor) -> Tensor:
    """Shorten the vectors on the last axis whose squared length would overflow."""
    ceiling = _limits(c).max ** 0.4
    return cast(Tensor, c * (ceiling / c.detach().abs().amax(-1, keepdim=True).clamp_min(ceiling)))


def safe_sqrt(square: Tensor) -> Tensor:
    """The square root, with zero value and gradient at zero, and there a NaN second derivative."""
    square = square.abs()  # rounding may have made a zero negative
    zero = square == 0
    return torch.where(
        zero, torch.where(zero, square, 1) ** 1.5, torch.where(zero, 1, square).sqrt()
    )


def length_of(x: Tensor) -> Tensor:
    """The norm over the last axis. Named as -1, torch 2.11 traces an axis of size 1 as kept."""
    length: Tensor = torch.linalg.vector_norm(x, dim=x.ndim - 1)
    return length


def length_and_inverse(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The length of each weight vector and its reciprocal, which is zero for a zero vector."""
    length = length_of(weight)
    least = _limits(weight).tiny ** 0.4  # the gradient divides by its square
    return length, (length > least) / length.clamp_min(least)


def base_coords(weight: Tensor, bias: Tensor) -> Tensor:
    """The coordinates γu of each response's base point, with u = 0 for a zero weight."""
    return weight * (bias * length_and_inverse(weight)[1]).unsqueeze(-1)


def fading(square: Tensor) -> Tensor:
    """The factor that fades a step: 1 for three quarters of the way to the cut locus, and 0 there.

    It is 1 − (1 − t)³ for t = `square` / cos²(3π/8) below 1, so it has two derivatives.

    Args:
        square: cos²(sπ/2), for a step that goes the share s of the way.

    Examples:
        >>> rietrans.extend.fading(torch.tensor([1.0, 0.15, 0.0]))
        tensor([1., 1., 0.])
    """
    return 1 - (1 - square * math.cos(3 * math.pi / 8) ** -2).relu() ** 3


def horner(terms: Sequence[Any], x: Tensor) -> Tensor:
    """The polynomial with these terms, from the constant up."""
    value = terms[-1] * x
    for term in reversed(terms[1:-1]):
        value = (value + term) * x
    return cast(Tensor, value + terms[0])


_ARC_SERIES = [2**k / math.comb(2 * k, k) / (2 * k + 1) for k in range(10)]
_ARC_FIT = [1.57079631, -0.999996, 0.785263024, -0.664857777, 0.576413591, -0.480613401]
_ARC_FIT += [0.348387263, -0.192103921, 0.0678737295, -0.0111628243]  # at Chebyshev's points


def arc_ratio(cos: Tensor) -> Tensor:
    """θ / sin θ for 0 ≤ θ ≤ π/2, from cos θ. It is smooth at θ = 0, and for a `response` fast.

    Args:
        cos: From 0 to 1. In float32 it takes a polynomial, which is exact there to 2e-8.

    Examples:
        >>> rietrans.extend.arc_ratio(torch.tensor([0.0, 1.0]))
        tensor([1.5708, 1.0000])
    """
    if cos.dtype == torch.float32:
        return horner(_ARC_FIT, cos)
    near = cos > 31 / 32
    sin = torch.where(near, 1, (1 - cos) * (1 + cos)).sqrt()
    return torch.where(near, horner(_ARC_SERIES, 1 - cos), sin.atan2(cos) / sin)


def at_least(x: Tensor, bound: float | Tensor) -> Tensor:
    """`clamp_min` with the full gradient at the bound itself, where torch 2.16 gives none."""
    return torch.where(x < bound, bound, x)


def symmetric(x: Tensor) -> Tensor:
    """The symmetric part of each matrix."""
    return (x * 0.5).add_(x.mT, alpha=0.5)


def eye(like: Tensor) -> Tensor:
    """The identity that multiplies `like` from the right."""
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)
