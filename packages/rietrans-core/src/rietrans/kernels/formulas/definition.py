"""What a formula takes and gives, and how a call's tensors become rows."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rietrans.kernels.formulas.tracing import Length, Trace, trace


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
        summed: bool,
        example: Callable[..., Sequence[Tensor]] | None,
    ) -> None:
        self.name, self.function, self.lengths, self.floats = name, function, lengths, floats
        self.summed, self._example = summed, example

    @functools.cached_property
    def trace(self) -> Trace:
        try:
            return trace(self.function, self.lengths, self.floats)
        except (TypeError, AttributeError) as error:
            raise TypeError(f"the formula {self.name}: {error}") from error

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
