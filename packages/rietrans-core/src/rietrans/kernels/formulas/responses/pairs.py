"""Prints the CPU's kernel: a block of rows goes through all channels while it is in the cache.

The outputs lie in the lanes. With several channels or with fields, the products are made here and
never reach memory. Otherwise they are given.
"""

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
    block: Any  # rows, a multiple of `ROWS`
    channels: Any
    count: Any  # K
    width: Any  # K, rounded up to whole vectors
    stride: Any  # of the rows of `matrices` and `room`
    n: Any
    lead: Any


class Addresses(NamedTuple):
    """Each is 0 if the tensor is absent. A point has p scalars, and a weight q."""

    points: Any  # [M, p]
    weights: Any  # [C, q, width]
    out: Any  # the responses or their gradient, [N, width]
    products: Any = 0  # [N, width]
    x: Any = 0  # [M, lead + n]
    fields: Any = 0
    matrices: Any = 0  # [C, n, stride]
    z: Any = 0  # [K, C, n]
    d_x: Any = 0  # [M, p + n]
    d_products: Any = 0
    # The rest are each task's own.
    room: Any = 0  # [block + 1, stride], and q + n numbers more
    d_weights: Any = 0  # as `weights`
    d_z: Any = 0  # [K, C, q + n]


class Printer(Steps):
    def __init__(
        self, b: Any, program: Program, integers: Sequence[Any], floats: Any, fused: bool
    ) -> None:
        super().__init__(b, program.dtype, BYTES // program.dtype.itemsize, floats)
        self.program, self.fused, self.backward = program, fused, len(program.inputs) > 3
        self.p, self.q = (port.length.entries for port in program.inputs[1:3])
        self.start, self.stop, *given = integers
        self.size = Sizes(*given[: len(Sizes._fields)])
        self.given = Addresses(*given[len(Sizes._fields) :])
        self.at = Addresses(*(b.inttoptr(a, TYPES[self.dtype].as_pointer()) for a in self.given))
        self.index, self.sums = (
            self.room(intp, MOST_ROWS),
            self.room(self.vector, MOST_ROWS * self.p),
        )

    def row(self, pointer: Any, i: Any, length: Any, skipped: int = 0) -> Any:
        return self.b.gep(pointer, [self.b.add(self.b.mul(i, length), intp(skipped))])

    def point(self, i: Any) -> Any:
        """Which one the block's row i has in this channel."""
        b = self.b
        return b.load(b.gep(self.index, [i])) if self.fused else b.add(self.first, i)

    def if_given(self, address: Any) -> Any:
        return self.b.if_then(self.b.icmp_unsigned("!=", address, intp(0)))

    def print(self) -> None:
        b, size = self.b, self.size
        with loop(b, self.start, self.stop, size.block) as (self.first, _):
            self.rows = self.least(b.sub(self.stop, self.first), size.block)
            with loop(b, intp(0), size.channels, intp(1)) as (self.channel, _):
                if self.fused:
                    self.find_points()
                    self.multiply()
                together = _TOGETHER
                whole = b.and_(self.rows, intp(-together))
                for start, stop, step in (intp(0), whole, together), (whole, self.rows, 1):
                    with loop(b, start, stop, intp(step)) as (i, _):
                        self.pairs([b.add(i, intp(k)) for k in range(step)])
                if self.backward:
                    with self.if_given(self.given.d_x):
                        self.add_sums()
                if self.fused and self.backward:
                    self.multiply_back()

    def find_points(self) -> None:
        b, last = self.b, self.b.sub(self.rows, intp(1))
        fields = b.inttoptr(self.given.fields, intp.as_pointer())
        with loop(b, intp(0), self.size.block, intp(1)) as (i, _):
            row = self.row(fields, b.add(self.first, self.least(i, last)), self.size.channels)
            b.store(b.load(b.gep(row, [self.channel])), b.gep(self.index, [i]))

    def vector_of(self, i: Any) -> Any:
        b, size = self.b, self.size
        return self.row(b.gep(self.at.x, [size.lead]), self.point(i), b.add(size.n, size.lead))

    def in_room(self, i: Any) -> Any:
        return self.row(self.at.room, i, self.size.stride)

    def multiply(self) -> None:
        b, size = self.b, self.size
        matrix = self.row(self.at.matrices, b.mul(self.channel, size.n), size.stride)
        Product(
            self.vector_of, intp(1), lambda d: self.row(matrix, d, size.stride), self.in_room, False
        ).print(self, self.rows, size.n, size.width, padded=True)

    def multiply_back(self) -> None:
        """From the products' gradient, which is in `room`, to those of the vectors."""
        b, size, at = self.b, self.size, self.at

        def of_weight(pointer: Any, k: Any, skipped: int) -> Any:
            place = b.add(b.mul(k, size.channels), self.channel)
            return self.row(pointer, place, b.add(size.n, intp(skipped)), skipped)

        def within(i: Any, end: Any, row: Any) -> Any:
            return b.select(b.icmp_signed("<", i, end), row, self.in_room(size.block))

        def d_x(i: Any) -> Any:
            row = self.row(at.d_x, self.point(i), b.add(size.n, intp(self.p)), self.p)
            return within(i, self.rows, row)

        def d_z(k: Any) -> Any:
            return within(k, size.count, of_weight(at.d_z, k, self.q))

        with self.if_given(self.given.d_x):
            product = Product(self.in_room, intp(1), lambda k: of_weight(at.z, k, 0), d_x, True)
            product.print(self, self.rows, size.count, size.n)
        with self.if_given(self.given.d_z):
            product = Product(lambda k: b.gep(at.room, [k]), size.stride, self.vector_of, d_z, True)
            product.print(self, size.count, self.rows, size.n)

    def pairs(self, rows: list[Any]) -> None:
        """These rows of the block with all weights of the channel."""
        b, size, at = self.b, self.size, self.at

        def of_rows(pointer: Any) -> list[Any]:
            return [self.row(pointer, b.add(self.first, i), size.width) for i in rows]

        def of_channel(pointer: Any) -> list[Any]:
            first = b.mul(self.channel, intp(self.q))
            return [self.row(pointer, b.add(first, intp(k)), size.width) for k in range(self.q)]

        def read(pointer: Any) -> Any:
            return emit.load_some(b, self.lanes_at(pointer, j), None, self.vector)

        def write(pointer: Any, value: Any) -> None:
            emit.store_some(b, self.lanes_at(pointer, j), None, value)

        points, outs = [*map(self.point, rows)], of_rows(at.out)
        products = [*map(self.in_room, rows)] if self.fused else of_rows(at.products)
        d_products = products if self.fused else of_rows(at.d_products)
        sums = [[self.room(self.vector) for _ in range(self.p)] for _ in rows]
        for total in (total for row in sums for total in row):
            b.store(self.all(0.0), total)
        with loop(b, intp(0), size.width, intp(self.lanes)) as (j, _):
            weight = [*map(read, of_channel(at.weights))]
            inputs = [
                [[read(product)], self.scalars_of(point), weight, [read(out)]]
                for product, point, out in zip(products, points, outs, strict=True)
            ]
            results = self.evaluate(inputs)
            if self.backward:
                for (through, by_point, _), place, own in zip(
                    results, d_products, sums, strict=True
                ):
                    write(place, through[0])
                    for total, value in zip(own, by_point, strict=True):
                        b.store(self.plus(b.load(total), value), total)
                for k, place in enumerate(of_channel(at.d_weights)):
                    total = read(place)
                    for result in results:
                        total = self.plus(total, result[2][k])
                    write(place, total)
            else:
                later = b.icmp_signed(">", self.channel, intp(0))
                for out, given, ((value,),) in zip(outs, inputs, results, strict=True):
                    before = b.select(later, given[3][0], self.all(0.0))
                    write(out, self.plus(before, value) if self.fused else value)
        for i, own in zip(rows, sums, strict=True):
            for k, total in enumerate(own if self.backward else []):
                b.store(b.load(total), self.row(self.sums, i, intp(self.p), k))

    def scalars_of(self, point: Any) -> list[Any]:
        places = (self.row(self.at.points, point, intp(self.p), k) for k in range(self.p))
        return [self.splat(self.b.load(place)) for place in places]

    def add_sums(self) -> None:
        """Those over the lanes, to the gradient of the points' scalars."""
        b, p, numbers = self.b, intp(self.p), self.room(self.number, MOST_ROWS * self.p)
        with loop(b, intp(0), b.mul(self.rows, p), intp(self.lanes)) as (i, _):
            vectors = [b.load(b.gep(self.sums, [b.add(i, intp(k))])) for k in range(self.lanes)]
            b.store(emit.sum_each(b, vectors), self.lanes_at(numbers, i))
        with loop(b, intp(0), self.rows, intp(1)) as (i, _):
            row = self.row(self.at.d_x, self.point(i), b.add(self.size.n, p))
            for k in range(self.p):
                place, value = b.gep(row, [intp(k)]), b.load(self.row(numbers, i, p, k))
                b.store(b.fadd(b.load(place), value), place)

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
