"""A response on a GPU: it prints the pair's steps for `tiles`, and multiplies by cuBLAS."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from rietrans._torch.precision import allows_tf32
from rietrans.kernels.formulas import for_gpu
from rietrans.kernels.formulas.program import Program
from rietrans.kernels.formulas.responses import tiles
from rietrans.kernels.formulas.responses.parts import Parts
from rietrans.kernels.gpu.launch import ALL_REGISTERS, aligned, blocks, launch

_CHUNK_ENTRIES = 1 << 23  # of the channels whose gradients are in memory at once
_PART = 256  # rows

_HEAD = """import triton.language as tl

from rietrans.kernels.gpu.launch import function


@function
def {name}(product, point, weight, above):"""
_INPUTS = "product", "tl.load(point + {})", "tl.load(weight + {})", "above"


def text(program: Program, floats: Sequence[float]) -> str:
    lines = for_gpu.constants(floats)
    for n, name in program.names.items():
        given = n.op == "entry" and f"{name} = {_INPUTS[n.value[0]].format(n.value[1])}"
        lines.append(given or for_gpu.statement(program, n))
    results = "".join(f"{program.names[n]}, " for row in program.results for n in row)
    return "\n    ".join([_HEAD.format(name=program.name), *lines, f"return ({results})\n"])


def _precision(x: Tensor) -> str | None:
    """Left to choose, Triton takes TF32 on the cards that have it. The others refuse the name."""
    return None if x.dtype == torch.float32 and allows_tf32() else "ieee"


def _over_rows(x: Tensor, y: Tensor, out: Tensor) -> None:
    """xᵀy of [channels, rows, ·]. cuBLAS gives each of several small results just one block."""
    channels, rows, count = x.shape
    if channels == 1 or rows < 4 * _PART or count * y.shape[2] > 128**2:
        torch.bmm(x.mT, y, out=out)
        return
    whole = rows - rows % _PART
    left, right = (t[:, :whole].unflatten(1, (-1, _PART)) for t in (x, y))
    torch.sum(left.mT @ right, 1, out=out)
    if whole < rows:
        out.baddbmm_(x[:, whole:].mT, y[:, whole:])


class _Problem:
    """The operands as `tiles` takes them."""

    def __init__(self, parts: Parts, args: Any, saved: Sequence[Tensor], origin: Any) -> None:
        x, fields, z = args[:3]
        (count, channels, n), self.x, self.z = z.shape, aligned(x), aligned(z)
        self.rows = len(x) // channels if fields is None else len(fields)
        fused, self.saved = fields is not None or channels > 1, [*saved]
        if not fused and len(saved) < 3:
            self.saved.append(self.x[:, parts.lead :] @ self.z[:, 0].T)
        table = None if fields is None else fields.contiguous()
        products = None if fused else aligned(self.saved[2])
        self.operands = self.x, saved[0], origin, table, self.z, saved[1], products
        flags = _precision(x), fields is not None, fused
        self.sizes = self.rows, channels, count, n, parts.lead, *parts.scalars, *flags
        self.down = blocks(self.rows, tiles.ROWS.value)
        self.across = blocks(count, tiles.OUTPUTS.value)

    def run(self, kernel: Any, pair: Any, channels: int, *arguments: Any) -> None:
        given = *self.operands, *arguments, *self.sizes, pair
        launch(kernel, channels * self.down * self.across, *given, num_warps=4, **ALL_REGISTERS)


class Kernels:
    """Stands for a kernel module of `Operator`."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._rows = parts, [*map(for_gpu.Kernels, parts.definitions)]
        self._pair = functools.cache(self._pair)  # type: ignore[method-assign]
        self._origin = functools.cache(self._origin)  # type: ignore[method-assign]

    def _pair(self, gradient: bool, dtype: torch.dtype, *floats: float) -> Any:
        program = self._parts.program(dtype, gradient)
        return for_gpu.compiled(program, text(program, floats))

    def _origin(self, length: int, dtype: torch.dtype, device: Any, *floats: float) -> Tensor:
        """The scalars of a row of zeros. A trial asks first, which waits until they are there."""
        zeros = torch.zeros(1, length, dtype=dtype, device=device)
        return cast(Tensor, self._rows[0].forward(zeros, *floats, dtype))

    def _problem(self, args: Any, saved: Sequence[Tensor] = ()) -> _Problem:
        x, _, z, bias, *floats = args
        saved = saved or [
            self._rows[0].forward(x, *floats, x.dtype),
            self._rows[1].forward(z, bias.unsqueeze(-1), *floats, x.dtype),
        ]
        origin = None if args[1] is None else self._origin(x.shape[1], x.dtype, x.device, *floats)
        return _Problem(self._parts, args, saved, origin)

    def forward(self, *args: Any) -> Tensor:
        return self.forward_saving(*args)[0]

    def forward_saving(self, *args: Any) -> tuple[Tensor, ...]:
        p = self._problem(args)
        out = p.x.new_empty(p.rows, len(p.z))
        p.run(tiles.forward, self._pair(False, out.dtype, *args[4:]), 1, out)
        return out, *p.saved

    def backward(
        self, needs: Sequence[bool], grad: Tensor, *args: Any, saved: Sequence[Tensor] = ()
    ) -> list[Tensor | None]:
        p, grad, fields = self._problem(args, saved), aligned(grad), args[1]
        (count, channels, n), (of_point, of_weight), x = p.z.shape, self._parts.scalars, p.x
        new, pair = (
            x.new_empty if fields is None else x.new_zeros,
            self._pair(True, x.dtype, *args[4:]),
        )
        d_x = new(len(x), of_point + n) if needs[0] else None
        d_z = x.new_empty(count, channels, of_weight + n) if needs[2] or needs[3] else None
        step = max(1, _CHUNK_ENTRIES // max(1, p.rows * max(count, n)))
        for first in range(0, channels, step):
            chunk, size = slice(first, first + step), min(step, channels - first)
            shapes = (p.rows, count), (p.rows, p.across, of_point), (count, p.down, of_weight)
            through, by_row, by_output = (x.new_empty(size, *shape) for shape in shapes)
            p.run(tiles.backward, pair, size, grad, through, by_row, by_output, first)
            index = None
            if fields is not None:  # the kernel gives a row of zeros no gradient
                index = fields.new_empty(size * p.rows)
                torch.clamp(fields[:, chunk].T, min=0, out=index.view(size, p.rows))

            def own(rows: Tensor, chunk: slice = chunk) -> Tensor:
                return rows.view(p.rows, channels, rows.shape[1])[:, chunk].transpose(0, 1)

            if d_z is not None:
                block = (
                    own(x) if index is None else x.index_select(0, index).unflatten(0, (size, -1))
                )
                part = d_z[:, chunk].transpose(0, 1)
                torch.sum(by_output, 2, out=part[..., :of_weight])
                _over_rows(through, block[..., self._parts.lead :], part[..., of_weight:])
            if d_x is not None:
                part = own(d_x) if index is None else x.new_empty(size, p.rows, of_point + n)
                torch.sum(by_row, 2, out=part[..., :of_point])
                torch.bmm(through, p.z[:, chunk].transpose(0, 1), out=part[..., of_point:])
                if index is not None:
                    d_x.index_add_(0, index, part.flatten(0, 1))
        rest, grads = (*args[4:], x.dtype), list[Any]([None] * 4)
        if d_x is not None:
            grads[:1] = self._rows[2].backward([True], d_x, x, *rest)
        if d_z is not None:
            grads[2:] = self._rows[3].backward([True] * 2, d_z, p.z, args[3].unsqueeze(-1), *rest)
            grads[3] = grads[3].squeeze(-1)
        return grads

    def variant(self, x: Tensor, fields: Any, z: Tensor, bias: Tensor, *floats: float) -> Hashable:
        count, channels, n = z.shape
        fits = n <= for_gpu.WIDEST  # of the scalars' kernels
        return (fields is None, channels == 1, count, n, floats, _precision(x)) if fits else None

    def example(
        self, draw: Any, samples: int, x: Tensor, fields: Any, z: Tensor, bias: Tensor, *floats: Any
    ) -> list[Any]:
        count, channels, n = len(z), min(2, z.shape[1]), z.shape[2]
        x = self._parts.point.example(draw, samples, x, *floats, x.dtype)[0].detach()
        x = x[:, :channels].reshape(-1, x.shape[-1]).requires_grad_()
        if fields is not None:
            fields = draw(len(x), channels).argsort(0)[:samples].to(fields.dtype)
        z, bias = draw(count, channels, n), draw(count, channels) / 4
        return [x, fields, z.requires_grad_(), bias.requires_grad_(), *floats]
