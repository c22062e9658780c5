"""A SIMD value type for numba: one number per matrix of a batch.

Arrays hold lanes on their last axis, which is contiguous and `width(dtype)` long. Lanes support
arithmetic and comparisons with each other and with scalars. No operation but `sum_lanes` and
`any_lane` lets one lane see another, which keeps a sample's bits independent of its neighbours.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, extending, types

from rietrans.kernels.cpu.emit import fold, load_some, store_some
from rietrans.kernels.cpu.internals import (
    FEATURES,
    TRIPLE,
    check_bounds,
    declare,
    intp,
    pack_array,
    unpack_tuple,
)

Lanes: TypeAlias = Any
Array: TypeAlias = Any

_ARM = TRIPLE.startswith(("arm64", "aarch64"))
# One register, so that a product's tile fits the register file. ARM has twice as many: two there.
BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx" in FEATURES or _ARM else 16
_FLAGS = ("contract",)
_INT = ir.IntType(32)

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


def width(dtype: Any) -> int:
    """The number of lanes of a NumPy dtype."""
    return BYTES // int(np.dtype(dtype).itemsize)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.width = dtype, BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lanes({dtype}x{self.width})")


class _Mask(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: _Lanes) -> None:
        self.dtype, self.width, self.lanes = types.boolean, lanes.width, lanes
        super().__init__(f"Mask({lanes})")


class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, ty: Any) -> None:
        element = manager.lookup(ty.dtype).get_value_type()
        super().__init__(manager, ty, ir.VectorType(element, ty.width))


extending.register_model(_Lanes)(_Model)
extending.register_model(_Mask)(_Model)


def _as_lanes(ctx: Any, b: Any, value: Any, ty: Any, lanes: _Lanes) -> Any:
    if ty == lanes:
        return value
    empty = ctx.get_value_type(lanes)(None)
    first = b.insert_element(empty, ctx.cast(b, value, ty, lanes.dtype), _INT(0))
    return b.shuffle_vector(first, first, ir.VectorType(_INT, lanes.width)(None))


def _operands(ctx: Any, b: Any, values: Any, tys: Any, lanes: _Lanes) -> list[Any]:
    return [_as_lanes(ctx, b, value, ty, lanes) for value, ty in zip(values, tys, strict=True)]


def _address(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
    """A pointer to a scalar for a full index, and to lanes for one that leaves out an axis."""
    array_ty, index_ty = sig.args[:2]
    array = ctx.make_array(array_ty)(ctx, b, args[0])
    shape, strides = (unpack_tuple(b, t) for t in (array.shape, array.strides))
    item = array_ty.dtype if len(index_ty) == array_ty.ndim else _Lanes(array_ty.dtype)
    if array_ty.layout == "C":  # a constant step saves a register and a multiplication in each loop
        size = BYTES if isinstance(item, _Lanes) else item.bitwidth // 8
        strides[len(index_ty) - 1] = intp(size)
    offset = intp(0)
    for axis, (i, ty) in enumerate(zip(unpack_tuple(b, args[1]), index_ty, strict=True)):
        position = ctx.cast(b, i, ty, types.intp)
        if config.BOUNDSCHECK:
            check_bounds(ctx, b, position, shape[axis], axis)
        offset = b.add(offset, b.mul(position, strides[axis]))
    start = b.bitcast(array.data, ir.IntType(8).as_pointer())
    return b.bitcast(b.gep(start, [offset], inbounds=True), ctx.get_value_type(item).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes at `index`; or, if it names a single number, that number in every lane."""
    lanes = _Lanes(array.dtype)

    def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
        value = b.load(_address(ctx, b, sig, args), align=4)
        return _as_lanes(ctx, b, value, array.dtype if len(index) == array.ndim else lanes, lanes)

    return lanes(array, index), code


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes, or a scalar to every lane."""

    def code(ctx: Any, b: Any, sig: Any, args: Any) -> None:
        lanes = _as_lanes(ctx, b, args[2], value, _Lanes(array.dtype))
        b.store(lanes, _address(ctx, b, sig, args), align=4)

    return (types.void(array, index, value), code) if len(index) == array.ndim - 1 else None


def _part_of_row(ctx: Any, b: Any, sig: Any, args: Any, width: int) -> tuple[Any, Any, Any]:
    """A pointer to `width` entries from an index on; whether the row has them all; and which."""
    vector = ir.VectorType(ctx.get_value_type(sig.args[0].dtype), width)
    length = unpack_tuple(b, ctx.make_array(sig.args[0])(ctx, b, args[0]).shape)[-1]
    left = b.sub(length, ctx.cast(b, unpack_tuple(b, args[1])[-1], sig.args[1][-1], types.intp))
    places = ir.VectorType(_INT, width)
    first = b.insert_element(places(None), b.trunc(left, _INT), _INT(0))
    mask = b.icmp_signed(
        "<", places(list(range(width))), b.shuffle_vector(first, first, places(None))
    )
    pointer = b.bitcast(_address(ctx, b, sig, args), vector.as_pointer())
    return pointer, b.icmp_signed(">=", left, intp(width)), mask


@intrinsic
def read(_: Any, array: Any, index: Any, like: Any) -> Any:
    """Lanes of the dtype of `like` from a plain array, from `index` on. Past the row they are 0."""
    lanes = _Lanes(like.dtype)

    def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
        pointer, whole, mask = _part_of_row(ctx, b, sig, args, lanes.width)
        with b.if_else(whole, likely=True) as (inside, at_the_end):
            with inside:
                first = load_some(b, pointer, None, ctx.get_value_type(lanes)), b.block
            with at_the_end:
                second = load_some(b, pointer, mask, ctx.get_value_type(lanes)), b.block
        value = b.phi(ctx.get_value_type(lanes))
        value.add_incoming(*first)
        value.add_incoming(*second)
        return value

    return lanes(array, index, like), code


@intrinsic
def write(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The inverse of `read`, which writes nothing past the row."""

    def code(ctx: Any, b: Any, sig: Any, args: Any) -> None:
        pointer, whole, mask = _part_of_row(ctx, b, sig, args, lanes.width)
        with b.if_else(whole, likely=True) as (inside, at_the_end):
            with inside:
                store_some(b, pointer, None, args[2])
            with at_the_end:
                store_some(b, pointer, mask, args[2])

    return types.void(array, index, lanes), code


@intrinsic
def lane_count(_: Any, like: Any) -> Any:
    """The width of lanes of the dtype of `like`, as a constant."""
    return types.intp(like), lambda ctx, b, sig, args: intp(_Lanes(like.dtype).width)


@intrinsic
def splat(_: Any, like: Any, scalar: Any) -> Any:
    """A scalar in every lane, with the dtype of the array or lanes `like`."""
    lanes = _Lanes(like.dtype)
    return lanes(like, scalar), lambda ctx, b, sig, args: _as_lanes(ctx, b, args[1], scalar, lanes)


@intrinsic
def epsilon(_: Any, like: Any) -> Any:
    """The machine epsilon of the array or lanes `like`, as a constant."""
    value = float(np.finfo(str(like.dtype)).eps)
    return types.float64(like), lambda ctx, b, sig, args: ir.DoubleType()(value)


def _view(swap: bool) -> Any:
    def view(_: Any, array: Any) -> Any:
        strided = array.copy(layout="A")

        def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
            result = ctx.make_array(strided)(ctx, b, args[0])
            for name in ("shape", "strides") if swap else ():
                first, second, *rest = unpack_tuple(b, getattr(result, name))
                setattr(result, name, pack_array(b, [second, first, *rest]))
            return result._getvalue()

        return strided(array), code

    return intrinsic(view)


strided = _view(swap=False)
"""The array, typed as `flipped` ones are, so that a helper compiles once for both."""
flipped = _view(swap=True)
"""The array with its first two axes swapped."""


@intrinsic
def plain(_: Any, block: Any) -> Any:
    """A contiguous array [rows, tiles, lanes] as [rows, numbers], typed as `strided` ones are."""
    matrix = block.copy(ndim=2, layout="A")

    def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
        source, result = ctx.make_array(block)(ctx, b, args[0]), ctx.make_array(matrix)(ctx, b)
        (rows, tiles, lanes), steps = (unpack_tuple(b, t) for t in (source.shape, source.strides))
        result.data, result.itemsize, result.nitems = source.data, source.itemsize, source.nitems
        result.shape = pack_array(b, [rows, b.mul(tiles, lanes)])
        result.strides = pack_array(b, [steps[0], steps[2]])
        return result._getvalue()

    return matrix(block), code


def _llvm(b: Any, name: str, ty: _Lanes, *args: Any) -> Any:
    signature = ir.FunctionType(args[0].type, [args[0].type] * len(args))
    symbol = f"llvm.{name}.v{ty.width}f{ty.dtype.bitwidth}"
    return b.call(declare(b.module, signature, symbol), args)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return x(x), lambda ctx, b, sig, args: _llvm(b, "sqrt", x, *args)


@intrinsic
def fabs(_: Any, x: Any) -> Any:
    return x(x), lambda ctx, b, sig, args: _llvm(b, "fabs", x, *args)


@intrinsic
def copysign(_: Any, x: Any, y: Any) -> Any:
    return x(x, y), lambda ctx, b, sig, args: _llvm(b, "copysign", x, *args)


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
        return b.select(args[0], *_operands(ctx, b, args[1:], (yes, no), mask.lanes))

    return mask.lanes(mask, yes, no), code


@intrinsic
def at_least(_: Any, x: Any, floor: Any) -> Any:
    """The larger of the two. NaN in `x` stays, and NaN in `floor` is ignored."""

    def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
        value, bound = _operands(ctx, b, args, sig.args, x)
        return b.select(b.fcmp_ordered(">", bound, value), bound, value)

    return x(x, floor), code


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
        bits = b.bitcast(args[0], ir.IntType(mask.width))
        return b.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), code


@intrinsic
def sum_lanes(_: Any, x: Any) -> Any:
    """The sum of the lanes, in a fixed order."""
    return x.dtype(x), lambda ctx, b, sig, args: fold(b, args[0], b.fadd)


@intrinsic
def split_exponent(_: Any, x: Any) -> Any:
    """(m, e) with x = m·2ᵉ and √½ ≤ m < √2, for positive normal x."""
    dtype = np.dtype(str(x.dtype))
    root_half = int(np.sqrt(dtype.type(0.5)).view(f"i{dtype.itemsize}"))
    pair = types.UniTuple(x, 2)

    def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
        whole = ir.VectorType(ir.IntType(x.dtype.bitwidth), x.width)
        bits, shift = b.bitcast(args[0], whole), whole([int(np.finfo(dtype).nmant)] * x.width)
        exponent = b.ashr(b.sub(bits, whole([root_half] * x.width)), shift)
        mantissa = b.bitcast(b.sub(bits, b.shl(exponent, shift)), args[0].type)
        small = b.trunc(exponent, ir.VectorType(_INT, x.width))
        return ctx.make_tuple(b, pair, [mantissa, b.sitofp(small, args[0].type)])

    return pair(x), code


@intrinsic
def nearest_power(_: Any, x: Any) -> Any:
    """(k, 2ᵏ) for the whole number k nearest to x, if that power is a normal number."""
    info, pair = np.finfo(str(x.dtype)), types.UniTuple(x, 2)

    def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
        # Adding this leaves k, with the exponent's bias, in the last bits.
        magic = args[0].type([1.5 * 2.0**info.nmant + info.maxexp - 1] * x.width)
        whole, moved = ir.VectorType(ir.IntType(x.dtype.bitwidth), x.width), b.fadd(args[0], magic)
        power = b.shl(b.bitcast(moved, whole), whole([int(info.nmant)] * x.width))
        return ctx.make_tuple(b, pair, [b.fsub(moved, magic), b.bitcast(power, args[0].type)])

    return pair(x), code


def polynomial(single: list[float], double: list[float]) -> Any:
    """A lane function from ascending coefficients, one list for float32 and one for float64."""

    def evaluate(_: Any, x: Any) -> Any:
        def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
            terms = [args[0].type([c] * x.width) for c in (single, double)[x.dtype.bitwidth == 64]]
            value = terms.pop()
            while terms:
                value = b.fadd(b.fmul(value, args[0], flags=_FLAGS), terms.pop(), flags=_FLAGS)
            return value

        return x(x), code

    return intrinsic(evaluate)


def _define(op: Any, emit: Callable[..., Any], result: Callable[[_Lanes], Any]) -> None:
    def lanes_of(x: Any, y: Any) -> Any:
        found = {ty for ty in (x, y) if not isinstance(ty, types.Number)}
        return found.pop() if [type(ty) for ty in found] == [_Lanes] else None

    def code(ctx: Any, b: Any, sig: Any, args: Any) -> Any:
        return emit(b, *_operands(ctx, b, args, sig.args, lanes_of(*sig.args)))

    extending.type_callable(op)(lambda _: lambda x, y: (ty := lanes_of(x, y)) and result(ty))
    for pattern in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        extending.lower_builtin(op, *pattern)(code)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _op in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _define(_op, lambda b, x, y, f=_code: getattr(b, f)(x, y, flags=_FLAGS), lambda ty: ty)
for _op, _code in {operator.gt: ">", operator.lt: "<"}.items():
    _define(_op, lambda b, x, y, relation=_code: b.fcmp_ordered(relation, x, y), _Mask)

extending.type_callable(operator.neg)(lambda _: lambda x: x if isinstance(x, _Lanes) else None)
extending.lower_builtin(operator.neg, _Lanes)(lambda ctx, b, sig, args: b.fneg(*args))
extending.type_callable(operator.and_)(
    lambda _: lambda x, y: x if isinstance(x, _Mask) and x == y else None
)
extending.lower_builtin(operator.and_, _Mask, _Mask)(lambda ctx, b, sig, args: b.and_(*args))
