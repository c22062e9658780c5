"""The record of a formula: what it computes for one row."""

import functools
import hashlib
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

REDUCTIONS = "dot", "amax"


class Node:
    """A step, which gives one number or, if `long`, one for each of a vector's n entries.

    A comparison gives 0 or 1. Equal steps are one object, and have the same `key` in any process.
    """

    def __init__(self, op: str, args: tuple["Node", ...], value: Any, key: bytes) -> None:
        self.op, self.args, self.value, self.key = op, args, value, key
        inherits = op not in REDUCTIONS and any(a.long for a in args)
        self.long: bool = inherits or op in ("vector", "ones")

    def __add__(self, other: "Value") -> Any:
        if isinstance(other, Sum):
            return other + self
        other = written(other)
        return self if other is ZERO else other if self is ZERO else node("+", self, other)

    def __mul__(self, other: "Value") -> Any:
        if isinstance(other, Sum):
            return other * self
        other = written(other)
        return self if other is ONE else other if self is ONE else node("*", self, other)

    def __sub__(self, other: "Value") -> Any:
        return -other + self if isinstance(other, Sum) else node("-", self, other)

    def __rsub__(self, other: float) -> "Node":
        return node("-", other, self)

    def __truediv__(self, other: "Value") -> "Node":
        return node("/", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return node("/", other, self)

    def __neg__(self) -> Any:
        return written(-self.value) if self.op == "number" else self * -1.0

    def __lt__(self, other: "Value") -> "Node":
        return node("<", self, other)

    def __gt__(self, other: "Value") -> "Node":
        return node("<", other, self)

    __radd__, __rmul__ = __add__, __mul__


class Sum:
    """A vector as multiples of others, so that its inner products follow from theirs."""

    def __init__(self, terms: dict[Node, Node]) -> None:
        self.terms = terms

    @staticmethod
    def of(x: "Value") -> "Sum":
        """A scalar stands for the vector that has it in every entry."""
        if isinstance(x, Sum):
            return x
        x = written(x)
        return Sum({x: ONE} if x.long else {ONES: x})

    def __add__(self, other: "Value") -> "Sum":
        terms = dict(self.terms)
        for vector, factor in Sum.of(other).terms.items():
            terms[vector] = terms.get(vector, ZERO) + factor
        return Sum(terms)

    def __mul__(self, other: "Value") -> Any:
        if is_long(other):
            return written(self) * written(other)
        return Sum({vector: factor * other for vector, factor in self.terms.items()})

    def __truediv__(self, other: "Value") -> Any:
        return written(self) / other if is_long(other) else self * (1 / written(other))

    def __neg__(self) -> "Sum":
        return Sum({vector: -factor for vector, factor in self.terms.items()})

    def __sub__(self, other: "Value") -> "Sum":
        return self + -Sum.of(other)


Value: TypeAlias = Node | Sum | float
_NODES: dict[bytes, Node] = {}


def node(op: str, *operands: Value, value: Any = None) -> Node:
    args = tuple(map(written, operands))
    parts = f"{op} {value}".encode(), *(a.key for a in args)
    key = hashlib.blake2b(b"".join(parts), digest_size=16).digest()
    return _NODES.get(key) or _NODES.setdefault(key, Node(op, args, value, key))


def written(x: Value) -> Node:
    """As one step. A vector is then computed entry by entry."""
    if isinstance(x, Node):
        return x
    if not isinstance(x, Sum):
        return node("number", value=float(x))
    total = ZERO
    for vector, factor in x.terms.items():
        total = total - vector if factor is -ONE else total + factor * vector
    return total


ZERO, ONE, ONES = written(0), written(1), node("ones")


def is_long(x: Value) -> bool:
    return isinstance(x, Sum) or (isinstance(x, Node) and x.long)


def where(condition: Value, yes: Value, no: Value) -> Node:
    return node("where", condition, yes, no)


def inner(v: Value, w: Value) -> Node:
    products = (
        f * (g * node("dot", *sorted((a, b), key=operator.attrgetter("key"))))
        for a, f in Sum.of(v).terms.items()
        for b, g in Sum.of(w).terms.items()
    )
    return functools.reduce(operator.add, products, ZERO)


def ordered(
    results: Iterable[Node], args_of: Callable[[Node], Iterable[Node]] = lambda n: n.args
) -> list[Node]:
    """All steps that the results need, each after its arguments."""
    done: dict[Node, None] = {}
    stack = [*results][::-1]  # a chain of steps may be too long for recursion
    while stack:
        if missing := [a for a in args_of(stack[-1]) if a not in done]:
            stack += reversed(missing)
        else:
            done[stack.pop()] = None
    return list(done)
