"""Prints a program as LLVM's code, which numba compiles and keeps on disk.

As Python, numba would take seconds to infer the types of these hundreds of steps. The kernel takes
a block of rows through stages. Each computes scalars with a row in each lane, and then passes along
the rows' vectors for the inner products that the next stage needs. Only scalars are kept between.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from rietrans.kernels.cpu import emit
from rietrans.kernels.cpu.internals import intp, loop
from rietrans.kernels.cpu.threads import parallel
from rietrans.kernels.formulas import kernels
from rietrans.kernels.formulas.definition import Layout
from rietrans.kernels.formulas.graph import REDUCTIONS, Node, ordered
from rietrans.kernels.formulas.program import Program
from rietrans.kernels.formulas.steps import INT, TYPES, Steps, printed

_LANES = 8  # narrower registers take them in parts, whose long chains of steps then overlap
_BLOCK = 32
_DOUBLE = ir.DoubleType()
_UNIFORM = "number", "parameter", "ones"


class _Printer(Steps):
    def __init__(self, b: Any, program: Program, integers: Sequence[Any], floats: Any) -> None:
        super().__init__(b, torch.float64, _LANES, floats)
        self.ports = [*program.inputs, *program.outputs]
        self.task, self.start, self.stop, self.groups, self.n, *self.addresses = integers
        self.first_output, self.steps = len(program.inputs), list(program.names)
        self.stage: dict[Node, int] = {}
        for n in self.steps:
            self.stage[n] = max(map(self.stage.__getitem__, n.args), default=0)
            self.stage[n] += n.op in REDUCTIONS
        outputs = list(enumerate(program.results, self.first_output))
        self.entries = [
            (n, k, j) for k, row in outputs for j, n in enumerate(row[: self.ports[k].length[0]])
        ]
        self.vectors = [(row[-1], k) for k, row in outputs if self.ports[k].length.long]
        kept = {n for _, row in outputs for n in row}
        for n in self.steps:
            kept.update(a for a in n.args if n.long or self.stage[a] < self.stage[n])
            kept.update([n] * (n.op in ("entry", *REDUCTIONS)))
        self.table = {
            n: self.room(_DOUBLE, _BLOCK)
            for n in self.steps
            if n in kept and not n.long and n.op not in _UNIFORM
        }
        self.group = self.room(intp, _BLOCK)

    def print(self) -> None:
        b, group = self.b, self.room(intp, 1)
        b.store(b.urem(self.start, self.groups), group)
        for n, column in self.table.items():  # spare lanes might hold subnormals, which are slow
            for i in range(0, _BLOCK if n.op in ("entry", *REDUCTIONS) else 0, _LANES):
                b.store(self.all(0.0), self.lanes_at(column, intp(i)), align=8)
        block = b.select(b.icmp_signed(">", self.n, intp(128)), intp(16), intp(_BLOCK))
        with loop(b, self.start, self.stop, block) as (self.first, _):
            left = b.sub(self.stop, self.first)
            self.rows = b.select(b.icmp_signed("<", left, block), left, block)
            with self.each_row() as (i, _):
                b.store(current := b.load(group), b.gep(self.group, [i]))
                later = b.add(current, intp(1))
                b.store(b.select(b.icmp_signed("<", later, self.groups), later, intp(0)), group)
                for n in self.steps:
                    if n.op == "entry":
                        entry = b.load(b.gep(self.row(n.value[0], i), [intp(n.value[1])]))
                        b.store(b.fpext(entry, _DOUBLE), b.gep(self.table[n], [i]))
            last = max((self.stage[n] for n, _ in self.vectors), default=0)
            for stage in range(max(self.stage.values()) + 1):
                self.scalars(stage)
                sums = [n for n in self.steps if n.op in REDUCTIONS and self.stage[n] == stage + 1]
                self.along_vectors(sums, self.vectors if stage == last else [])
            with self.each_row() as (i, _):
                for n, k, j in self.entries:
                    place = b.gep(self.row(k, i), [intp(j)])
                    value = b.extract_element(self.of_row(n, i), INT(0))
                    value = b.fadd(value, b.load(place)) if self.ports[k].shared else value
                    b.store(b.fptrunc(value, place.type.pointee), place)

    def each_row(self, step: int = 1) -> Any:
        return loop(self.b, intp(0), self.rows, intp(step))

    def row(self, k: int, i: Any) -> Any:
        """A pointer to the block's row i of the kth port. Each task has sums of its own."""
        b, (length, dtype, shared) = self.b, self.ports[k]
        row = b.load(b.gep(self.group, [i])) if shared else b.add(self.first, i)
        if shared and k >= self.first_output:
            row, dtype = b.add(row, b.mul(self.task, self.groups)), torch.float64
        size = b.add(intp(length.entries), self.n if length.long else intp(0))
        return b.gep(b.inttoptr(self.addresses[k], TYPES[dtype].as_pointer()), [b.mul(row, size)])

    def of_row(self, n: Node, i: Any) -> Any:
        """A scalar of row i in all lanes."""
        if n.op in _UNIFORM:
            return self.step(n)
        return self.splat(self.b.load(self.b.gep(self.table[n], [i])))

    def scalars(self, stage: int) -> None:
        def is_new(n: Node) -> bool:
            return self.stage[n] == stage and n.op not in ("entry", *REDUCTIONS)

        if results := [*filter(is_new, self.table)]:
            with self.each_row(_LANES) as (i, _):
                values: dict[Node, Any] = {}
                for n in ordered(results, lambda n: n.args if is_new(n) else ()):
                    if n in self.table and not is_new(n):
                        values[n] = self.b.load(self.lanes_at(self.table[n], i), align=8)
                        continue
                    values[n] = self.step(n, *map(values.get, n.args))
                    if n in self.table:
                        self.b.store(values[n], self.lanes_at(self.table[n], i), align=8)

    def along_vectors(self, sums: list[Node], outputs: list[tuple[Node, int]]) -> None:
        wanted = [a for n in sums for a in n.args] + [n for n, _ in outputs]
        b, steps = self.b, ordered(wanted, lambda n: n.args if n.long else ())
        if not steps:
            return
        whole, totals = b.and_(self.n, intp(-_LANES)), [self.room(self.vector, 1) for _ in sums]
        last_lanes = self.first_lanes(b.sub(self.n, whole))

        def tile(j: Any, mask: Any) -> None:
            def place(k: int) -> Any:
                return self.lanes_at(rows[k], b.add(j, intp(self.ports[k].length.entries)))

            for n in steps:
                if n.op == "vector":
                    values[n] = emit.load_some(b, place(n.value), mask, self.vector)
                elif n.long:
                    values[n] = self.step(n, *map(values.get, n.args))
            for n, total in zip(sums, totals, strict=True):
                terms, before = [values[a] for a in n.args], b.load(total, align=8)
                term = b.fmul(*terms, flags=["contract"]) if n.op == "dot" else terms[0]
                after = self.combine(n, before, term)
                b.store(after if mask is None else b.select(mask, after, before), total, align=8)
            for n, k in outputs:
                value = values[n]
                if self.ports[k].shared:
                    earlier = emit.load_some(b, place(k), mask, self.vector)
                    value = b.fadd(value, earlier, flags=["contract"])
                emit.store_some(b, place(k), mask, value)

        with self.each_row() as (i, _):
            values = {n: self.of_row(n, i) for n in steps if not n.long}
            rows = {k: self.row(k, i) for k, port in enumerate(self.ports) if port.length.long}
            for n, total in zip(sums, totals, strict=True):
                b.store(self.all(0.0 if n.op == "dot" else -math.inf), total, align=8)
            with loop(b, intp(0), whole, intp(_LANES)) as (j, _):
                tile(j, None)
            with b.if_then(b.icmp_signed("<", whole, self.n)):
                tile(whole, last_lanes)
            for n, total in zip(sums, totals, strict=True):
                value = emit.fold(b, b.load(total, align=8), functools.partial(self.combine, n))
                b.store(value, b.gep(self.table[n], [i]))

    def combine(self, reduction: Node, x: Any, y: Any) -> Any:
        if reduction.op == "dot":
            return self.b.fadd(x, y, flags=["contract"])
        return self.b.select(self.b.fcmp_ordered(">", y, x), y, x)


class Kernels(kernels.Kernels):
    def compile(self, program: Program, floats: int) -> Callable[..., None]:
        return printed(program, _Printer)

    def launcher(self, kernel: Any, program: Program, layout: Layout) -> kernels.Launcher:
        rows, sums = layout.count * layout.groups, any(port.shared for port in program.outputs)
        work, sizes = rows * (layout.n + 16), (layout.groups, layout.n)
        # The tasks follow from the sizes alone, so that no sum depends on the number of threads.
        tasks = max(1, min(32, work >> 15, layout.count // 8 if sums else rows))
        makers = [  # NumPy asks for huge pages, which makes first writes much cheaper
            functools.partial(np.zeros, (tasks, *layout.shape(length, True)))
            if shared
            else functools.partial(np.empty, layout.shape(length, False), f"f{dtype.itemsize}")
            for length, dtype, shared in program.outputs
        ]

        def launch(inputs: list[Tensor], given: Sequence[float]) -> list[Tensor]:
            outputs, floats = [torch.from_numpy(make()) for make in makers], (*map(float, given),)
            addresses = [*map(Tensor.data_ptr, inputs + outputs)]
            if rows and not all(addresses):
                raise TypeError(f"{program.name} was given a tensor without memory of its own")

            def span(start: int, stop: int) -> None:
                for task in range(start, stop):
                    ends = rows * task // tasks, rows * (task + 1) // tasks
                    kernel((task, *ends, *sizes, *addresses), floats)

            if tasks > 1:
                parallel(span, tasks, 4 * work * len(addresses))
            elif rows:
                span(0, 1)
            return outputs

        return launch
