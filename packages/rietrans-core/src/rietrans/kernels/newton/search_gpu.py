"""`Search` in Triton, for negative curvature. Nothing waits: finished groups skip their work.

A few rounds spread a group's survey over many programs. After those, one program for each group
goes on alone for as long as it takes. SURVEY and SHIFT are the geometry's printed formulas.
"""

import functools
from collections.abc import Hashable
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from rietrans.kernels.formulas import for_gpu
from rietrans.kernels.formulas.program import Port, Program
from rietrans.kernels.gpu.launch import (
    ALL_REGISTERS,
    Aligned,
    Tile,
    aligned,
    blocks,
    function,
    kernel,
    launch,
)
from rietrans.kernels.newton import search
from rietrans.kernels.newton.solving_gpu import WIDEST, columns, dot, solved

_ROUNDS, _PROGRAMS, _ROWS_ALONE = 4, 128, 256
_FREE = 1 << 22
_NEAR, _UNSEEN, _STALLED = map(tl.constexpr, (search.NEAR, search.UNSEEN, search.STALLED))
# A group's state: 1 once it has ended, its reach, the last step's length and the best cost.
_DONE, _REACH, _LENGTH, _COST, _STATE = map(tl.constexpr, range(5))


@function
def _survey(
    tensors: Tile,
    program: Tile,
    count: Tile,
    groups: Tile,
    parts: Tile,
    N: tl.constexpr,
    COLUMNS: tl.constexpr,
    SURVEY: tl.constexpr,
) -> None:
    """A part's sums, and the products of its rows."""
    x, weights, point, sums, rows, products = tensors
    ROWS: tl.constexpr = (128 if N % 4 else 512) // COLUMNS  # one row in a thread
    SURVEY(x, weights, point, sums, rows, count, groups, parts, program, N, ROWS, COLUMNS)
    tl.debug_barrier()
    column, first = tl.arange(0, COLUMNS), program // groups * ROWS
    total = tl.zeros((COLUMNS, COLUMNS), products.dtype.element_ty)
    while first < count:
        k = tl.arange(0, 32)[:, None]
        row = first + k // ROWS * parts * ROWS + k % ROWS
        places = rows + (row * groups + program % groups) * N + column[None, :]
        tile = tl.load(places, (row < count) & (column[None, :] < N), 0.0).to(total.dtype)
        total = tl.dot(tl.trans(tile), tile, total, input_precision="ieee", out_dtype=total.dtype)
        first += parts * 32
    tl.store(products + (program * COLUMNS + column[:, None]) * COLUMNS + column[None, :], total)


@kernel
def _survey_parts(
    x: Aligned,
    weights: Aligned,
    point: Aligned,
    sums: Aligned,
    rows: Aligned,
    products: Aligned,
    states: Aligned,
    count: Tile,
    groups: Tile,
    parts: Tile,
    surveys: Tile,
    N: tl.constexpr,
    COLUMNS: tl.constexpr,
    SURVEY: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    if tl.load(states + program % groups * _STATE + _DONE, surveys > 0, 0.0) == 0:
        tensors = x, weights, point, sums, rows, products
        _survey(tensors, program, count, groups, parts, N, COLUMNS, SURVEY)


@function
def _gathered(
    sums: Tile,
    products: Tile,
    group: Tile,
    groups: Tile,
    parts: Tile,
    CURVATURE: tl.constexpr,
    N: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> Tile:
    """The pull, the cost and the Hessian, from all parts."""
    column, part = tl.arange(0, COLUMNS), 0
    pull, total = (
        tl.zeros((COLUMNS,), tl.float64),
        tl.zeros((COLUMNS, COLUMNS), products.dtype.element_ty),
    )
    diagonal, cost = tl.zeros((), tl.float64), tl.zeros((), tl.float64)
    while part < parts:
        own = part * groups + group
        diagonal, cost = (
            diagonal + tl.load(sums + own * (N + 2)),
            cost + tl.load(sums + own * (N + 2) + 1),
        )
        pull += tl.load(sums + own * (N + 2) + 2 + column, column < N, 0.0)
        total += tl.load(products + (own * COLUMNS + column[:, None]) * COLUMNS + column[None, :])
        part += 1
    on_diagonal = tl.where(column[:, None] == column[None, :], diagonal.to(total.dtype), 0.0)
    return pull, cost, total * tl.full((), CURVATURE, total.dtype) + on_diagonal


@kernel
def _advance(
    x: Aligned,
    weights: Aligned,
    point: Aligned,
    sums: Aligned,
    rows: Aligned,
    products: Aligned,
    states: Aligned,
    best: Aligned,
    steps: Aligned,
    taken: Aligned,
    costs: Aligned,
    hessians: Aligned,
    count: Tile,
    groups: Tile,
    parts: Tile,
    surveys: Tile,
    last: Tile,
    most: Tile,
    CURVATURE: tl.constexpr,
    UNIT: tl.constexpr,
    N: tl.constexpr,
    COLUMNS: tl.constexpr,
    SURVEY: tl.constexpr,
    SHIFT: tl.constexpr,
) -> None:
    """Judge the `parts` of a survey, if there are any, and go on alone up to the `last` one."""
    EPS: tl.constexpr = 2.0**-23 if hessians.dtype.element_ty == tl.float32 else 2.0**-52
    group, column = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    state, at, inside = states + group * _STATE, group * N + column, column < N
    unit, later = tl.full((), UNIT, tl.float64), surveys > 0
    done, reach = tl.load(state + _DONE, later, 0.0), tl.where(later, tl.load(state + _REACH), unit)
    length, least = tl.load(state + _LENGTH, later, 0.0), tl.load(state + _COST, later, 0.0)
    while (done == 0) & (surveys <= last):
        tl.debug_barrier()
        if parts == 0:
            tensors = x, weights, point, sums, rows, products
            _survey(tensors, group, count, groups, 1, N, COLUMNS, SURVEY)
            tl.debug_barrier()
        given = tl.maximum(parts, 1)
        pull, cost, hessian = _gathered(sums, products, group, groups, given, CURVATURE, N, COLUMNS)
        went, before = tl.minimum(length, reach), length
        if (cost > least) & (went > _UNSEEN * unit):
            reach, step = went / 4, tl.load(steps + at, inside, 0.0)
        else:
            square = inside[:, None] & inside[None, :]
            tl.store(hessians + at[:, None] * N + column[None, :], hessian, square)
            step, reach, least = solved(hessian, pull), tl.maximum(reach, 2 * went), cost
            length, left = tl.sqrt(dot(step, step)), cost - dot(pull, step)
            tl.store(costs + group, tl.where(left < 0, 0.0, left))
            tl.store(steps + at, step, inside)
            tl.store(best + at, tl.load(point + at, inside), inside)
        gains = (
            (surveys == 0) | (2 * length < before) | (length > _STALLED * (tl.sqrt(least) + unit))
        )
        done = tl.where((length > _NEAR * EPS * unit) & gains, done, 1.0)
        share = tl.where(length > reach, reach / length, 1.0)
        lost = (done == 0) & (surveys == most)
        tl.store(taken + at, step * tl.where(lost, float("nan"), share), inside)
        tl.debug_barrier()
        SHIFT(best, taken, point, 1, groups, 1, group, N, 1, COLUMNS)
        parts, surveys = parts * 0, surveys + 1
    tl.debug_barrier()
    tl.store(state + _DONE, done)
    tl.store(state + _REACH, reach)
    tl.store(state + _LENGTH, length)
    tl.store(state + _COST, least)


class Kernels:
    """Stands for a kernel module of `Operator`."""

    def __init__(self, moves: Any) -> None:
        self._survey, self._shift = moves.surveys[0].definition, moves.shift.definition
        self._printed = functools.cache(self._printed)  # type: ignore[method-assign]

    def _printed(self, held: torch.dtype, weights: torch.dtype, *floats: float) -> list[Any]:
        wide, functions = torch.float64, []
        for d, dtypes, shared, own in (
            (self._survey, (held, weights, wide, wide), (False, False, True, True), floats),
            (self._shift, (wide, wide, wide), (False, False, False), floats[1:]),
        ):
            lengths = [row.length for row in (*d.trace.inputs, d.trace.result)]
            *inputs, result = map(Port, lengths, dtypes, shared)
            program = Program.of_value(d.name, d.trace, inputs, result)
            functions.append(for_gpu.compiled(program, for_gpu.text_of_part(program, own)))
        return functions

    def forward(self, start: Tensor, *problem: Any) -> tuple[Tensor, Tensor, Tensor]:
        p = search.Problem(*problem)
        (*batch, n), count, point = (
            start.shape,
            len(p.x),
            start.clone(memory_format=torch.contiguous_format),
        )
        x, weights = aligned(p.x), aligned(p.weights.expand(*p.x.shape[:-1], 1))
        groups, wide = point.numel() // n, columns(n)
        parts = min(blocks(_PROGRAMS, max(1, groups)), count // _ROWS_ALONE)
        parts *= parts > 1
        survey, shift = self._printed(x.dtype, weights.dtype, p.curvature, *p.floats)
        sums = point.new_empty(max(1, parts), groups, n + 2)
        products = x.new_empty(*sums.shape[:2], wide, wide, dtype=p.dtype)
        shared = (
            x,
            weights,
            point,
            sums,
            torch.empty_like(x),
            products,
            point.new_empty(groups, _STATE.value),
        )
        costs, hessians = point.new_empty(batch), x.new_empty(*batch, n, n, dtype=p.dtype)
        own = *(torch.empty_like(point) for _ in range(3)), costs, hessians
        settings, rounds = {"num_warps": 4, **ALL_REGISTERS}, _ROUNDS if parts else 1
        constants = p.curvature, (-p.curvature) ** -0.5, n, wide, survey, shift
        for k in range(rounds):
            sizes, last = (count, groups, parts, k), k if k + 1 < rounds else search.SURVEYS
            launch(_survey_parts, parts * groups, *shared, *sizes, n, wide, survey, **settings)
            launch(
                _advance,
                groups,
                *shared,
                *own,
                *sizes,
                last,
                search.SURVEYS,
                *constants,
                **settings,
            )
        return point, costs, hessians

    def variant(self, start: Tensor, *problem: Any) -> Hashable:
        p, traces = search.Problem(*problem), (self._survey.trace, self._shift.trace)
        plain = all(t.inputs[0].length == (0, True) for t in traces)
        if not plain or p.curvature > 0 or p.processes is not None or start.shape[-1] > WIDEST:
            return None
        if (
            start.numel() // start.shape[-1] * columns(start.shape[-1]) ** 2
            > 4 * p.x.numel() + _FREE
        ):
            return None  # the padded matrices of many small groups would dwarf their points
        return start.shape[-1], p.x.dtype, p.weights.dtype, p.curvature, *p.floats, p.dtype

    def example(self, draw: Any, samples: int, start: Tensor, *problem: Any) -> list[Any]:
        p, count = search.Problem(*problem), 2 * _ROWS_ALONE + 3
        x = draw(count, 1, start.shape[-1]) / (-p.curvature * start.shape[-1]) ** 0.5
        weights = torch.full_like(x[..., :1], 1 / count, dtype=p.weights.dtype)
        return [x[0] / 2, *p._replace(x=x.to(p.x.dtype), weights=weights)]

    def comparable(self, result: tuple[Tensor, ...]) -> list[Tensor]:
        """In float32, since the search stops at the caller's precision."""
        return [t.float() for t in result]
