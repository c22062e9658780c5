"""A response on the CPU. Small calls cost mostly Python, so each shape has a plan, made once."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rietrans.kernels.cpu.lanes import BYTES
from rietrans.kernels.cpu.threads import parallel
from rietrans.kernels.formulas import for_cpu
from rietrans.kernels.formulas.responses.pairs import MOST_ROWS, Printer, Sizes
from rietrans.kernels.formulas.responses.parts import Parts
from rietrans.kernels.formulas.steps import printed

_TASKS, _PARTIAL_BYTES = 32, 1 << 20
_FUSED_WEIGHTS = 1 << (18 if BYTES == 64 else 16)
_CPU = torch.device("cpu")


def _dense(x: Tensor) -> Tensor:
    return x.resolve_neg().contiguous()


class _Plan:
    """If `fused`, the kernel makes the products. BLAS is better at few rows or huge weights."""

    def __init__(
        self, kernels: "Kernels", dtype: torch.dtype, points: int, rows: int | None, shape: Any
    ) -> None:
        (count, channels, n), parts, lanes = shape, kernels.parts, BYTES // dtype.itemsize
        self.kernels, self.dtype, self.item = kernels, dtype, dtype.itemsize
        self.points, self.rows = points, points // channels if rows is None else rows
        suits = self.rows >= 2 * MOST_ROWS and count * n <= _FUSED_WEIGHTS
        self.fused = suits or channels > 1 or rows is not None
        stride = -(-count // lanes) * lanes
        stride += lanes * (stride >= 8 * lanes)  # or a column would crowd a few cache lines
        self.sizes = Sizes(channels, count, stride, n, parts.lead)
        self.p, self.q = parts.scalars
        self.kinds = [(s, dtype, _CPU) for s in ((points, parts.lead + n), shape, (*shape[:2], 1))]
        self.zeros = torch.zeros(1, parts.lead + n, dtype=dtype, device=_CPU)
        self.of_point, self.of_zeros = (
            kernels.rows[0].launcher_for(None, dtype, kind)
            for kind in (self.kinds[0], (self.zeros.shape, dtype, _CPU))
        )
        self.of_weight = kernels.rows[1].launcher_for(None, dtype, *self.kinds[1:])
        self.pairs = kernels.compiled(dtype, False, self.fused)
        self.kind = np.dtype(f"f{self.item}")
        lines = 2 * self.q + (MOST_ROWS + 1) * self.fused
        self.room = lines * stride + 2 * n + self.p + 2 * lanes
        self.work = self.rows * channels * stride * (30 + n * self.fused)
        self.blocks = -(-self.rows // MOST_ROWS)
        tasks = max(1, min(_TASKS, self.blocks // 4, self.work >> 20))
        self.ends = [min(self.rows, self.blocks * k // tasks * MOST_ROWS) for k in range(tasks + 1)]

    def new(self, *shape: int) -> Tensor:
        return torch.from_numpy(np.empty(shape, self.kind))

    def prepare(self, x: Tensor, z: Tensor, bias: Tensor, floats: Any) -> list[Tensor]:
        """The scalars of the points and then of the weights; and the products, or nothing."""
        size = self.sizes
        scalars = self.new((1 + self.points) * self.p + size.count * size.channels * self.q)
        if self.fused:
            self.of_zeros.run((self.zeros.data_ptr(), scalars.data_ptr()), floats)
        at = scalars.data_ptr() + self.p * self.item
        self.of_point.run((x.data_ptr(), at), floats)
        at += self.points * self.p * self.item
        self.of_weight.run((z.data_ptr(), bias.data_ptr(), at), floats)
        if self.fused:
            return [scalars]
        vectors = x[:, size.lead :] if size.lead else x
        return [scalars, torch.nn.functional.linear(vectors, z.view(size.count, size.n))]

    def operands(self, x: Tensor, fields: Any, z: Tensor, saved: Sequence[Tensor]) -> Any:
        """The sizes and the first addresses that the kernel takes, and what must outlive it."""
        size, points = self.sizes, saved[0].data_ptr() + self.p * self.item
        given = *size, points, points + self.points * self.p * self.item
        if not self.fused:
            return (*given, saved[1].data_ptr(), 0, 0, 0), None
        matrices = torch.nn.functional.pad(z.permute(1, 2, 0), (0, size.stride - size.count))
        matrices, table = matrices.contiguous(), 0 if fields is None else fields.data_ptr()
        return (*given, matrices.data_ptr(), x.data_ptr(), table, z.data_ptr()), matrices

    def run(self, kernel: Any, given: Any, floats: Any, *tasks: tuple[int, int, int]) -> None:
        """Each task is a range of rows, and the address of its own sums."""
        room = bytearray(self.room * self.item)
        at = -(-ctypes.addressof(ctypes.c_char.from_buffer(room)) // BYTES) * BYTES
        for start, stop, sums in tasks:
            kernel((start, stop, *given, at, sums), floats)

    def rounds(self, fields: Tensor | None) -> int:
        """Tasks that are so many apart have no point in common."""
        if fields is None or len(self.ends) < 3:
            return 1
        starts = np.array(self.ends[:-1]) * self.sizes.channels
        table = fields.numpy().ravel()
        lows = np.minimum.reduceat(table.view(np.uint64), starts).view(np.int64)  # but for −1
        highs = np.maximum.reduceat(table, starts)
        first, second = np.nonzero((lows[:, None] <= highs) & (lows <= highs[:, None]))
        return 1 + int((first - second).max())

    def sum_tasks(self, given: Any, floats: Any, fields: Tensor | None, total: Any) -> None:
        """Add the tasks' own sums to `total`, in an order that doesn't depend on the threads."""
        kernel, tasks = self.kernels.compiled(self.dtype, True, self.fused), len(self.ends) - 1
        if tasks == 1 and total.flags.c_contiguous:
            self.run(kernel, given, floats, (0, self.rows, total.ctypes.data if total.size else 0))
            return
        rounds = self.rounds(fields)
        at_once = max(torch.get_num_threads(), _PARTIAL_BYTES // max(1, total.nbytes))
        apart = [range(first, tasks, rounds) for first in range(rounds)]
        waves = [some[k : k + at_once] for some in apart for k in range(0, len(some), at_once)]
        own = np.empty((len(waves[0]), *total.shape), self.kind)
        first, ends = own.ctypes.data if total.size else 0, self.ends
        for wave in waves:

            def span(start: int, stop: int, wave: range = wave) -> None:
                own[start:stop] = 0
                places = ((wave[k], first + k * own.strides[0]) for k in range(start, stop))
                self.run(kernel, given, floats, *((ends[k], ends[k + 1], at) for k, at in places))

            parallel(span, len(wave), 3 * self.work * len(wave) / tasks)
            with np.errstate(all="ignore"):
                for part in own[: len(wave)]:
                    total += part


class Kernels:
    """Stands for a kernel module of `Operator`."""

    def __init__(self, parts: Parts) -> None:
        self.parts, self.rows = parts, [*map(for_cpu.Kernels, parts.definitions)]
        self.compiled = functools.cache(self.compiled)  # type: ignore[method-assign]
        self._plan = functools.lru_cache(256)(functools.partial(_Plan, self))

    def compiled(self, dtype: torch.dtype, gradient: bool, fused: bool) -> Callable[..., None]:
        printer = functools.partial(Printer, fused=fused)
        return printed(self.parts.program(dtype, gradient), printer, "fused" * fused)

    def _taken(self, x: Tensor, fields: Any, z: Tensor, bias: Tensor, *floats: float) -> Any:
        rows, fields = (None, None) if fields is None else (len(fields), fields.long().contiguous())
        x, z, bias = map(_dense, (x, z, bias))
        plan = self._plan(x.dtype, x.shape[0], rows, z.shape)
        return plan, x, fields, z, bias, (*map(float, floats),)

    def forward(self, *args: Any) -> Tensor:
        return self.forward_saving(*args)[0]

    def forward_saving(self, *args: Any) -> tuple[Tensor, ...]:
        plan, x, fields, z, bias, floats = self._taken(*args)
        if fields is not None and plan.rows and (fields.numpy().max() >= plan.points):
            raise IndexError(f"{self.parts.name}: fields name a point beyond the {plan.points}")
        saved, out = plan.prepare(x, z, bias, floats), plan.new(plan.rows, plan.sizes.count)
        given, _alive = plan.operands(x, fields, z, saved)
        given = *given, out.data_ptr(), 0, 0

        def span(start: int, stop: int) -> None:
            ends = start * MOST_ROWS, min(stop * MOST_ROWS, plan.rows)
            plan.run(plan.pairs, given, floats, (*ends, 0))

        parallel(span, plan.blocks, plan.work)
        return out, *saved

    def backward(
        self, needs: Sequence[bool], grad: Tensor, *args: Any, saved: Any = None
    ) -> list[Tensor | None]:
        plan, x, fields, z, bias, floats = self._taken(*args)
        saved = [saved] if isinstance(saved, Tensor) else saved or plan.prepare(x, z, bias, floats)
        (channels, count, _, n, lead), p, q, fused = plan.sizes, plan.p, plan.q, plan.fused
        # Each of these rows has the gradient of the scalars, and then that of the vector.
        to_x = plan.new(plan.points * needs[0], p + n)
        to_z = plan.new(count * (needs[2] or needs[3]), channels, q + n)
        if plan.rows and not grad.data_ptr():
            raise TypeError(f"{self.parts.name} was given a gradient without memory of its own")
        grad, through = _dense(grad), plan.new(plan.rows * (not fused), count)
        given, _alive = plan.operands(x, fields, z, saved)
        given = *given, grad.data_ptr(), through.data_ptr(), to_x.data_ptr() * needs[0]
        if fused:
            to_x.zero_()
        sums = to_z.numpy()[..., : q + n * fused]
        sums[:] = 0
        plan.sum_tasks(given, floats, fields, sums)
        grads: list[Any] = [None] * 4
        if needs[0]:
            if not fused:
                torch.mm(through, z.view(count, n), out=to_x[:, p:])
            grads[0] = plan.new(*x.shape)
            launch = self.rows[2].launcher_for((True,), plan.dtype, plan.kinds[0])
            launch.run((*map(Tensor.data_ptr, (x, to_x, grads[0])),), floats)
        if needs[2] or needs[3]:
            if not fused:
                torch.mm(through.T, x[:, lead:] if lead else x, out=to_z[:, 0, q:])
            grads[2:] = plan.new(count, channels, n), plan.new(count, channels)
            launch = self.rows[3].launcher_for((True, True), plan.dtype, *plan.kinds[1:])
            launch.run((*map(Tensor.data_ptr, (z, bias, to_z, *grads[2:])),), floats)
        return grads
