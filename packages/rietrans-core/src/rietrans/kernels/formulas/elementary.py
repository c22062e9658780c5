"""The elementary functions, from steps that vectorise on any device.

Beside arithmetic they need three: the `exponent` e and the `mantissa` m of x = m·2ᵉ, √½ ≤ m < √2,
and `power`, which moves a number's last bits into its exponent. Subnormal numbers count as zero.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from rietrans.kernels.formulas.graph import ONE, Node, node, ordered, where

FRACTION_BITS = {torch.float32: 23, torch.float64: 52}
ROOT_HALF_BITS = {
    torch.float32: int(np.float32(0.5**0.5).view(np.int32)),
    torch.float64: int(np.float64(0.5**0.5).view(np.int64)),
}
# Multiples of the first parts are exact.
_LOG2 = 0.693359375, -2.121944400546905827679e-4
_QUARTER_TURN = {
    torch.float32: (1.5703125, 4.837512969970703e-4, 7.549789954891882e-8),
    torch.float64: (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21),
}
_LOG_RATIO = (
    *(0.999999968, -0.500003751, 0.33334606, -0.24968907),
    *(0.199133479, -0.172782061, 0.161262479, -0.0989535074),
)
"""log(1 + r) / r for √½ ≤ 1 + r ≤ √2, to 2e-7: its interpolant at Chebyshev's points."""


def _series(x: Node, terms: Sequence[float]) -> Any:
    return functools.reduce(lambda total, term: x * total + term, reversed(terms))


class _Functions:
    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype, self.wide, self.limits = dtype, dtype == torch.float64, torch.finfo(dtype)
        self.whole = 1.5 * 2.0 ** FRACTION_BITS[dtype]  # a sum with this keeps no fraction

    def rounded(self, x: Node) -> Any:
        return x + self.whole - self.whole

    def reduced(self, x: Node, period: Sequence[float]) -> tuple[Any, Any]:
        """The nearest whole number of periods, and the rest."""
        k = self.rounded(x * (1 / sum(period)))
        return k, functools.reduce(lambda rest, part: rest - k * part, period, x)

    def exp(self, x: Node, less: float = 0) -> Node:
        (k, rest), terms = self.reduced(x, _LOG2), 13 if self.wide else 7
        power = node("power", k + (self.whole + 1 - math.log2(self.limits.tiny)))
        grown = rest * _series(rest, [1 / math.factorial(j + 1) for j in range(terms)])
        low, high = int(math.log(self.limits.tiny)), int(math.log(self.limits.max))
        return where(x > high, math.inf, where(x < low, -less, power * grown + (power - less)))

    def log(self, x: Node, less_one: Node | None = None) -> Any:
        e, rest = node("exponent", x), node("mantissa", x) - 1
        if less_one is not None:
            rest = where(node("==", e, 0), less_one, rest)
        if not self.wide:  # for the pairs of a response, where each step counts
            return rest * _series(rest, _LOG_RATIO) + (e * math.log(2) + x * 0)
        z = rest / (rest + 2)
        value = z * _series(z * z, [2 / (2 * j + 1) for j in range(11)]) + e * math.log(2)
        below = where(x < 0, math.nan, -math.inf)
        return where(x < self.limits.tiny, below, where(x < math.inf, value, x))

    def tanh(self, x: Node) -> Any:
        grown = self.exp(where(x > 20, 20, x) * 2, 1)
        return grown / (grown + 2)

    def sin(self, x: Node, quarters: int = 0) -> Node:
        """Of x and so many quarter turns. Past |x| = 1e6 it loses digits, but stays within ±1."""
        k, rest = self.reduced(x, _QUARTER_TURN[self.dtype])
        rest = where(node("abs", rest) > 1, 0, rest)
        terms = [(-1) ** (j // 2) / math.factorial(j) for j in range(17 if self.wide else 10)]
        sin, cos = rest * _series(rest * rest, terms[1::2]), _series(rest * rest, terms[::2])
        k = k - 4 * self.rounded(k * 0.25)
        value = [sin, cos, -sin, -cos, sin][quarters:]
        others = where(node("==", k, 1), value[1], where(node("==", k, -1), value[3], value[2]))
        return where(node("==", k, 0), value[0], others)

    def atan2(self, y: Node, x: Node) -> Node:
        height, width = node("abs", y), node("abs", x)
        steep = height > width
        less, more = where(steep, width, height), where(steep, height, width)
        turned = less > more * math.tan(math.pi / 8)
        below = where(turned, less + more, where(node("==", more, 0), 1, more))
        t = where(turned, less - more, less) / below
        terms = [(-1) ** j / (2 * j + 1) for j in range(20 if self.wide else 8)]
        angle = t * _series(t * t, terms) + where(turned, math.pi / 4, 0)
        angle = where(steep, math.pi / 2 - angle, angle)
        angle = where(x < 0, math.pi - angle, angle)
        return where(y < 0, -angle, angle)


_IN_STEPS: dict[str, Callable[..., Node]] = {
    **{name: getattr(_Functions, name) for name in ("exp", "log", "tanh", "sin", "atan2")},
    "expm1": lambda f, x: f.exp(x, 1),
    "log1p": lambda f, x: f.log(x + 1, x),
    "cos": lambda f, x: f.sin(x, 1),
    "detach": lambda f, x: x,
    "smooth": lambda f, value, slope, x: value,
}
_NOTHING = node("number", value=-0.0)


def _simplest(n: Node, args: list[Node], functions: _Functions) -> Node:
    """x − x.detach() only carries a gradient, and so do its multiples."""
    if n.op == "-" and args[0] is args[1]:
        # Were x a product, a fused multiply-add would leave its rounding error.
        return _NOTHING if n.args[1].op == "detach" else node("*", args[0], 0)
    if _NOTHING in args and n.op in ("*", "dot", "+"):
        return args[args[0] is _NOTHING] if n.op == "+" else _NOTHING
    if n.op in _IN_STEPS:
        return _IN_STEPS[n.op](functions, *args)
    return node(n.op, *args, value=n.value)


def in_basic_steps(results: Sequence[Node], dtype: torch.dtype) -> dict[Node, Node]:
    """Each step of these results without the functions above, and what only gradients heed."""
    new: dict[Node, Node] = {}
    steps, functions = ordered(results), _Functions(dtype)
    inverted = {n.args[1] for n in steps if n.op == "/" and n.args[0] is ONE}
    for n in steps:
        args = [new[a] for a in n.args]
        if n.op == "/" and n.args[1] in inverted:  # one division serves them all
            new[n] = args[0] * (1 / args[1])
        else:
            new[n] = _simplest(n, args, functions)
    return new
