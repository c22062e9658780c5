"""What a formula takes and gives, and how a call's tensors become rows."""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rietrans._torch.internals import exporting_onnx, traced
from rietrans.kernels.formulas.tracing import Length, Trace, Two, trace
from rietrans.kernels.numerics import to_widest


class Layout(NamedTuple):
    """A batch as `count` × `groups` rows, whose vectors have `n` entries that are all alike."""

    count: int  # type: ignore[assignment]
    groups: int
    n: int
    batch: tuple[int, ...]
    group: tuple[int, ...]  # the end of `batch`

    def shape(self, length: Length, shared: bool) -> tuple[int, ...]:
        return *(self.group if shared else self.batch), length.entries + length.long * self.n


class Definition:
    """A formula, which takes tensors of these `lengths`, and then so many `floats`."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Tensor],
        lengths: Sequence[Length],
        floats: int,
        summed: bool = False,
        example: Callable[..., Sequence[Tensor]] | None = None,
        dtype: torch.dtype = torch.float64,
    ) -> None:
        self.name, self.function, self.lengths, self.floats = name, function, lengths, floats
        self.summed, self._example, self._dtype = summed, example, dtype

    @functools.cached_property
    def trace(self) -> Trace:
        try:
            return trace(self.function, self.lengths, self.floats, self._dtype)
        except (TypeError, AttributeError) as error:
            raise TypeError(f"the formula {self.name}: {error}") from error

    def evaluate(self, *args: Any) -> Any:
        """In plain PyTorch. The last argument is the result's dtype."""
        tensors, numbers = args[: len(self.lengths)], args[len(self.lengths) : -1]
        batch = torch.broadcast_shapes(*(x.shape[:-1] for x in tensors))
        rows = [to_widest(x).expand(*batch, -1) for x in tensors]
        out = on_tensors(self.function, rows, numbers)
        if isinstance(out, Two):
            return out.summed.sum(0).to(args[-1]), out.rows.to(args[0].dtype)
        return (out.sum(0) if self.summed else out).to(args[-1])

    def layout(self, shapes: Sequence[torch.Size], broadcast: Any = np.broadcast_shapes) -> Layout:
        """A tensor with fewer axes than the others is shared along the first ones.

        torch's `broadcast` takes symbolic sizes too, but half a second to import.
        """
        pairs = [(s[-1] if s else 0, k) for s, k in zip(shapes, self.lengths, strict=True)]
        n = next((size - length.entries for size, length in pairs if length.long), 16)
        if n < max(1, self.trace.apart) or any(size != k.entries + k.long * n for size, k in pairs):
            raise ValueError(
                f"{self.name} takes last axes of the lengths {', '.join(map(str, self.lengths))}, "
                f"but got the shapes {', '.join(str(list(shape)) for shape in shapes)}"
            )
        batch = tuple(broadcast(*(shape[:-1] for shape in shapes)))
        shorter = [len(shape) - 1 for shape in shapes if len(shape) <= len(batch)]
        first = 1 if self.summed else len(batch) - max(shorter, default=0)
        sizes = math.prod(batch[:first]), math.prod(batch[first:]), n - self.trace.apart
        return Layout(*sizes, batch, batch[first:])

    def example(self, draw: Callable[..., Tensor], samples: int, *args: Any) -> list[Any]:
        """Harmless arguments for the same kernels as these."""
        tensors, rest = args[: len(self.lengths)], args[len(self.lengths) :]
        most, drawn = max(x.ndim for x in tensors), []
        for x, length in zip(tensors, self.lengths, strict=True):
            shape = (samples, 2, x.shape[-1]) if x.ndim == most else (2, x.shape[-1])
            if length.entries + length.long == 1:
                drawn.append(draw(*shape).tanh() / (2 * math.sqrt(shape[-1])) + (not length.long))
            else:
                drawn.append(torch.nn.functional.normalize(draw(*shape), dim=-1))
        made = self._example(*drawn, *rest[:-1]) if self._example else drawn
        shapes = [getattr(x, "shape", None) for x in made]
        if shapes != [x.shape for x in drawn]:
            raise TypeError(f"the example of {self.name} must list its tensors, in their shapes")
        pairs = zip(made, tensors, strict=True)
        return [*(new.detach().to(x.dtype).requires_grad_() for new, x in pairs), *rest]


def on_tensors(function: Callable[..., Tensor], rows: Sequence[Tensor], floats: Any) -> Tensor:
    numbers = [f if isinstance(f, Tensor) else rows[0].new_full((), f) for f in floats]
    with _AnglesInFloat32() if traced() and exporting_onnx() else nullcontext():
        return function(*rows, *numbers)


class _AnglesInFloat32(torch.overrides.TorchFunctionMode):
    """ONNX Runtime has no `atan2` in float64."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.atan2, Tensor.atan2):
            return func(*(x.float() for x in args)).to(args[0].dtype)
        return func(*args, **kwargs or {})
