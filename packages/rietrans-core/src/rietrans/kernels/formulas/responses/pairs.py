"""Prints the CPU's kernel: a block of rows goes through all channels while it is in the cache.

The outputs lie in the lanes. If `fused`, the products are made here and
never reach memory. Otherwise they are given.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rietrans.kernels.cpu import emit
from rietrans.kernels.cpu.internals import intp, loop
from rietrans.kernels.cpu.lanes import BYTES
from rietrans.kernels.formulas.program import Program
from rietrans.kernels.formulas.responses.products import ROWS, Product
from rietrans.kernels.formulas.steps import TYPES, Steps

MOST_ROWS = 4 * ROWS

_TOGETHER = 4  # rows, whose long chains of steps overlap


class Sizes(NamedTuple):
    channels: Any
    count: Any  # K
    stride: Any  # of rows that are padded to whole vectors
    n: Any
    lead: Any


class _Addresses(NamedTuple):
    """Each is 0 if the tensor is absent. A point has p scalars, and a weight q."""

    points: Any  # [M, p], after those of a row of zeros
    weights: Any  # [K, C, q]
    factor: Any  # the products [N, K]; or if fused, the weights as [C, n, stride]
    x: Any  # [M, lead + n]
    fields: Any
    z: Any  # [K, C, n]
    out: Any  # the responses or their gradient, [N, K]
    d_products: Any
    d_x: Any  # [M, p + n]
    room: Any  # [2q, stride] for a channel's scalars and their sums, [rows + 1, stride], and 2n
    d_z: Any  # the task's own [K, C, q], or if fused [K, C, q + n]


class Printer(Steps):
    def __init__(
        self, b: Any, program: Program, integers: Sequence[Any], floats: Any, fused: bool
    ) -> None:
        super().__init__(b, program.dtype, BYTES // program.dtype.itemsize, floats)
        self.program, self.fused, self.backward = program, fused, len(program.inputs) > 3
        self.p, self.q = (port.length.entries for port in program.inputs[1:3])
        self.start, self.stop, *given = integers
        self.size = Sizes(*given[: len(Sizes._fields)])
        self.given = _Addresses(*given[len(Sizes._fields) :])
        self.at = _Addresses(*(b.inttoptr(a, TYPES[self.dtype].as_pointer()) for a in self.given))
        self.sums = self.room(self.vector, MOST_ROWS * self.p)
        # For each of the block's rows: its point's scalars, its vector, and its row of `d_x`.
        self.tables = [self.room(self.number.as_pointer(), MOST_ROWS) for _ in range(3)]
        self.scalars_at, self.vector_of, self.gradient_of = (
            functools.partial(lambda table, i: b.load(b.gep(table, [i])), t) for t in self.tables
        )

    def row(self, pointer: Any, i: Any, length: Any, skipped: int = 0) -> Any:
        return self.b.gep(pointer, [self.b.add(self.b.mul(i, length), intp(skipped))])

    def if_given(self, address: Any) -> Any:
        return self.b.if_then(self.b.icmp_unsigned("!=", address, intp(0)))

    def print(self) -> None:
        b = self.b
        with loop(b, self.start, self.stop, intp(MOST_ROWS)) as (self.first, _):
            self.rows = self.least(b.sub(self.stop, self.first), intp(MOST_ROWS))
            with loop(b, intp(0), self.size.channels, intp(1)) as (self.channel, _):
                self.find_weights()
                self.find_points()
                if self.fused:
                    self.multiply()
                whole = b.and_(self.rows, intp(-_TOGETHER))
                for start, stop, step in (intp(0), whole, _TOGETHER), (whole, self.rows, 1):
                    with loop(b, start, stop, intp(step)) as (i, _):
                        self.pairs([b.add(i, intp(k)) for k in range(step)])
                if self.backward:
                    with self.if_given(self.given.d_x):
                        self.add_to_points()
                        if self.fused:
                            self.multiply_to_points()
                    with self.if_given(self.given.d_z):
                        self.add_to_weights()
                        if self.fused:
                            self.multiply_to_weights()

    def in_room(self, i: Any, skipped: int | None = None) -> Any:
        """The block's row i, or a row of the scalars before those."""
        return self.row(
            self.at.room,
            self.b.add(i, intp(2 * self.q if skipped is None else skipped)),
            self.size.stride,
        )

    def of_weight(self, pointer: Any, k: Any, length: Any, skipped: int = 0) -> Any:
        b = self.b
        return self.row(pointer, b.add(b.mul(k, self.size.channels), self.channel), length, skipped)

    def find_weights(self) -> None:
        """Their scalars, into the lanes."""
        b = self.b
        with loop(b, intp(0), self.size.count, intp(1)) as (k, _):
            for j in range(self.q):
                scalar = b.load(self.of_weight(self.at.weights, k, intp(self.q), j))
                b.store(scalar, b.gep(self.in_room(intp(j), 0), [k]))

    def add_to_weights(self) -> None:
        b, length = self.b, self.b.add(intp(self.q), self.size.n if self.fused else intp(0))
        with loop(b, intp(0), self.size.count, intp(1)) as (k, _):
            for j in range(self.q):
                own = b.gep(self.in_room(intp(j), self.q), [k])
                place = self.of_weight(self.at.d_z, k, length, j)
                b.store(b.fadd(b.load(place), b.load(own)), place)
                b.store(self.number(0.0), own)

    def find_points(self) -> None:
        b, at, size, p = self.b, self.at, self.size, intp(self.p)
        fields, point = b.inttoptr(self.given.fields, intp.as_pointer()), self.room(intp)
        zeros = self.row(self.in_room(intp(MOST_ROWS + 1)), size.n, intp(1), self.p)
        absent = b.gep(at.points, [intp(-self.p)]), zeros, self.spare()
        with loop(b, intp(0), self.rows, intp(1)) as (i, _):
            place = b.add(b.mul(b.add(self.first, i), size.channels), self.channel)
            b.store(place, point)
            with self.if_given(self.given.fields):
                b.store(b.load(b.gep(fields, [place])), point)
            k = b.load(point)
            vector = self.row(b.gep(at.x, [size.lead]), k, b.add(size.n, size.lead))
            rows = self.row(at.points, k, p), vector, self.row(at.d_x, k, b.add(size.n, p))
            for table, row, other in zip(self.tables, rows, absent, strict=True):
                b.store(b.select(b.icmp_signed("<", k, intp(0)), other, row), b.gep(table, [i]))
        with loop(b, self.rows, intp(MOST_ROWS), intp(1)) as (i, _):
            for table, other in zip(self.tables, absent, strict=True):
                b.store(other, b.gep(table, [i]))

    def multiply(self) -> None:
        b, size = self.b, self.size
        matrix = self.row(self.at.factor, b.mul(self.channel, size.n), size.stride)
        width = b.and_(b.add(size.count, intp(self.lanes - 1)), intp(-self.lanes))
        Product(
            self.vector_of, intp(1), lambda d: self.row(matrix, d, size.stride), self.in_room, False
        ).print(self, self.rows, size.n, width, padded=True)

    # These two take the products' gradient, which has taken their place in the room.

    def multiply_to_points(self) -> None:
        b, size = self.b, self.size

        def out(i: Any) -> Any:
            return b.gep(self.gradient_of(i), [intp(self.p)])

        Product(
            self.in_room, intp(1), lambda k: self.of_weight(self.at.z, k, size.n), out, True
        ).print(self, self.rows, size.count, size.n)

    def multiply_to_weights(self) -> None:
        b, size = self.b, self.size

        def out(k: Any) -> Any:
            row = self.of_weight(self.at.d_z, k, b.add(size.n, intp(self.q)), self.q)
            return b.select(b.icmp_signed("<", k, size.count), row, self.spare())

        Product(
            lambda k: b.gep(self.in_room(intp(0)), [k]), size.stride, self.vector_of, out, True
        ).print(self, size.count, self.rows, size.n)

    def spare(self) -> Any:
        """A row for results that nobody wants."""
        return self.in_room(intp(MOST_ROWS))

    def pairs(self, rows: list[Any]) -> None:
        """These rows of the block with all weights of the channel."""
        b, at, count = self.b, self.at, self.size.count

        def of_rows(pointer: Any) -> list[Any]:
            return [self.row(pointer, b.add(self.first, i), count) for i in rows]

        def read(pointer: Any, padded: bool = False) -> Any:
            mask = None if padded else inside
            return emit.load_some(b, self.lanes_at(pointer, j), mask, self.vector)

        def write(pointers: list[Any], values: list[Any], padded: bool = False) -> None:
            def store(mask: Any) -> None:
                for pointer, value in zip(pointers, values, strict=True):
                    emit.store_some(b, self.lanes_at(pointer, j), mask, value)

            if padded:
                store(None)
                return
            # Before AVX-512, a masked store may be very slow.
            with b.if_else(b.icmp_signed(">=", left, intp(self.lanes))) as branches:
                for branch, mask in zip(branches, (None, inside), strict=True):
                    with branch:
                        store(mask)

        points, outs = [*map(self.scalars_at, rows)], of_rows(at.out)
        products = [*map(self.in_room, rows)] if self.fused else of_rows(at.factor)
        sums = [[self.room(self.vector) for _ in range(self.p)] for _ in rows]
        for total in (total for row in sums for total in row):
            b.store(self.all(0.0), total)
        with loop(b, intp(0), count, intp(self.lanes)) as (j, _):
            inside = self.first_lanes(left := self.least(b.sub(count, j), intp(self.lanes)))
            weight = [read(self.in_room(intp(k), 0), True) for k in range(self.q)]
            inputs = [
                [[read(product, self.fused)], self.scalars_of(point), weight, [read(out)]]
                for product, point, out in zip(products, points, outs, strict=True)
            ]
            results = self.evaluate(inputs)
            values = [result[0][0] for result in results]
            if self.backward:
                for own, result in zip(sums, results, strict=True):
                    for total, value in zip(own, result[1], strict=True):
                        before = b.load(total)
                        b.store(b.select(inside, self.plus(before, value), before), total)
                for k in range(self.q):
                    place, terms = self.in_room(intp(k), self.q), (r[2][k] for r in results)
                    write([place], [functools.reduce(self.plus, terms, read(place, True))], True)
                write(products if self.fused else of_rows(at.d_products), values, self.fused)
            else:
                later = b.icmp_signed(">", self.channel, intp(0))
                earlier = (b.select(later, given[3][0], self.all(0.0)) for given in inputs)
                write(outs, [*map(self.plus, earlier, values)] if self.fused else values)
        for i, own in zip(rows, sums, strict=True):
            for k, total in enumerate(own if self.backward else []):
                b.store(b.load(total), self.row(self.sums, i, intp(self.p), k))

    def scalars_of(self, point: Any) -> list[Any]:
        places = (self.b.gep(point, [intp(k)]) for k in range(self.p))
        return [self.splat(self.b.load(place)) for place in places]

    def add_to_points(self) -> None:
        """Those over the lanes, to the gradient of the points' scalars."""
        b, p, numbers = self.b, intp(self.p), self.room(self.number, MOST_ROWS * self.p)
        with loop(b, intp(0), b.mul(self.rows, p), intp(self.lanes)) as (i, _):
            vectors = [b.load(b.gep(self.sums, [b.add(i, intp(k))])) for k in range(self.lanes)]
            b.store(emit.fold_each(b, vectors, self.plus), self.lanes_at(numbers, i))
        with loop(b, intp(0), self.rows, intp(1)) as (i, _):
            row = self.gradient_of(i)
            for k in range(self.p):
                place, value = b.gep(row, [intp(k)]), b.load(self.row(numbers, i, p, k))
                b.store(b.fadd(b.load(place), value) if self.fused else value, place)

    def evaluate(self, inputs: list[list[list[Any]]]) -> list[list[list[Any]]]:
        """The program on each of these inputs, a step at a time."""
        found: list[dict[Any, Any]] = [{} for _ in inputs]
        for n in self.program.names:
            for values, given in zip(found, inputs, strict=True):
                if n.op == "entry":
                    values[n] = given[n.value[0]][n.value[1]]
                else:
                    values[n] = self.step(n, *map(values.get, n.args))
        return [[[values[n] for n in row] for row in self.program.results] for values in found]
