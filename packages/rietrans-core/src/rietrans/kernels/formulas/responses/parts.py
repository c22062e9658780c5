"""A response's three functions, as the kernels of both devices take them."""

import functools
import inspect
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rietrans.kernels.formulas.definition import Definition
from rietrans.kernels.formulas.program import Port, Program
from rietrans.kernels.formulas.tracing import Length

_ONE = Length(1, False)


def _with_vector(d: Definition, lead: int) -> Definition:
    """Its gradient adds what came through the vector's products to what came through scalars."""

    def both(x: Tensor, *rest: Tensor) -> Tensor:
        return torch.cat([d.function(x, *rest), x[..., lead:]], -1)

    return Definition(d.name, both, d.lengths, d.floats)


class Parts:
    """A point has `lead` entries, and then the n that multiply a weight."""

    def __init__(
        self,
        name: str,
        lead: int,
        point: Callable[..., Tensor],
        weight: Callable[..., Tensor],
        pair: Callable[..., Tensor],
        example: Callable[..., Sequence[Tensor]] | None,
    ) -> None:
        takes = [len(inspect.signature(f).parameters) for f in (point, weight, pair)]
        self.name, self.lead, self.pair, self.floats = name, lead, pair, takes[0] - 1
        if takes != [self.floats + tensors for tensors in (1, 2, 3)]:
            raise ValueError(
                f"the response {name} needs point(x), weight(z, gamma) and a function of (product, "
                "point, weight), all three followed by the same floats"
            )
        self.point = Definition(
            f"{name}_point", point, [Length(lead, True)], self.floats, example=example
        )
        self.weight = Definition(f"{name}_weight", weight, [Length(0, True), _ONE], self.floats)
        backward = _with_vector(self.point, lead), _with_vector(self.weight, 0)
        self.definitions = self.point, self.weight, *backward
        self.program = functools.cache(self.program)  # type: ignore[method-assign]

    @functools.cached_property
    def scalars(self) -> tuple[int, int]:
        """How many a point has, and a weight."""
        traces = self.point.trace, self.weight.trace
        if any(t.result.length.long or t.apart for t in traces):
            raise TypeError(
                f"the response {self.name}: point and weight must give scalars, and can't split "
                "entries off the n that are multiplied"
            )
        return traces[0].result.length.entries, traces[1].result.length.entries

    def program(self, dtype: torch.dtype, gradient: bool) -> Program:
        """The pair's."""
        lengths = [_ONE, *(Length(count, False) for count in self.scalars)]
        trace = Definition(self.name, self.pair, lengths, self.floats, dtype=dtype).trace
        if trace.result.length != _ONE:
            raise TypeError(f"the response {self.name} must give one number for a pair")
        ports = [Port(length, dtype, False) for length in (*lengths, _ONE)]
        if gradient:
            return Program.of_gradient(self.name, trace, ports, [True] * 3)
        return Program.of_value(self.name, trace, ports[:-1], ports[-1])
