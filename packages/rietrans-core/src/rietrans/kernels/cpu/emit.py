"""LLVM's instructions on vectors of any width, for `lanes` and for the formulas' printer."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from rietrans.kernels.cpu.internals import declare

_INT = ir.IntType(32)


def _masked(b: Any, name: str, vector: Any, result: Any, *args: Any) -> Any:
    bits = 64 if vector.element == ir.DoubleType() else 32
    signature = ir.FunctionType(result, [x.type for x in args])
    return b.call(
        declare(b.module, signature, f"llvm.masked.{name}.v{vector.count}f{bits}.p0"), args
    )


def _converted(b: Any, value: Any, vector: Any) -> Any:
    if value.type == vector:
        return value
    return (b.fpext if vector.element == ir.DoubleType() else b.fptrunc)(value, vector)


def load_some(b: Any, pointer: Any, mask: Any, wanted: Any) -> Any:
    """Emit a load of the lanes in `mask`, or without it of all, as the `wanted` type."""
    vector = pointer.type.pointee
    if mask is None:
        return _converted(b, b.load(pointer, align=4), wanted)
    value = _masked(b, "load", vector, vector, pointer, _INT(4), mask, vector(None))
    return _converted(b, value, wanted)


def store_some(b: Any, pointer: Any, mask: Any, value: Any) -> None:
    """The inverse of `load_some`."""
    value = _converted(b, value, pointer.type.pointee)
    if mask is None:
        b.store(value, pointer, align=4)
    else:
        _masked(b, "store", value.type, ir.VoidType(), value, pointer, _INT(4), mask)


def fold(b: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Emit the combination of all lanes into one number, in a fixed order."""
    half = value.type.count
    while half := half // 2:
        picks = [ir.VectorType(_INT, half)(list(range(at, at + half))) for at in (0, half)]
        value = combine(*(b.shuffle_vector(value, value, pick) for pick in picks))
    return b.extract_element(value, _INT(0))


def fold_each(b: Any, values: list[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """`fold` of as many vectors as they have lanes, each into one lane of a new vector."""
    lanes = values[0].type.count
    while half := len(values) // 2:
        # Each shuffle stays within pairs of blocks, which makes it one instruction.
        low = [i + (lanes - half) * bool(i & half) for i in range(lanes)]
        picks = [ir.VectorType(_INT, lanes)([i + k for i in low]) for k in (0, half)]
        pairs = zip(values[:half], values[half:], strict=True)
        values = [combine(*(b.shuffle_vector(x, y, pick) for pick in picks)) for x, y in pairs]
    return values[0]


def prefetch(b: Any, pointer: Any) -> None:
    """Emit a request for the cache line, which may lie anywhere."""
    args = b.bitcast(pointer, ir.IntType(8).as_pointer()), _INT(0), _INT(3), _INT(1)
    signature = ir.FunctionType(ir.VoidType(), [x.type for x in args])
    b.call(declare(b.module, signature, "llvm.prefetch.p0"), args)
