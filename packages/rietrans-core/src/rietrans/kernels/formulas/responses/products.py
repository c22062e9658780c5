"""Prints a matrix product whose rows may lie anywhere, so that no field is ever copied."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rietrans.kernels.cpu import emit
from rietrans.kernels.cpu.internals import intp, loop
from rietrans.kernels.cpu.lanes import BYTES
from rietrans.kernels.formulas.steps import Steps

# The rows and the vectors across of the sums that stay in registers: 32 with AVX-512, or else 16.
_TILES = ((6, 4), (8, 2), (8, 1)) if BYTES == 64 else ((6, 2), (8, 1))

ROWS, SPARE = 24, 7
"""A product touches up to `SPARE` more rows of `left` and `out`, within a multiple of `ROWS`."""

Rows = Callable[[Any], Any]
"""Emits the pointer to a row."""


class Product(NamedTuple):
    """out[i][j] = Σ left[i][d · step] right[d][j], or with `adds` +=."""

    left: Rows
    step: Any
    right: Rows
    out: Rows
    adds: bool

    def print(self, s: Steps, rows: Any, depth: Any, width: Any, padded: bool = False) -> None:
        """If `padded`, the width is a multiple of the lanes."""
        b, done = s.b, intp(0)
        for down, across in _TILES:
            end = b.and_(width, intp(-across * s.lanes))
            with (
                loop(b, done, end, intp(across * s.lanes)) as (j, _),
                loop(b, intp(0), rows, intp(down)) as (i, _),
            ):
                self._tile(s, (i, j), (down, across), depth, None)
            done = end
        if not padded:
            left = b.icmp_signed("<", done, width)
            with b.if_then(left), loop(b, intp(0), rows, intp(_TILES[-1][0])) as (i, _):
                self._tile(s, (i, done), _TILES[-1], depth, b.sub(width, done))

    def _tile(
        self, s: Steps, corner: Any, shape: tuple[int, int], depth: Any, left_over: Any
    ) -> None:
        """If some columns are `left_over`, it takes only those."""
        b, (down, across), mask = s.b, shape, left_over and s.first_lanes(left_over)
        rows = [b.add(corner[0], intp(i)) for i in range(down)]
        columns = [b.add(corner[1], intp(j * s.lanes)) for j in range(across)]
        lefts, sums = [*map(self.left, rows)], [s.room(s.vector) for _ in range(down * across)]

        def places() -> list[Any]:
            return [s.lanes_at(row, j) for row in map(self.out, rows) for j in columns]

        for place in places() if self.adds and across > 2 else ():
            emit.prefetch(b, place)
        for total in sums:
            b.store(s.all(0.0), total)
        with loop(b, intp(0), depth, intp(1)) as (d, _):
            row, at = self.right(d), b.mul(d, self.step)
            rights = [emit.load_some(b, s.lanes_at(row, j), mask, s.vector) for j in columns]
            for i, left in enumerate(lefts):
                factor = s.splat(b.load(b.gep(left, [at])))
                for right, total in zip(rights, sums[i * across :], strict=False):
                    b.store(s.plus(b.load(total), s.times(factor, right)), total)
        spare = s.room(s.number, s.lanes)
        for place, total in zip(places(), sums, strict=True):
            if not self.adds:
                emit.store_some(b, place, mask, b.load(total))
            elif mask is None:
                emit.store_some(b, place, None, s.plus(b.load(place, align=4), b.load(total)))
            else:  # one by one: a load that overlaps the last row's masked store would have to wait
                b.store(b.load(total), s.lanes_at(spare, intp(0)))
                with loop(b, intp(0), left_over, intp(1)) as (j, _):
                    entry = b.gep(b.bitcast(place, spare.type), [j])
                    b.store(b.fadd(b.load(entry), b.load(b.gep(spare, [j]))), entry)
