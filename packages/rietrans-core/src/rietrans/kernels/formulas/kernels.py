"""What a formula's kernels do around a program on either device."""

import abc
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rietrans._torch.transforms import fill_marked
from rietrans.kernels.formulas.program import Port, Program
from rietrans.kernels.formulas.tracing import Length, Trace, trace

_KIND = operator.attrgetter("shape", "dtype", "device")


class Layout(NamedTuple):
    """A batch as `count` × `groups` rows, whose vectors have `n` entries that are all alike."""

    count: int  # type: ignore[assignment]
    groups: int
    n: int
    batch: tuple[int, ...]
    group: tuple[int, ...]  # the end of `batch`

    def shape(self, length: Length, shared: bool) -> tuple[int, ...]:
        return *(self.group if shared else self.batch), length.entries + length.long * self.n


Launcher = Callable[[list[Tensor], Sequence[float]], list[Tensor]]
"""From a program's inputs and floats to its outputs."""

_Plan = tuple[Layout, tuple[Port, ...], list[tuple[int, ...]]]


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
        if isinstance(made, Tensor) or [x.shape for x in drawn] != [
            getattr(x, "shape", 0) for x in made
        ]:
            raise TypeError(
                f"the example of {self.name} must give a list of its tensors, shapes unchanged"
            )
        pairs = zip(made, tensors, strict=True)
        return [*(new.detach().to(x.dtype).requires_grad_() for new, x in pairs), *rest]


class Kernels(abc.ABC):
    """Stands for a kernel module of `Operator`. The last argument is the result's dtype."""

    def __init__(self, definition: Definition) -> None:
        self._definition, self._tensors = definition, len(definition.lengths)
        self._plan = functools.lru_cache(256)(self._plan)  # type: ignore[method-assign]
        self._prepared = functools.lru_cache(256)(self._prepared)  # type: ignore[method-assign]
        self._compiled = functools.cache(self._compiled)  # type: ignore[method-assign]

    @abc.abstractmethod
    def compile(self, program: Program, floats: int) -> Any:
        """The kernel."""

    @abc.abstractmethod
    def launcher(self, kernel: Any, program: Program, layout: Layout) -> Launcher:
        """A shared output of this is in float64, with a first axis that is still to be summed."""

    def forward(self, *args: Any) -> Tensor:
        return self._call(args, None, None)[0]

    def backward(self, needs: Sequence[bool], grad: Tensor, *args: Any) -> list[Tensor | None]:
        needs = tuple(needs[: self._tensors])
        grads = fill_marked(self._call(args, grad, needs), needs)
        pairs = zip(grads, args, strict=False)
        return [g if g is None or g.shape == x.shape else g.sum_to_size(x.shape) for g, x in pairs]

    def _call(self, args: Any, grad: Tensor | None, needs: Any) -> list[Tensor]:
        given = args[: self._tensors]
        launch, shapes, ports = self._prepared(needs, args[-1], *map(_KIND, given))
        inputs = [
            (x if x.shape == shape else x.expand(shape)).resolve_neg().contiguous()
            for x, shape in zip(given if grad is None else (*given, grad.to(args[-1])), shapes)  # noqa: B905
        ]
        outputs = launch(inputs, args[self._tensors : -1])
        for k, port in enumerate(ports):
            if port.shared:
                outputs[k] = outputs[k].sum(0).to(port.dtype)
        return outputs

    def _prepared(self, needs: Any, *kinds: Any) -> Any:
        layout, ports, shapes = self._plan(*kinds)
        kernel, program = self._compiled(ports, needs)
        return self.launcher(kernel, program, layout), shapes, program.outputs

    def plan(self, args: Any) -> _Plan:
        """The layout, and the ports and shapes of the arguments and then of the result."""
        return self._plan(args[-1], *map(_KIND, args[: self._tensors]))

    def _plan(self, dtype: torch.dtype, *given: Any) -> _Plan:
        d, (shapes, dtypes, devices) = self._definition, zip(*given, strict=True)
        if len(set(devices)) > 1 or {dtype, *dtypes} - {torch.float32, torch.float64}:
            got = ", ".join(f"{kind} on {device}" for _, kind, device in given)
            raise TypeError(f"{d.name} needs float32 or float64 on one device, got {got}")
        layout, rows = d.layout(shapes), zip(d.trace.inputs, dtypes, shapes, strict=True)
        ports = [Port(row.length, kind, len(s) <= len(layout.batch)) for row, kind, s in rows]
        ports.append(Port(d.trace.result.length, dtype, d.summed))
        return layout, tuple(ports), [layout.shape(port.length, port.shared) for port in ports]

    def _compiled(self, ports: tuple[Port, ...], needs: Any) -> tuple[Any, Program]:
        d = self._definition
        if needs is None:
            program = Program.of_value(d.name, d.trace, ports[:-1], ports[-1])
        else:
            program = Program.of_gradient(d.name, d.trace, ports, needs)
        return self.compile(program, d.floats), program
