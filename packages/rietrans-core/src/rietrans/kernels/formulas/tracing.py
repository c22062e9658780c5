"""Runs a formula on symbols that look like tensors, and so records it."""

import functools
import numbers
import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn, cast

import torch
from torch import Tensor

from rietrans.kernels.formulas.graph import ONE, ONES, ZERO, Node, Sum, inner, node, where, written

_MOST_APART = 16
_DTYPE = ContextVar("dtype", default=torch.float64)


class Length(NamedTuple):
    """So many entries that are known one by one, and if `long` another n that are all alike."""

    entries: int
    long: bool

    def __str__(self) -> str:
        return f"n+{self.entries}".removesuffix("+0") if self.long else str(self.entries)


class _NotApartError(TypeError):
    """A slice wants an entry that is one of the n."""


class Row:
    """The last axis of a tensor: its first entries, and its other n as one vector."""

    def __init__(self, entries: Sequence[Node], rest: Any = None) -> None:
        self.entries, self.rest = list(entries), rest if rest is None else Sum.of(rest)
        self.length = Length(len(entries), rest is not None)

    @staticmethod
    def given(index: int, length: Length) -> "Row":
        """The input at this place."""
        entries = [node("entry", value=(index, k)) for k in range(length.entries)]
        return Row(entries, node("vector", value=index) if length.long else None)

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPE.get()

    def steps(self) -> list[Node]:
        return self.entries if self.rest is None else [*self.entries, written(self.rest)]

    def __getitem__(self, index: Any) -> "Row":
        match index:
            case (first, slice(step=None) as part) if first is ...:
                ends = part.start or 0, part.stop or 0
            case _:
                raise TypeError("index the last axis by a slice, as in x[..., :1] or x[..., 1:]")
        if self.rest is not None and not 0 <= min(ends) <= max(ends) <= len(self.entries):
            raise _NotApartError(f"slices of a length n count from its start, up to {_MOST_APART}")
        return Row(self.entries[part], self.rest if part.stop is None else None)

    def split(self, size: int, dim: int) -> list["Row"]:
        _expect_last_axis("split", dim, True)
        if self.rest is not None:
            raise TypeError("split needs a vector of a fixed length; take slices instead")
        return [self[..., k : k + size] for k in range(0, len(self.entries), size)]

    def sum(self, dim: int | None = None, keepdim: bool = False) -> "Row":
        _expect_last_axis("sum", dim, keepdim)
        rest = ZERO if self.rest is None else inner(self.rest, ONES)
        return Row([sum(self.entries, rest)])

    def amax(self, dim: int | None = None, keepdim: bool = False) -> "Row":
        _expect_last_axis("amax", dim, keepdim)
        each = self.entries if self.rest is None else [*self.entries, node("amax", self.rest)]
        return Row([functools.reduce(lambda a, b: where(a < b, b, a), each)])

    def clamp(self, min: Any = None, max: Any = None) -> "Row":
        x = self if min is None else _each(lambda x, low: where(_less(x, low), low, x), self, min)
        return x if max is None else _each(lambda x, high: where(_less(high, x), high, x), x, max)

    def to(self, dtype: torch.dtype) -> "Row":
        if dtype != self.dtype:
            raise TypeError(f"a formula computes in float64; give its call dtype={dtype}")
        return self

    def __pow__(self, power: Any) -> Any:
        if not isinstance(power, int | float) or 2 * power % 1:
            raise TypeError("a power must be a whole or half number; use exp and log")
        if power < 0:
            return 1 / self**-power
        factors = [self] * int(power) + [self.sqrt()] * bool(power % 1)
        return functools.reduce(operator.mul, factors, Row([ONE]))

    def __bool__(self) -> NoReturn:
        raise TypeError("a formula can't branch on values, which differ by row; use torch.where")

    def __float__(self) -> NoReturn:
        raise TypeError("a formula's values are not Python's numbers; use torch's functions")

    @property
    def shape(self) -> NoReturn:
        raise TypeError("one kernel serves every n, so pass a size as a float")

    def __getattr__(self, name: str) -> Any:
        known = ", ".join(sorted(n for n in {*_METHODS, *_OTHERS} if not n.startswith("_")))
        raise AttributeError(f"a formula can't use {name}; it has arithmetic, slices and {known}")

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        if func is torch.cat:
            return _joined(*args, **kwargs or {})
        if func is torch.where:
            return _each(where, *args)
        return getattr(_as_row(args[0]), func.__name__)(*args[1:], **kwargs or {})


def _expect_last_axis(name: str, dim: int | None, keepdim: bool) -> None:
    if dim != -1 or not keepdim:
        kept = ", keepdim=True" * (name in ("sum", "amax"))
        raise TypeError(f"a formula sees one row, so {name} needs dim=-1{kept}")


def _as_row(x: Any) -> Row:
    if isinstance(x, Row):
        return x
    if isinstance(x, tuple | list):
        raise TypeError("a formula has one result; join several by torch.cat")
    if not isinstance(x, numbers.Real):
        raise TypeError(f"a formula can't hold a {type(x).__name__}; pass it as an argument")
    return Row([written(float(x))])


def _common_length(rows: Sequence[Row]) -> Length:
    lengths = {row.length for row in rows} - {(1, False)}
    if len(lengths) > 1:
        raise TypeError(f"the lengths {' and '.join(sorted(map(str, lengths)))} don't match")
    return lengths.pop() if lengths else Length(1, False)


def _each(function: Callable[..., Any], *operands: Any) -> Row:
    """Entry by entry. A scalar meets all entries."""
    rows = [*map(_as_row, operands)]
    count, long = _common_length(rows)
    entries = [function(*(r.entries[k % len(r.entries)] for r in rows)) for k in range(count)]
    return Row(entries, function(*(r.rest or r.entries[0] for r in rows)) if long else None)


def _joined(parts: Sequence[Any], dim: int | None = None) -> Row:
    _expect_last_axis("cat", dim, True)
    rows = [*map(_as_row, parts)]
    if any(row.rest is not None for row in rows[:-1]):
        raise TypeError("only the last part of cat may have the length n")
    return Row([entry for row in rows for entry in row.entries], rows[-1].rest)


def _step(op: str) -> Callable[..., Node]:
    return functools.partial(node, op)


def _swapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: function(y, x)


_less = _step("<")
_ARITHMETIC = {name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv")}
_STEPS = "sqrt abs exp expm1 log log1p tanh sin cos atan2 detach"
_ENTRYWISE: dict[str, Callable[..., Any]] = {
    **{f"__{name}__": f for name, f in _ARITHMETIC.items()},
    **{f"__r{name}__": _swapped(f) for name, f in _ARITHMETIC.items()},
    **{name: _step(name) for name in _STEPS.split()},
    "__neg__": operator.neg,
    "__lt__": _less,
    "__gt__": _swapped(_less),
    "__le__": _step("<="),
    "__ge__": _swapped(_step("<=")),
    "__eq__": _step("=="),
    "__and__": lambda a, b: where(a, b, 0),
    "__or__": lambda a, b: where(a, 1, b),
    "__invert__": lambda a: where(a, 0, 1),
    "relu": lambda x: where(node("<=", x, 0), 0, x),
}
_METHODS: dict[str, Callable[..., Any]] = {
    **{name: lambda *args, f=f: _each(f, *args) for name, f in _ENTRYWISE.items()},
    "__ne__": lambda x, y: ~(x == y),
    "double": lambda x: x,
    "square": lambda x: x * x,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "reciprocal": lambda x: 1 / x,
    "clamp_min": lambda x, min: x.clamp(min, None),
    "clamp_max": lambda x, max: x.clamp(None, max),
    "sinh": lambda x: (x.expm1() - (-x).expm1()) / 2,
    "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
    "acos": lambda x: ((1 - x) * (1 + x)).sqrt().atan2(x),
    "asin": lambda x: x.atan2(((1 - x) * (1 + x)).sqrt()),
    "atan": lambda x: x.atan2(1),
    "pow": operator.pow,
    "ones_like": lambda x: _each(lambda _: ONE, x),
    "zeros_like": lambda x: _each(lambda _: ZERO, x),
}
_OTHERS = "amax", "cat", "clamp", "split", "sum", "where"
for _name, _method in _METHODS.items():
    setattr(Row, _name, _method)


def dot(v: Tensor, w: Tensor) -> Tensor:
    """The inner product over the last axis, which stays, with the length 1.

    In a `formula`, that of sums of multiples is found from the inner products of their terms.

    Args:
        v: Vectors [..., n].
        w: Likewise.

    Examples:
        >>> rietrans.extend.dot(torch.ones(3), torch.ones(3))
        tensor([3.])
    """
    a, b = cast(Any, (v, w))
    if isinstance(a, Row) and isinstance(b, Row) and a.rest and b.rest:
        _common_length([a, b])
        products = map(operator.mul, a.entries, b.entries)
        return cast(Tensor, Row([sum(products, inner(a.rest, b.rest))]))
    return (v * w).sum(-1, keepdim=True)


def keep(v: Tensor) -> Tensor:
    """`v`. A `formula` then computes its entries, as it must before a `dot` where its terms cancel.

    Args:
        v: Vectors [..., n].

    Examples:
        >>> rietrans.extend.keep(torch.ones(2) - 1)
        tensor([0., 0.])
    """
    return cast(Tensor, _each(written, v)) if isinstance(v, Row) else v


def smooth(function: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Callable[[Tensor], Tensor]:
    """A function of one number whose kernels take its slope as given, which is faster.

    Args:
        function: Gives the value and the slope. On tensors, autograd differentiates the value.

    Examples:
        >>> cube = rietrans.extend.smooth(lambda x: (x**3, 3 * x**2))
        >>> cube(torch.tensor([2.0]))
        tensor([8.])
    """

    @functools.wraps(function)
    def call(x: Any) -> Any:
        value, slope = function(x)
        return _each(_step("smooth"), value, slope, x) if isinstance(x, Row) else value

    return call


class Two(NamedTuple):
    """The results of a summed formula without a gradient that also gives each row a vector."""

    summed: Tensor
    rows: Any


class Trace(NamedTuple):
    """A formula's result. Of each vector's n entries, the first `apart` are known one by one."""

    inputs: list[Row]
    result: Row
    apart: int
    dtype: torch.dtype
    beside: Row | None


def trace(
    function: Callable[..., Any], lengths: Sequence[Length], floats: int, dtype: torch.dtype
) -> Trace:
    """The function takes tensors of these lengths, and then so many floats."""
    parameters = [Row([node("parameter", value=k)]) for k in range(floats)]
    apart = 0
    while True:
        more = [Length(entries + apart * long, long) for entries, long in lengths]
        inputs, before = [Row.given(*pair) for pair in enumerate(more)], _DTYPE.set(dtype)
        try:
            out = function(*inputs, *parameters)
            result, beside = out if isinstance(out, Two) else (out, None)
            return Trace(inputs, _as_row(result), apart, dtype, beside)
        except _NotApartError:
            if (apart := apart + 1) > _MOST_APART:
                raise
        finally:
            _DTYPE.reset(before)
