"""Prints a program for Triton. Each of a kernel's programs takes one part of one group's rows."""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from triton.runtime.cache import get_cache_manager

from rietrans.kernels.formulas import kernels
from rietrans.kernels.formulas.definition import Layout
from rietrans.kernels.formulas.elementary import FRACTION_BITS, ROOT_HALF_BITS
from rietrans.kernels.formulas.graph import Node, ordered
from rietrans.kernels.formulas.program import Port, Program
from rietrans.kernels.gpu.launch import ALL_REGISTERS, aligned, batch_parts, blocks, launch

_WAIT, _VECTORS_WAIT = 500, 20  # steps; with fewer, the limited norms recompute by halves and spill
_MANY_STEPS = 450  # beyond, a thread has registers for only one row
WIDEST = 2048
_ENTRIES = 5 * WIDEST  # of all vectors of a row together; more would not fit the registers

_HEAD = """import triton.language as tl

from rietrans.kernels.gpu.launch import Aligned, function, kernel


@{kind}
def {name}({arguments}, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    {first}
    column = tl.arange(0, COLUMNS)[None, :]
    group, first, inside = program % groups, program // groups * ROWS, column < N
    shared = tl.zeros((ROWS, 1), tl.int64) + group"""
_LOOP = """while first < count:
        point = first + tl.arange(0, ROWS)[:, None]
        row, live = point * groups + group, point < count"""
_STEPS = {
    **{op: f"{{0}} {op} {{1}}" for op in "+-*/"},
    **{op: f"({{0}} {op} {{1}}).to({{real}})" for op in ("<", "<=", "==")},
    "where": "tl.where({0} != 0, {1}, {2})",
    "sqrt": "tl.sqrt({0})",
    "abs": "tl.abs({0})",
    "power": "({0}.to({whole}, bitcast=True) << {bits}).to({real}, bitcast=True)",
    "exponent": "(({0}.to({whole}, bitcast=True) - {half}) >> {bits}).to({real})",
    "mantissa": "((({0}.to({whole}, bitcast=True) - {half}) & (2**{bits} - 1)) + {half})"
    ".to({real}, bitcast=True)",
    # The zero rounds each product first, so that all threads get the same sum.
    "dot": "tl.sum(tl.where(inside, {0} * {1} + 0.0, 0.0), 1, keep_dims=True)",
    "amax": "tl.max(tl.where(inside, {0}, float('-inf')), 1, keep_dims=True)",
    "ones": "tl.full((1, COLUMNS), 1, {real})",
    "number": "tl.full((1, 1), float('{value}'), {real})",
    "parameter": "tl.full((1, 1), FLOAT{value}, {real})",
}


def statement(program: Program, n: Node) -> str:
    """Of a step that reads no tensor."""
    dtype, size = program.dtype, 8 * program.dtype.itemsize
    kinds = {"real": f"tl.float{size}", "whole": f"tl.int{size}", "bits": FRACTION_BITS[dtype]}
    args = map(program.names.get, n.args)
    value = _STEPS[n.op].format(*args, value=n.value, half=ROOT_HALF_BITS[dtype], **kinds)
    return f"{program.names[n]} = {value}"


def compiled(program: Program, source: str) -> Any:
    """The source's function. Triton reads its text from a file, so that is kept in its cache."""
    cache = get_cache_manager(hashlib.sha256(source.encode()).hexdigest())
    names: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, cache.put(source, f"{program.name}.py", binary=False), "exec"), names)
    return names[program.name]


def _place(pointer: str, port: Port, row: str, entry: int) -> str:
    """Of one entry or, after the last one, of the vector."""
    entries, long = port.length
    start = f"{pointer} + {row} * ({entries}{' + N' * long}) + {entry}"
    return start + " + column" * (entry == entries)


def _mask(port: Port, entry: int) -> str:
    return "live & inside" if entry == port.length.entries else "live"


def _in_order(program: Program) -> Iterator[Node]:
    """So that few values wait in registers: early outputs first, and long chains before short.

    A value that would wait very long, as a gradient's do, is computed again.
    """
    depth: dict[Node, int] = {}
    for n in program.names:
        depth[n] = 1 + max(map(depth.__getitem__, n.args), default=0)

    def deepest_first(n: Node) -> list[Node]:
        return sorted(n.args, key=depth.__getitem__, reverse=True)

    def lost(n: Node) -> list[Node]:
        return [a for a in deepest_first(n) if now - used[a] > (_VECTORS_WAIT if a.long else _WAIT)]

    results = sorted((n for row in program.results for n in row), key=depth.__getitem__)
    used: dict[Node, int] = {}
    for now, wanted in enumerate(ordered(results, deepest_first)):
        for n in ordered([wanted], lost):
            used |= dict.fromkeys([n, *n.args], now)
            yield n


def _lines(program: Program) -> Iterator[str]:
    names = program.names
    outputs = [
        (f"out{k}", port, j, n)
        for k, (port, row) in enumerate(zip(program.outputs, program.results, strict=True))
        for j, n in enumerate(row)
    ]
    sums = [(out, port, j, j == port.length.entries) for out, port, j, _ in outputs if port.shared]
    for out, _, j, long in sums:
        yield f"{out}_{j} = tl.zeros((ROWS, {'COLUMNS' if long else 1}), tl.float64)"
    yield _LOOP
    seen: set[Node] = set()
    for n in _in_order(program):
        again = n in seen
        seen.add(n)
        if n.op in ("entry", "vector"):
            k, j = (n.value, program.inputs[n.value].length.entries) if n.long else n.value
            port = program.inputs[k]
            place = _place(f"in{k}", port, "shared" if port.shared else "row", j)
            if again:  # or the compiler would keep the earlier values
                yield "    tl.debug_barrier()"
            load = f"tl.load({place}, {_mask(port, j)}, 0.0)"
            if port.shared and not n.long:  # as a tile, it would get a layout of its own
                load = f"tl.load({_place(f'in{k}', port, 'group', j)})[None, None]"
            yield f"    {names[n]} = {load}.to(tl.float64)"
        else:
            yield f"    {statement(program, n)}"
        for out, port, j, _ in (output for output in outputs if output[3] is n and not again):
            if port.shared:
                yield f"    {out}_{j} += tl.where(live, {names[n]}, 0.0)"
            else:
                yield f"    tl.store({_place(out, port, 'row', j)}, {names[n]}, {_mask(port, j)})"
    yield "    first += parts * ROWS"
    for out, port, j, long in sums:
        total = f"tl.sum({out}_{j}, 0, keep_dims=True), inside" if long else f"tl.sum({out}_{j})"
        yield f"tl.store({_place(out, port, 'program', j)}, {total})"


def _text(program: Program, kind: str, more: list[str], first: list[str]) -> str:
    sides = {"in": program.inputs, "out": program.outputs}
    pointers = [f"{side}{k}" for side, ports in sides.items() for k in range(len(ports))]
    typed = [f"{name}: Aligned" for name in pointers] if kind == "kernel" else pointers
    arguments = ", ".join([*typed, "count, groups, parts", *more])
    head = _HEAD.format(
        kind=kind, name=program.name, arguments=arguments, first="\n    ".join(first)
    )
    return "\n    ".join([head, *_lines(program)]) + "\n"


def text(program: Program, floats: int) -> str:
    more = [f"FLOAT{k}: tl.constexpr" for k in range(floats)]
    return _text(program, "kernel", more, ["program = tl.program_id(0).to(tl.int64)"])


def text_of_part(program: Program, floats: Sequence[float]) -> str:
    """As a function for another kernel, which gives it the number of a program."""
    return _text(program, "function", ["program"], constants(floats))


def constants(floats: Sequence[float]) -> list[str]:
    return [f"FLOAT{k}: tl.constexpr = float('{value}')" for k, value in enumerate(floats)]


def _columns(n: int) -> int:
    return 1 << max(0, n - 1).bit_length()


class Kernels(kernels.Kernels):
    def compile(self, program: Program, floats: int) -> Any:
        return compiled(program, text(program, floats))

    def launcher(self, kernel: Any, program: Program, layout: Layout) -> kernels.Launcher:
        count, groups, n = layout[:3]
        vectors = sum(port.length.long for port in (*program.inputs, *program.outputs))
        columns = _columns(n) if vectors else 1
        entries = 512 if vectors <= 3 else 256 if vectors <= 6 else 128  # of a tile
        # Where vectors are not aligned, each of a thread's entries is of another row.
        shifted = any(
            port.length.long and (port.length.entries or n % 4) for port in program.inputs
        )
        entries = 128 if shifted and len(program.names) > _MANY_STEPS else entries
        rows = max(1, min(128, entries // columns))

        def run(inputs: list[Tensor], floats: Sequence[float]) -> list[Tensor]:
            parts = batch_parts(blocks(count, rows), max(1, groups), 8 * max(1, groups) * columns)
            outputs = [
                inputs[0].new_empty(parts, *layout.shape(length, True), dtype=torch.float64)
                if shared
                else inputs[0].new_empty(layout.shape(length, False), dtype=dtype)
                for length, dtype, shared in program.outputs
            ]
            given = *map(aligned, inputs), *outputs, count, groups, parts, *floats, n, rows, columns
            launch(kernel, parts * groups, *given, num_warps=4, **ALL_REGISTERS)
            return outputs

        return run

    def backward(self, needs: Sequence[bool], grad: Tensor, *args: Any) -> list[Tensor | None]:
        """All gradients, since only that kernel has had its trial."""
        return super().backward([True] * len(needs), grad, *args)

    def variant(self, *args: Any) -> Hashable:
        try:
            layout, ports, _ = self.plan(args)
        except ValueError:  # the caller's wrong shapes must not count as a failed trial
            return None
        vectors = 2 * sum(port.length.long for port in ports)  # with their gradients
        fits = vectors * _columns(layout.n) <= _ENTRIES
        return (layout.n, ports, args[self._tensors :]) if fits else None

    def example(self, draw: Any, samples: int, *args: Any) -> list[Any]:
        return self._definition.example(draw, samples, *args)
