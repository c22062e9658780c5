"""A response on the CPU: it packs the operands, and splits the rows into tasks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rietrans.kernels.cpu.jit import kernel
from rietrans.kernels.cpu.lanes import BYTES, Array
from rietrans.kernels.cpu.threads import parallel
from rietrans.kernels.formulas import for_cpu
from rietrans.kernels.formulas.responses.pairs import MOST_ROWS, Addresses, Printer, Sizes
from rietrans.kernels.formulas.responses.parts import Parts, Scalars
from rietrans.kernels.formulas.steps import printed

_TASKS, _PARTIAL_BYTES = 32, 1 << 20


@kernel
def _reach(fields: Array, ends: Array, first_task: Array) -> int:
    """How far apart two tasks can be that share a point. `first_task` [M] starts high."""
    farthest = 0
    for task in range(len(ends) - 1):
        for at in fields[ends[task] : ends[task + 1]]:
            if not 0 <= at < len(first_task):
                return -1
            first_task[at] = first = min(first_task[at], task)
            farthest = max(farthest, task - first)
    return farthest


@functools.lru_cache(64)
def _in_lanes(count: int, channels: int, scalars: int, width: int) -> Array:
    """Indices that turn [K, C, scalars] into [C, scalars, width]. The last weight fills it up."""
    places = np.arange(count * channels * scalars).reshape(count, channels, scalars)
    return places[np.arange(width).clip(max=count - 1)].transpose(1, 2, 0).copy()


def _dense(x: Tensor) -> Tensor:
    return x.resolve_neg().contiguous()


class _Problem:
    def __init__(self, parts: Parts, args: Any, saved: Sequence[Tensor]) -> None:
        x, fields, z, _, *floats = args
        (count, channels, n), lanes = z.shape, BYTES // x.element_size()
        self.fused, self.floats = fields is not None or channels > 1, (*map(float, floats),)
        self.rows = x.shape[0] // channels if fields is None else fields.shape[0]
        width = -(-count // lanes) * lanes
        stride = width + lanes * (width >= 8 * lanes)  # or a column would crowd a few cache lines
        block = MOST_ROWS if count * n > 4096 else MOST_ROWS // 2
        self.sizes = Sizes(block, channels, count, width, stride, n, parts.lead)
        self.work = self.rows * channels * width * (30 + n * self.fused)
        self.points, self.weights, *products = saved
        order = _in_lanes(count, channels, self.weights.shape[2], width)
        tensors = {
            "points": self.points,
            "weights": torch.from_numpy(self.weights.numpy().take(order)),
        }
        if self.fused:
            matrices = z.new_zeros(channels, n, stride)
            matrices[..., :count] = z.permute(1, 2, 0)
            fields = torch.arange(len(x), device="cpu") if fields is None else fields.long()
            tensors |= {
                "x": _dense(x),
                "z": _dense(z),
                "fields": _dense(fields),
                "matrices": matrices,
            }
        elif products:
            tensors["products"] = products[0]
        else:
            vectors = x[:, parts.lead :] if parts.lead else x
            tensors["products"] = self.padded(torch.mm(vectors, z.select(1, 0).T))
        self.tensors = tensors

    def padded(self, x: Tensor) -> Tensor:
        """[N, K] with zeros up to whole vectors."""
        missing = self.sizes.width - self.sizes.count
        return _dense(torch.nn.functional.pad(x, (0, missing)) if missing else x)

    def runner(self, compiled: Callable[..., None], **more: Tensor | None) -> Callable[..., None]:
        """A function of a range of rows, and of the addresses of a task's own sums."""
        given = {name: t.data_ptr() for name, t in (self.tensors | more).items() if t is not None}
        shared, size = (*self.sizes, *Addresses(**given)[:-3]), self.sizes
        entries = (size.block + 1) * size.stride + size.n + BYTES

        def run(start: int, stop: int, d_weights: int = 0, d_z: int = 0) -> None:
            room = self.points.new_zeros(entries) if self.fused else self.points
            compiled((start, stop, *shared, room.data_ptr(), d_weights, d_z), self.floats)

        return run

    def rounds(self, ends: list[int]) -> int:
        """Tasks that are so many apart have no point in common."""
        if not self.fused or len(ends) < 3:
            return 1
        fields, unseen = (
            self.tensors["fields"].view(-1).numpy(),
            np.full(len(self.points), 99, "i1"),
        )
        return 1 + _reach(fields, np.array(ends) * self.sizes.channels, unseen)


class Kernels:
    """Stands for a kernel module of `Operator`."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._scalars = parts, Scalars(parts, for_cpu.Kernels)
        self._compiled = functools.cache(self._compiled)  # type: ignore[method-assign]

    def _compiled(self, dtype: torch.dtype, gradient: bool, fused: bool) -> Callable[..., None]:
        printer = functools.partial(Printer, fused=fused)
        return printed(self._parts.program(dtype, gradient), printer, "fused" * fused)

    def _problem(self, args: Any, saved: Sequence[Tensor] = ()) -> _Problem:
        return _Problem(self._parts, args, saved or self._scalars.forward(args[0], *args[2:]))

    def forward(self, *args: Any) -> Tensor:
        return self.forward_saving(*args)[0]

    def forward_saving(self, *args: Any) -> tuple[Tensor, ...]:
        p = self._problem(args)
        block, _, count, width = p.sizes[:4]
        out = p.points.new_empty(p.rows, width)
        run = p.runner(self._compiled(out.dtype, False, p.fused), out=out)
        parallel(lambda a, b: run(a * block, min(b * block, p.rows)), -(-p.rows // block), p.work)
        kept = p.points, p.weights, *([] if p.fused else [p.tensors["products"]])
        return out if width == count else out[:, :count], *kept

    def backward(
        self, needs: Sequence[bool], grad: Tensor, *args: Any, saved: Sequence[Tensor] = ()
    ) -> list[Tensor | None]:
        p, (x, _, z), to_weight = self._problem(args, saved), args[:3], needs[2] or needs[3]
        (of_point, of_weight), (_, channels, count, width, _, n, lead) = (
            self._parts.scalars,
            p.sizes,
        )
        new, grad = x.new_zeros if p.fused else x.new_empty, p.padded(grad)
        d_x, d_z = new(len(x), of_point + n) if needs[0] else None, None
        d_products = None if p.fused else torch.empty_like(grad)
        if d_x is not None and not p.fused:
            d_x[:, :of_point] = 0
        compiled = self._compiled(x.dtype, True, p.fused)
        run = p.runner(compiled, out=grad, d_x=d_x, d_products=d_products)
        sizes = (
            channels * of_weight * width,
            count * channels * (of_weight + n) * p.fused * to_weight,
        )
        d_weights, summed = _in_tasks(p, run, sizes).split(sizes)
        if to_weight:
            d_z = (summed if p.fused else new(count, of_weight + n)).view(count, channels, -1)
            d_z[..., :of_weight] = d_weights.view(channels, -1, width)[..., :count].permute(2, 0, 1)
        if d_products is not None and d_x is not None:
            torch.mm(d_products[:, :count], z.select(1, 0), out=d_x[:, of_point:])
        if d_products is not None and d_z is not None:
            torch.mm(d_products[:, :count].T, x[:, lead:], out=d_z[:, 0, of_weight:])
        return self._scalars.backward(d_x, d_z, *args)


def _in_tasks(p: _Problem, run: Callable[..., None], sizes: tuple[int, int]) -> Tensor:
    """The sum of the tasks' own sums, in an order that doesn't depend on the number of threads."""
    block, item = p.sizes.block, p.points.element_size()
    blocks = -(-p.rows // block)
    tasks = max(1, min(_TASKS, p.rows // (512 if p.fused else 128)))
    ends = [min(p.rows, blocks * task // tasks * block) for task in range(tasks + 1)]
    rounds, at_once = (
        p.rounds(ends),
        max(torch.get_num_threads(), _PARTIAL_BYTES // item // sum(sizes)),
    )
    total, waves = None, []
    for first in range(rounds):
        apart = range(first, tasks, rounds)
        waves += [apart[k : k + at_once] for k in range(0, len(apart), at_once)]
    own = p.points.new_empty(len(waves[0]), sum(sizes))
    for wave in waves:

        def span(start: int, stop: int, wave: range = wave) -> None:
            for task, sums in zip(wave[start:stop], own[start:stop], strict=True):
                first = sums.zero_().data_ptr()
                run(ends[task], ends[task + 1], first, first + sizes[0] * item if sizes[1] else 0)

        parallel(span, len(wave), 3 * p.work * len(wave) / tasks)
        for sums in own[: len(wave)]:
            total = (sums.clone() if tasks > 1 else sums) if total is None else total.add_(sums)
    return total
