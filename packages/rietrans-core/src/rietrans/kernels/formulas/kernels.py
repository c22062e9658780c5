"""What a formula's kernels do around a program on either device."""

import abc
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rietrans._torch.transforms import fill_marked
from rietrans.kernels.formulas.definition import Definition, Layout
from rietrans.kernels.formulas.program import Port, Program

_KIND = operator.attrgetter("shape", "dtype", "device")


Launcher = Callable[[list[Tensor], Sequence[float]], list[Tensor]]
"""From a program's inputs and floats to its outputs."""

_Plan = tuple[Layout, tuple[Port, ...], list[tuple[int, ...]]]


def _in_shapes(given: Sequence[Tensor], shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
    pairs = zip(given, shapes, strict=False)
    return [(x if x.shape == s else x.expand(s)).resolve_neg().contiguous() for x, s in pairs]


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

    def forward(self, *args: Any) -> Any:
        outputs = self._call(args, None, None)
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def backward(self, needs: Sequence[bool], grad: Tensor, *args: Any) -> list[Tensor | None]:
        needs = tuple(needs[: self._tensors])
        grads = fill_marked(self._call(args, grad, needs), needs)
        pairs = zip(grads, args, strict=False)
        return [g if g is None or g.shape == x.shape else g.sum_to_size(x.shape) for g, x in pairs]

    def launcher_for(self, needs: Any, dtype: torch.dtype, *kinds: Any) -> Any:
        """For tensors of these shapes, dtypes and devices. With `needs`, that of the gradient."""
        return self._prepared(needs, dtype, *kinds)[0]

    def bound(self, *args: Any) -> tuple[Launcher, list[Tensor]]:
        """For many calls on tensors like these, then the dtype: the launcher, and its inputs."""
        launch, shapes, _ = self._prepared(None, args[-1], *map(_KIND, args[:-1]))
        return launch, _in_shapes(args[:-1], shapes)

    def _call(self, args: Any, grad: Tensor | None, needs: Any) -> list[Tensor]:
        given = args[: self._tensors]
        launch, shapes, ports = self._prepared(needs, args[-1], *map(_KIND, given))
        if grad is not None:
            given = *given, grad.to(args[-1])
        outputs: list[Tensor] = launch(_in_shapes(given, shapes), args[self._tensors : -1])
        for k, port in enumerate(ports):
            if port.shared:
                parts = outputs[k]
                outputs[k] = (parts[0] if len(parts) == 1 else parts.sum(0)).to(port.dtype)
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
