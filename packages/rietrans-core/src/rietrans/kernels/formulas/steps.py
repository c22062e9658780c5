"""A program's steps as LLVM's instructions on lanes, for the CPU's printers."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from llvmlite import ir
from numba import types

from rietrans.kernels.cpu.internals import declare, unpack_tuple
from rietrans.kernels.cpu.jit import generated
from rietrans.kernels.cpu.lanes import intrinsic
from rietrans.kernels.formulas.elementary import FRACTION_BITS, ROOT_HALF_BITS
from rietrans.kernels.formulas.graph import Node
from rietrans.kernels.formulas.program import Program

INT = ir.IntType(32)
TYPES = {torch.float32: ir.FloatType(), torch.float64: ir.DoubleType()}
_ARITHMETIC = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}


class Steps:
    """Writes to the builder `b`, on so many `lanes` of `dtype`."""

    def __init__(self, b: Any, dtype: torch.dtype, lanes: int, floats: Sequence[Any]) -> None:
        self.b, self.dtype, self.lanes, self.floats = b, dtype, lanes, floats
        self.number, self.vector = TYPES[dtype], ir.VectorType(TYPES[dtype], lanes)

    def all(self, value: float, kind: Any = None) -> Any:
        """A constant in each lane."""
        return ir.VectorType(kind or self.number, self.lanes)([value] * self.lanes)

    def splat(self, x: Any) -> Any:
        first = self.b.insert_element(ir.VectorType(x.type, self.lanes)(None), x, INT(0))
        return self.b.shuffle_vector(first, first, self.all(0, INT))

    def first_lanes(self, count: Any) -> Any:
        """A mask."""
        places = ir.VectorType(INT, self.lanes)(list(range(self.lanes)))
        return self.b.icmp_signed("<", places, self.splat(self.b.trunc(count, INT)))

    def lanes_at(self, pointer: Any, i: Any) -> Any:
        vector = ir.VectorType(pointer.type.pointee, self.lanes)
        return self.b.bitcast(self.b.gep(pointer, [i]), vector.as_pointer())

    def room(self, kind: Any, size: int = 1) -> Any:
        with self.b.goto_entry_block():
            array = self.b.alloca(ir.ArrayType(kind, size))
            array.align = 64
            return self.b.bitcast(array, kind.as_pointer())

    def least(self, x: Any, y: Any) -> Any:
        return self.b.select(self.b.icmp_signed("<", x, y), x, y)

    def plus(self, x: Any, y: Any) -> Any:
        return self.b.fadd(x, y, flags=["contract"])

    def times(self, x: Any, y: Any) -> Any:
        return self.b.fmul(x, y, flags=["contract"])

    def step(self, n: Node, *args: Any) -> Any:
        b, vector = self.b, self.vector
        match n.op:
            case "number" | "ones":
                return self.all(1.0 if n.long else n.value)
            case "parameter":
                return self.splat(b.fptrunc(self.floats[n.value], self.number))
            case "<" | "<=" | "==":
                return b.uitofp(b.fcmp_ordered(n.op, *args), vector)
            case "where":
                return b.select(b.fcmp_unordered("!=", args[0], self.all(0.0)), *args[1:])
            case "sqrt" | "abs":
                name = f"llvm.{n.op.replace('abs', 'fabs')}.v{self.lanes}f{8 * self.dtype.itemsize}"
                return b.call(declare(b.module, ir.FunctionType(vector, [vector]), name), args)
            case "power" | "exponent" | "mantissa":
                return self._of_bits(n.op, *args)
        return getattr(b, _ARITHMETIC[n.op])(*args, flags=["contract"])

    def _of_bits(self, op: str, x: Any) -> Any:
        b, whole, count = self.b, ir.IntType(8 * self.dtype.itemsize), FRACTION_BITS[self.dtype]
        shift, half = self.all(count, whole), self.all(ROOT_HALF_BITS[self.dtype], whole)
        bits = b.bitcast(x, shift.type)
        if op == "power":
            return b.bitcast(b.shl(bits, shift), self.vector)
        if op == "exponent":
            exponent = b.ashr(b.sub(bits, half), shift)
            return b.sitofp(b.trunc(exponent, ir.VectorType(INT, self.lanes)), self.vector)
        fraction = b.and_(b.sub(bits, half), self.all(2**count - 1, whole))
        return b.bitcast(b.add(fraction, half), self.vector)


def printed(program: Program, printer: Callable[..., Any], form: str = "") -> Callable[..., None]:
    """The kernel of integers and floats, for which `printer(b, program, *those).print()` writes."""

    def code(ctx: Any, b: Any, signature: Any, args: Any) -> None:
        printer(b, program, *(unpack_tuple(b, t) for t in args)).print()

    body = intrinsic(lambda _, integers, floats: (types.void(integers, floats), code))

    def kernel(integers: tuple[int, ...], floats: tuple[float, ...]) -> None:
        body(integers, floats)

    return generated(kernel, program.name + form, program.listing)
