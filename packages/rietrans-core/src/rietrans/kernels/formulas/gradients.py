"""The gradient of a record, as more steps. That of a vector stays a sum of multiples."""

from collections.abc import Callable, Iterable
from typing import Any

from rietrans.kernels.formulas.graph import (
    ONES,
    ZERO,
    Node,
    Sum,
    Value,
    inner,
    is_long,
    node,
    ordered,
    where,
    written,
)

_MOST_TERMS = 4  # beyond, their inner products cost more time and registers than another pass


def _times(g: Any, other: Node, wanted: Node) -> Any:
    """g · other, summed over the entries if it is the gradient of a scalar."""
    return inner(g, other) if other.long and not wanted.long else g * other


def _amax(*_: object) -> Any:
    raise TypeError("amax has no gradient; detach() its input")


# From the result's gradient, the result and the arguments, to the gradients of those.
_RULES: dict[str, Callable[..., Iterable[Value]]] = {
    "+": lambda g, out, a, b: (g, g),
    "-": lambda g, out, a, b: (g, -g),
    "*": lambda g, out, a, b: (_times(g, b, a), _times(g, a, b)),
    "/": lambda g, out, a, b: (g / b, -_times(g / b, out, b)),
    "sqrt": lambda g, out, a: (g / out * 0.5,),
    "abs": lambda g, out, a: (g * ((a > 0) - (a < 0)),),
    "exp": lambda g, out, a: (g * out,),
    "expm1": lambda g, out, a: (g * (out + 1),),
    "log": lambda g, out, a: (g / a,),
    "log1p": lambda g, out, a: (g / (a + 1),),
    "tanh": lambda g, out, a: (g * (1 - out * out),),
    "sin": lambda g, out, a: (g * node("cos", a),),
    "cos": lambda g, out, a: (-g * node("sin", a),),
    "atan2": lambda g, out, y, x: (g / (x * x + y * y) * x, -(g / (x * x + y * y)) * y),
    "where": lambda g, out, m, a, b: (where(m, g, 0), where(m, 0, g)),
    "smooth": lambda g, out, value, slope, a: (g * slope,),
    "dot": lambda g, out, a, b: (Sum({b: g}), Sum({a: g})),
    "amax": _amax,
}


def _varied(n: Node) -> tuple[Node, ...]:
    """The arguments that its rule gives gradients for."""
    return n.args[{"where": 1, "smooth": 2}.get(n.op, 0) :] if n.op in _RULES else ()


def gradients(seeds: list[tuple[Node, Value]], inputs: list[Node]) -> list[Value]:
    """Those of the inputs, from pairs of a result and its gradient."""
    totals: dict[Node, Any] = {}

    def give(n: Node, g: Value) -> None:
        g = Sum.of(g) if n.long else inner(g, ONES) if is_long(g) else g
        totals[n] = totals[n] + g if n in totals else g

    steps, depends = ordered((n for n, _ in seeds), _varied), set(inputs)
    for n in steps:
        if not depends.isdisjoint(_varied(n)):
            depends.add(n)
    for seed in seeds:
        give(*seed)
    for n in reversed(steps):
        if n in depends and n.op in _RULES:
            if n.long and len(totals[n].terms) > _MOST_TERMS:
                totals[n] = Sum.of(written(totals[n]))
            for a, g in zip(_varied(n), _RULES[n.op](totals[n], n, *n.args), strict=True):
                if a in depends:
                    give(a, g)
    return [totals.get(n, ZERO) for n in inputs]
