"""Prints a program as LLVM's code, which numba compiles and keeps on disk.

As Python, numba would take seconds to infer the types of these hundreds of steps. The kernel takes
a block of rows through stages. Each computes scalars with a row in each lane, and then passes along
the rows' vectors for the inner products that the next stage needs. Only scalars are kept between.
What follows from shared inputs alone comes first, and only once if all blocks have the same groups.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rietrans.kernels.cpu import emit
from rietrans.kernels.cpu.internals import intp, loop
from rietrans.kernels.cpu.threads import parallel
from rietrans.kernels.formulas import kernels
from rietrans.kernels.formulas.definition import Layout
from rietrans.kernels.formulas.graph import REDUCTIONS, Node, ordered
from rietrans.kernels.formulas.program import Program
from rietrans.kernels.formulas.steps import INT, TYPES, Steps, printed

_LANES = 8
_BLOCK = 64
_ROWS_AT_ONCE = 16  # in two registers or more, whose long chains of steps then overlap
_UNIFORM = "number", "parameter", "ones"
_READ = "entry", *REDUCTIONS


class _Printer(Steps):
    def __init__(self, b: Any, program: Program, integers: Sequence[Any], floats: Any) -> None:
        super().__init__(b, torch.float64, _LANES, floats)
        self.ports, self.first_output = [*program.inputs, *program.outputs], len(program.inputs)
        self.tasks, (self.groups, self.n, self.block, *self.addresses) = integers[:4], integers[4:]
        self.steps = list(program.names)
        self.stage: dict[Node, tuple[bool, int]] = {}
        """Whether a step differs within a group, and after how many passes of its kind it comes."""
        for n in self.steps:
            port = n.value if n.op == "vector" else n.value[0] if n.op == "entry" else None
            own = port is not None and not self.ports[port].shared
            varies, passes = max(map(self.stage.__getitem__, n.args), default=(own, 0))
            self.stage[n] = varies, passes + (n.op in REDUCTIONS)
        outputs = list(enumerate(program.results, self.first_output))
        self.entries = [
            (n, k, j) for k, row in outputs for j, n in enumerate(row[: self.ports[k].length[0]])
        ]
        self.vectors = [(row[-1], k) for k, row in outputs if self.ports[k].length.long]
        kept = {n for _, row in outputs for n in row}
        for n in self.steps:
            kept.update(a for a in n.args if n.long or self.stage[a] < self.stage[n])
            kept.update([n] * (n.op in _READ))
        self.table = {
            n: self.room(self.number, _BLOCK)
            for n in self.steps
            if n in kept and not n.long and n.op not in _UNIFORM
        }
        self.group, self.totals = self.room(intp, _BLOCK), [self.room(self.vector, _BLOCK)]
        # While the longest stages compute, the next block's rows come from memory.
        sizes = Counter(self.stage[n] for n in self.steps if self.stage[n][0])
        longest = [stage for stage, size in sizes.most_common(3) if size > 30]
        ports = [k for k, port in enumerate(self.ports) if port.length.long and not port.shared]
        self.ahead = {stage: ports[k :: len(longest)] for k, stage in enumerate(longest)}

    def print(self) -> None:
        b = self.b
        with loop(b, intp(0), self.block, intp(_LANES)) as (i, _):
            for (
                n,
                column,
            ) in self.table.items():  # spare lanes might hold subnormals, which are slow
                if n.op == "entry":
                    b.store(self.all(0.0), self.lanes_at(column, i), align=8)
        first, last, tasks, rows = self.tasks
        with loop(b, first, last, intp(1)) as (self.task, _):
            ends = (b.mul(rows, task) for task in (self.task, b.add(self.task, intp(1))))
            self.blocks(*(b.udiv(end, tasks) for end in ends))

    def blocks(self, start: Any, stop: Any) -> None:
        b = self.b
        shifts = b.icmp_signed("!=", b.urem(self.block, self.groups), intp(0))
        with loop(b, start, stop, self.block) as (self.first, _):
            self.rows = self.least(b.sub(stop, self.first), self.block)
            with b.if_then(b.or_(shifts, b.icmp_signed("==", self.first, start))):
                self.find_groups()
                self.stages(False, [])
            self.stages(True, self.vectors)
            with self.each_row() as (i, _):
                for n, k, j in self.entries:
                    place = b.gep(self.row(k, i), [intp(j)])
                    value = b.extract_element(self.of_row(n, i), INT(0))
                    value = b.fadd(value, b.load(place)) if self.ports[k].shared else value
                    b.store(b.fptrunc(value, place.type.pointee), place)

    def find_groups(self) -> None:
        b, group = self.b, self.room(intp)
        b.store(b.urem(self.first, self.groups), group)
        with self.each_row() as (i, _):
            b.store(current := b.load(group), b.gep(self.group, [i]))
            later = b.add(current, intp(1))
            b.store(b.select(b.icmp_signed("<", later, self.groups), later, intp(0)), group)

    def stages(self, varies: bool, outputs: list[tuple[Node, int]]) -> None:
        b, own = self.b, [n for n in self.steps if self.stage[n][0] == varies]
        with self.each_row() as (i, _):
            for n in own:
                if n.op == "entry":
                    entry = b.load(b.gep(self.row(n.value[0], i), [intp(n.value[1])]))
                    b.store(b.fpext(entry, self.number), b.gep(self.table[n], [i]))
        last = max([(True, 0), *(self.stage[n] for n, _ in outputs)])
        for passes in range(max((self.stage[n][1] for n in own), default=0) + 1):
            self.scalars((varies, passes))
            sums = [n for n in own if n.op in REDUCTIONS and self.stage[n][1] == passes + 1]
            self.along_vectors(sums, outputs if (varies, passes) == last else [])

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

    def prefetch(self, k: int, i: Any) -> None:
        b, line = self.b, intp(64 // self.ports[k].dtype.itemsize)
        first = self.row(k, b.add(i, self.block))
        size = b.mul(b.add(self.n, intp(self.ports[k].length.entries)), intp(_ROWS_AT_ONCE))
        size = b.select(b.icmp_signed(">", self.n, intp(128)), intp(0), size)  # long runs need none
        with loop(b, intp(0), size, line) as (j, _):
            emit.prefetch(b, b.gep(first, [j]))

    def of_row(self, n: Node, i: Any) -> Any:
        """A scalar of row i in all lanes."""
        if n.op in _UNIFORM:
            return self.step(n)
        return self.splat(self.b.load(self.b.gep(self.table[n], [i])))

    def scalars(self, stage: tuple[bool, int]) -> None:
        def is_new(n: Node) -> bool:
            return self.stage[n] == stage and n.op not in _READ

        b, wide = self.b, Steps(self.b, self.dtype, _ROWS_AT_ONCE, self.floats)
        if results := [*filter(is_new, self.table)]:
            with self.each_row(wide.lanes) as (i, _):
                for k in self.ahead.get(stage, ()):
                    self.prefetch(k, i)
                values: dict[Node, Any] = {}
                for n in ordered(results, lambda n: n.args if is_new(n) else ()):
                    if n in self.table and not is_new(n):
                        values[n] = b.load(wide.lanes_at(self.table[n], i), align=8)
                        continue
                    values[n] = wide.step(n, *map(values.get, n.args))
                    if n in self.table:
                        b.store(values[n], wide.lanes_at(self.table[n], i), align=8)

    def along_vectors(self, sums: list[Node], outputs: list[tuple[Node, int]]) -> None:
        wanted = [a for n in sums for a in n.args] + [n for n, _ in outputs]
        b, steps = self.b, ordered(wanted, lambda n: n.args if n.long else ())
        if not steps:
            return
        whole, totals = b.and_(self.n, intp(-_LANES)), [self.room(self.vector) for _ in sums]
        last_lanes = self.first_lanes(b.sub(self.n, whole))
        self.totals += [self.room(self.vector, _BLOCK) for _ in sums[len(self.totals) :]]

        def tile(j: Any, mask: Any) -> None:
            def place(k: int) -> Any:
                return self.lanes_at(rows[k], b.add(j, intp(self.ports[k].length.entries)))

            for n in steps:
                if n.op == "vector":
                    values[n] = emit.load_some(b, place(n.value), mask, self.vector)
                elif n.long:
                    values[n] = self.step(n, *map(values.get, n.args))
            for n, total in zip(sums, totals, strict=True):
                terms, before = [values[a] for a in n.args], b.load(total)
                after = self.combine(n, before, self.times(*terms) if n.op == "dot" else terms[0])
                b.store(after if mask is None else b.select(mask, after, before), total)
            for n, k in outputs:
                value = values[n]
                if self.ports[k].shared:
                    value = self.plus(value, emit.load_some(b, place(k), mask, self.vector))
                emit.store_some(b, place(k), mask, value)

        with self.each_row() as (i, _):
            values = {n: self.of_row(n, i) for n in steps if not n.long}
            rows = {k: self.row(k, i) for k, port in enumerate(self.ports) if port.length.long}
            for n, total in zip(sums, totals, strict=True):
                b.store(self.all(0.0 if n.op == "dot" else -math.inf), total)
            with loop(b, intp(0), whole, intp(_LANES)) as (j, _):
                tile(j, None)
            with b.if_then(b.icmp_signed("<", whole, self.n)):
                tile(whole, last_lanes)
            for total, column in zip(totals, self.totals, strict=False):
                b.store(b.load(total), b.gep(column, [i]))
        with self.each_row(_LANES) as (i, _):
            places = [
                self.least(b.add(i, intp(k)), b.sub(self.rows, intp(1))) for k in range(_LANES)
            ]
            for n, column in zip(sums, self.totals, strict=False):
                vectors = [b.load(b.gep(column, [place])) for place in places]
                folded = emit.fold_each(b, vectors, functools.partial(self.combine, n))
                b.store(folded, self.lanes_at(self.table[n], i))

    def combine(self, reduction: Node, x: Any, y: Any) -> Any:
        if reduction.op == "dot":
            return self.plus(x, y)
        return self.b.select(self.b.fcmp_ordered(">", y, x), y, x)


class Launch:
    """A kernel on rows of one layout."""

    def __init__(self, kernel: Callable[..., None], program: Program, layout: Layout) -> None:
        self.kernel, self.name, self.rows = kernel, program.name, layout.count * layout.groups
        most = _BLOCK if layout.n <= 32 else _BLOCK // 2 if layout.n <= 128 else _BLOCK // 4
        block = most - most % layout.groups if 0 < layout.groups <= most else most
        work, sums = self.rows * (layout.n + 16), any(port.shared for port in program.outputs)
        # The tasks follow from the sizes alone, so that no sum depends on the number of threads.
        self.tasks = max(1, min(32, work >> 15, layout.count // 8 if sums else self.rows))
        self.sizes = self.tasks, self.rows, layout.groups, layout.n, block
        self.work = 4 * work * len([*program.inputs, *program.outputs])
        self.makers = [  # NumPy asks for huge pages, which makes first writes much cheaper
            functools.partial(np.zeros, (self.tasks, *layout.shape(length, True)))
            if shared
            else functools.partial(np.empty, layout.shape(length, False), f"f{dtype.itemsize}")
            for length, dtype, shared in program.outputs
        ]

    def __call__(self, inputs: list[Tensor], floats: Sequence[float]) -> list[Tensor]:
        outputs = [torch.from_numpy(make()) for make in self.makers]
        self.run((*map(Tensor.data_ptr, inputs + outputs),), (*map(float, floats),))
        return outputs

    def run(self, addresses: tuple[int, ...], floats: tuple[float, ...]) -> None:
        if not self.rows:
            return
        if 0 in addresses:
            raise TypeError(f"{self.name} was given a tensor without memory of its own")
        given = self.sizes + addresses
        if self.tasks == 1:
            self.kernel((0, 1, *given), floats)
        else:
            parallel(lambda *span: self.kernel(span + given, floats), self.tasks, self.work)


class Kernels(kernels.Kernels):
    def compile(self, program: Program, floats: int) -> Callable[..., None]:
        return printed(program, _Printer)

    def launcher(self, kernel: Any, program: Program, layout: Layout) -> Launch:
        return Launch(kernel, program, layout)
