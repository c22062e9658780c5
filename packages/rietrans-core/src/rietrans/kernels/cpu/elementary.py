"""Elementary functions on lanes, which numba does not vectorise by itself."""

import math
from types import ModuleType
from typing import Any

from rietrans.kernels.cpu.jit import helper, reduction
from rietrans.kernels.cpu.lanes import (
    Array,
    Lanes,
    fabs,
    nearest_power,
    polynomial,
    split_exponent,
    sqrt,
    where,
)
from rietrans.kernels.scalars import compile_formulas

_ODD = [1 / (2 * k + 1) for k in range(11)]
_LOG2 = math.log(2)
_LOG2_HEAD, _LOG2_REST = 0.693359375, -2.121944400546905827679e-4  # multiples of the head are exact
_FACTORIALS = [1 / math.factorial(k + 1) for k in range(13)]
_expm1_ratio = polynomial(_FACTORIALS[:7], _FACTORIALS)

atanh_ratio = polynomial(_ODD[:5], _ODD)
"""atanh(z) / z as a function of z², for z² ≤ 0.03."""


@helper
def log(x: Lanes) -> Lanes:
    """The logarithm of positive normal numbers. NaN and infinity give NaN."""
    mantissa, exponent = split_exponent(x)
    z = (mantissa - 1) / (mantissa + 1)
    return (z + z) * atanh_ratio(z * z) + exponent * _LOG2 + (x - x)


@helper
def log1p(x: Lanes) -> Lanes:
    """log(1 + x) for x ≥ 0."""
    mantissa, exponent = split_exponent(1 + x)
    rest = where(exponent < 0.5, x, mantissa - 1)
    z = rest / (rest + 2)
    return (z + z) * atanh_ratio(z * z) + exponent * _LOG2 + (x - x)


@helper
def expm1(x: Lanes) -> Lanes:
    """eˣ − 1, where eˣ is a normal number."""
    k, power = nearest_power(x * (1 / _LOG2))
    rest = x - k * _LOG2_HEAD - k * _LOG2_REST
    return power * (rest * _expm1_ratio(rest)) + (power - 1)


@reduction
def dot(x: Array, y: Array) -> float:
    """Of two plain vectors, in float64."""
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


def on_lanes(formulas: ModuleType) -> Any:
    """A module of `rietrans.kernels.scalars`, for kernels to call on lanes."""
    own = {"where": where, "sqrt": sqrt, "expm1": expm1, "log1p": log1p, "fabs": fabs}
    return compile_formulas(formulas, helper, **own)
