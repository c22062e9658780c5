"""The elementary functions in float64, from steps that vectorise on any device.

Beside arithmetic they need two: `exponent`, the e of x = m·2ᵉ with √½ ≤ m < √2, and `power`, which
moves a number's last bits into its exponent. Subnormal numbers count as zero.
"""

import functools
import math
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

from rietrans.kernels.formulas.graph import Node, node, ordered, where

(ROOT_HALF_BITS,) = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))
_WHOLE = 1.5 * 2.0**52  # a sum with this keeps no fraction
_LOG2 = 0.693359375, -2.121944400546905827679e-4  # multiples of the first part are exact
_QUARTER_TURN = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21


def _series(x: Node, terms: Sequence[float]) -> Any:
    return functools.reduce(lambda total, term: x * total + term, reversed(terms))


def _rounded(x: Node) -> Any:
    return x + _WHOLE - _WHOLE


def _reduced(x: Node, period: Sequence[float]) -> tuple[Any, Any]:
    """The nearest whole number of periods, and the rest."""
    k = _rounded(x * (1 / sum(period)))
    return k, functools.reduce(lambda rest, part: rest - k * part, period, x)


def _two_to(k: Node) -> Node:
    return node("power", k + (_WHOLE + 1023))


def _exp(x: Node, less: float = 0) -> Node:
    k, rest = _reduced(x, _LOG2)
    grown = rest * _series(rest, [1 / math.factorial(j + 1) for j in range(13)])
    value = _two_to(k) * grown + (_two_to(k) - less)
    return where(x > 709, math.inf, where(x < -708, -less, value))


def _log(x: Node, less_one: Node) -> Node:
    e = node("exponent", x)
    rest = where(node("==", e, 0), less_one, x * _two_to(2 - e) * 0.25 - 1)
    z = rest / (rest + 2)
    value = z * _series(z * z, [2 / (2 * j + 1) for j in range(11)]) + e * math.log(2)
    below = where(x < 0, math.nan, -math.inf)
    return where(x < sys.float_info.min, below, where(x < math.inf, value, x))


def _tanh(x: Node) -> Any:
    grown = _exp(where(x > 20, 20, x) * 2, 1)
    return grown / (grown + 2)


def _sin(x: Node, quarters: int = 0) -> Node:
    """Of x and so many quarter turns. Past |x| = 1e6 it loses digits, but stays within ±1."""
    k, rest = _reduced(x, _QUARTER_TURN)
    rest = where(node("abs", rest) > 1, 0, rest)
    terms = [(-1) ** (j // 2) / math.factorial(j) for j in range(17)]
    sin, cos = rest * _series(rest * rest, terms[1::2]), _series(rest * rest, terms[::2])
    k = k - 4 * _rounded(k * 0.25)
    value = [sin, cos, -sin, -cos, sin][quarters:]
    others = where(node("==", k, 1), value[1], where(node("==", k, -1), value[3], value[2]))
    return where(node("==", k, 0), value[0], others)


def _atan2(y: Node, x: Node) -> Node:
    height, width = node("abs", y), node("abs", x)
    steep = height > width
    less, more = where(steep, width, height), where(steep, height, width)
    turned = less > more * math.tan(math.pi / 8)
    below = where(turned, less + more, where(node("==", more, 0), 1, more))
    t = where(turned, less - more, less) / below
    angle = t * _series(t * t, [(-1) ** j / (2 * j + 1) for j in range(20)])
    angle = angle + where(turned, math.pi / 4, 0)
    angle = where(steep, math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, -angle, angle)


_IN_STEPS: dict[str, Callable[..., Node]] = {
    "exp": _exp,
    "expm1": lambda x: _exp(x, 1),
    "log": lambda x: _log(x, x - 1),
    "log1p": lambda x: _log(x + 1, x),
    "tanh": _tanh,
    "sin": _sin,
    "cos": lambda x: _sin(x, 1),
    "atan2": _atan2,
    "detach": lambda x: x,
    "smooth": lambda value, slope, x: value,
}


_NOTHING = node("number", value=-0.0)


def _simplest(n: Node, args: list[Node]) -> Node:
    """x − x.detach() only carries a gradient, and so do its multiples."""
    if n.op == "-" and args[0] is args[1]:
        # Were x a product, a fused multiply-add would leave its rounding error.
        return _NOTHING if n.args[1].op == "detach" else node("*", args[0], 0)
    if _NOTHING in args and n.op in ("*", "dot", "+"):
        return args[args[0] is _NOTHING] if n.op == "+" else _NOTHING
    return _IN_STEPS[n.op](*args) if n.op in _IN_STEPS else node(n.op, *args, value=n.value)


def in_basic_steps(results: Sequence[Node]) -> dict[Node, Node]:
    """Each step of these results without the functions above, and what only gradients heed."""
    new: dict[Node, Node] = {}
    for n in ordered(results):
        new[n] = _simplest(n, [new[a] for a in n.args])
    return new
