"""`Search` on the CPU, where the reference's small operations would take as long as its surveys."""

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rietrans.kernels.cpu.elementary import dot
from rietrans.kernels.cpu.internals import intp, loop
from rietrans.kernels.cpu.jit import kernel
from rietrans.kernels.cpu.lanes import BYTES, Array
from rietrans.kernels.cpu.threads import parallel
from rietrans.kernels.formulas import for_cpu
from rietrans.kernels.formulas.program import Program
from rietrans.kernels.formulas.responses.products import SPARE, Product
from rietrans.kernels.formulas.steps import TYPES, Steps, printed
from rietrans.kernels.newton import search
from rietrans.kernels.newton.search import NEAR, STALLED, UNSEEN
from rietrans.kernels.newton.solving_cpu import solve

_BLOCK = 128  # rows that stay in the cache
_DONE, _REACH, _LENGTH, _COST, _DOWN = range(5)  # a group's state


class _Products(Steps):
    """Prints each group's Σ row rowᵀ, from a range of [N, groups, n] to [groups, n + SPARE, n]."""

    def __init__(self, b: Any, program: Program, integers: Sequence[Any], floats: Any) -> None:
        super().__init__(b, program.dtype, BYTES // program.dtype.itemsize, floats)
        self.start, self.stop, self.groups, self.n, *addresses = integers
        self.rows, self.out = (b.inttoptr(a, TYPES[self.dtype].as_pointer()) for a in addresses)

    def print(self) -> None:
        b, n = self.b, self.n
        step, height = b.mul(self.groups, n), b.add(n, intp(SPARE))
        with (
            loop(b, self.start, self.stop, intp(_BLOCK)) as (first, _),
            loop(b, intp(0), self.groups, intp(1)) as (group, _),
        ):
            rows = b.gep(self.rows, [b.add(b.mul(first, step), b.mul(group, n))])
            Product(
                lambda i: b.gep(rows, [self.least(i, b.sub(n, intp(1)))]),
                step,
                lambda d: b.gep(rows, [b.mul(d, step)]),
                lambda i: b.gep(self.out, [b.mul(b.add(b.mul(group, height), i), n)]),
                True,
            ).print(self, n, self.least(b.sub(self.stop, first), intp(_BLOCK)), n)


@functools.cache
def _products_kernel(dtype: torch.dtype) -> Callable[..., None]:
    # A program's name holds a hash of the formulas' printers, but not of this one.
    own = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    return printed(Program("outer_products", [], [], [], dtype), _Products, own)


def _products(rows: Tensor, groups: int) -> Array:
    """Each task's."""
    (count, *_, n), run = rows.shape, _products_kernel(rows.dtype)
    tasks = max(1, min(32, count // max(2048, 4 * n)))
    out = np.zeros((tasks, groups, n + SPARE, n), f"f{rows.element_size()}")
    given, first, size = (groups, n, rows.data_ptr()), out.ctypes.data, out.strides[0]

    def span(start: int, stop: int) -> None:
        for k in range(start, stop):
            run((count * k // tasks, count * (k + 1) // tasks, *given, first + k * size), ())

    parallel(span, tasks, rows.numel() * n)
    return out


@kernel
def _advance(sums: Array, products: Array, constants: Any, outs: Any, own: Any) -> bool:
    """Judge a survey's parts, and choose the steps `taken` from `best`. Whether all have ended."""
    (curvature, eps), (point, best, taken, costs, hessians) = constants, outs
    (states, steps, total, room), n, ended = own, taken.shape[1], True
    unit, pull = abs(curvature) ** -0.5, total[2:]
    for group in range(len(states)):
        state, step, hessian = states[group], steps[group], hessians[group]
        if state[_DONE]:
            continue
        for j in range(n + 2):
            total[j] = 0
            for task in range(len(sums)):
                total[j] += sums[task, group, j]
        before = state[_LENGTH]
        went = min(before, state[_REACH])
        if total[1] > state[_COST] and went > UNSEEN * unit:
            state[_REACH] = went / 4
        else:
            for i in range(n):
                for j in range(n):
                    hessian[i, j] = curvature * products[0, group, i, j]
                for task in range(1, len(products)):
                    for j in range(n):
                        hessian[i, j] += curvature * products[task, group, i, j]
                hessian[i, i] += total[0]
            for j in range(point.shape[1]):
                best[group, j] = point[group, j]
            state[_DOWN] = solve(hessian, pull, eps, 0.0, step, room)
            state[_LENGTH], state[_COST] = math.sqrt(dot(step, step)), total[1]
            state[_REACH] = unit if before == 0 else max(state[_REACH], 2 * went)
            left = total[1] - dot(pull, step)
            costs[group] = 0.0 if left < 0 else left
        length, floor = state[_LENGTH], STALLED * (math.sqrt(state[_COST]) + unit)
        gains = before == 0 or 2 * length < before or length > floor
        moving = length > 32 * eps * unit if state[_DOWN] else gains and length > NEAR * eps * unit
        state[_DONE], ended = not moving, ended and not moving
        for j in range(n):
            taken[group, j] = step[j] * (state[_REACH] / length if length > state[_REACH] else 1.0)
    return ended


class Kernels:
    """Stands for a kernel module of `Operator`."""

    def __init__(self, moves: Any) -> None:
        self._moves, self._shift = moves, for_cpu.Kernels(moves.shift.definition)
        self._surveys = [for_cpu.Kernels(survey.definition) for survey in moves.surveys]

    def forward(self, start: Tensor, *problem: Any) -> tuple[Tensor, ...]:
        p, (*batch, size), wide = search.Problem(*problem), start.shape, torch.float64
        if p.processes is not None:
            return search.by_torch(self._moves, start, p)
        groups, point = math.prod(batch), start.detach().contiguous()
        survey, given = self._surveys[p.curvature > 0].bound(p.x, p.weights, point, wide)
        sums, rows = survey(given, (p.curvature, *p.floats))
        n, best = rows.shape[-1], np.empty((groups, size))
        taken, hessians = np.empty((groups, n)), np.empty((groups, n, n), f"f{p.dtype.itemsize}")
        costs, states = np.empty(groups), np.zeros((groups, 5))
        own = states, np.empty((groups, n)), np.empty(n + 2), np.empty((3, n))
        views = (torch.from_numpy(t.reshape(*batch, t.shape[1])) for t in (best, taken))
        shift, ends = self._shift.bound(*views, wide)
        constants = p.curvature, torch.finfo(p.dtype).eps
        for count in range(search.SURVEYS + 1):
            if count:
                sums, rows = survey([*given[:2], point], (p.curvature, *p.floats))
            parts, products = sums.numpy(), _products(rows.to(p.dtype), groups)
            outs = point.numpy().reshape(groups, size), best, taken, costs, hessians
            del rows
            ended = _advance(
                parts.reshape(len(parts), groups, n + 2), products, constants, outs, own
            )
            (point,) = shift(ends, p.floats)
            if ended:
                break
        else:
            point.numpy().reshape(groups, size)[states[:, _DONE] == 0] = np.nan
        found = costs.reshape(batch), hessians.reshape(*batch, n, n)
        return point, *map(torch.from_numpy, found)
