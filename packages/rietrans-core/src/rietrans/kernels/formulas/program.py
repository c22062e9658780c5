"""One form of a formula or of its gradient, in the steps that the printers know."""

import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from rietrans.kernels.formulas.elementary import in_basic_steps
from rietrans.kernels.formulas.gradients import gradients
from rietrans.kernels.formulas.graph import Node, ordered, written
from rietrans.kernels.formulas.tracing import Length, Row, Trace


class Port(NamedTuple):
    """A tensor that a kernel reads or writes, [count, groups, length].

    If `shared`, an input lacks the first axis, and an output is summed over it.
    """

    length: Length
    dtype: torch.dtype
    shared: bool


@functools.cache
def _own_sources() -> bytes:
    return b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))


class Program:
    """It computes, for each output, its entries and then its vector, if it has one.

    Its `name` ends in a hash of all that decides its kernels. It computes in `dtype`.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        steps: list[list[Node]],
        dtype: torch.dtype,
    ) -> None:
        self.inputs, self.outputs, self._steps, self.dtype = inputs, outputs, steps, dtype
        keys = b"".join(n.key for output in steps for n in output)
        digest = hashlib.sha256(_own_sources() + keys + repr((inputs, outputs, dtype)).encode())
        self.name = f"{name}_{digest.hexdigest()[:16]}"

    @staticmethod
    def of_value(name: str, trace: Trace, inputs: Sequence[Port], result: Port) -> "Program":
        outputs, steps = [result], [trace.result.steps()]
        if trace.beside is not None:
            outputs.append(Port(trace.beside.length, inputs[0].dtype, False))
            steps.append(trace.beside.steps())
        return Program(name, inputs, outputs, steps, trace.dtype)

    @staticmethod
    def of_gradient(
        name: str, trace: Trace, inputs: Sequence[Port], needs: Sequence[bool]
    ) -> "Program":
        """The last input is the result's gradient."""
        above = Row.given(len(trace.inputs), trace.result.length)
        seeds = zip(trace.result.steps(), above.steps(), strict=True)
        wanted = [k for k in range(len(trace.inputs)) if needs[k]]
        leaves = [trace.inputs[k].steps() for k in wanted]
        try:
            found = iter(gradients([*seeds], [n for row in leaves for n in row]))
        except TypeError as error:
            raise TypeError(f"the formula {name}: {error}") from error
        steps = [[written(next(found)) for _ in row] for row in leaves]
        return Program(f"{name}_gradient", inputs, [inputs[k] for k in wanted], steps, trace.dtype)

    @functools.cached_property
    def results(self) -> list[list[Node]]:
        new = in_basic_steps([n for output in self._steps for n in output], self.dtype)
        return [[new[n] for n in output] for output in self._steps]

    @functools.cached_property
    def names(self) -> dict[Node, str]:
        """Of all steps, in order."""
        steps = ordered(n for output in self.results for n in output)
        return {n: f"{'v' if n.long else 's'}{k}" for k, n in enumerate(steps)}

    def listing(self) -> str:
        """The steps as text."""
        lines = [f"input {k}: {port}" for k, port in enumerate(self.inputs)]
        for n, name in self.names.items():
            given = [self.names[a] for a in n.args] if n.value is None else [n.value]
            lines.append(" ".join(map(str, [name, "=", n.op, *given])))
        for port, output in zip(self.outputs, self.results, strict=True):
            lines.append(f"output {', '.join(self.names[n] for n in output)}: {port}")
        return "\n".join([*lines, ""])
