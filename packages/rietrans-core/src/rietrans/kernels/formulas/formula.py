"""The decorator that turns a function on rows into an `Operator` with all its kernels."""

import functools
import importlib
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rietrans.kernels.formulas.definition import Definition
from rietrans.kernels.formulas.tracing import Length, Row
from rietrans.kernels.numerics import widest_dtype
from rietrans.kernels.operator import Operator


def formula(
    name: str,
    lengths: str,
    *,
    summed: bool = False,
    example: Callable[..., Sequence[Tensor]] | None = None,
    gradient: Callable[..., Sequence[Tensor | None]] | None = None,
) -> Callable[[Callable[..., Tensor]], "Formula"]:
    """Gives a function on the last axis its kernels, for the CPU and the GPU, with their gradients.

    The function is plain PyTorch, and runs in float64. It takes tensors, whose other axes
    broadcast, and then any floats, which reach it as tensors too. The manual lists what it
    may use. The result has the first tensor's dtype, or the call's `dtype=`.

    Args:
        name: As for `Operator`.
        lengths: That of each tensor's last axis: a number, `n`, or n and a number, as in `n+1`.
        summed: Whether to sum the result over the first axis. Its dtype is then float64.
        example: Takes the formula's arguments, with random tensors, and gives a list of valid
            tensors in their place, on which a GPU kernel is tried before it is used. The random
            ones are about ⅓ long for the length n, near 1 for the length 1, and else unit vectors.
        gradient: As for `Operator`, in the place of the generated one.

    Examples:
        >>> from rietrans.extend import dot, formula
        >>> @formula("my_reflection", "n, n")
        ... def reflect(x, normal):
        ...     return x - 2 * dot(x, normal) / dot(normal, normal) * normal
        >>> reflect(torch.tensor([[1.0, 2], [3, 4]]), torch.tensor([1.0, 1]))
        tensor([[-2., -1.],
                [-4., -3.]])
    """
    parsed = parse_lengths(name, lengths)

    def decorate(function: Callable[..., Tensor]) -> Formula:
        floats = len(inspect.signature(function).parameters) - len(parsed)
        if floats < 0:
            raise ValueError(f"the formula {name} has fewer arguments than lengths, {lengths!r}")
        return Formula(Definition(name, function, parsed, floats, summed, example), gradient)

    return decorate


def parse_lengths(name: str, lengths: str) -> list[Length]:
    parts = [re.fullmatch(r"n|(n\+)?([1-9]\d*)", p) for p in lengths.replace(" ", "").split(",")]
    if not all(parts):
        raise ValueError(f"the formula {name} needs lengths such as 'n+1, n, 1', got {lengths!r}")
    return [Length(int(part[2] or 0), part[0][0] == "n") for part in parts if part]


class Formula(Operator[Tensor]):
    """Its last argument, which its call adds, is the result's dtype."""

    def __init__(
        self, definition: Definition, gradient: Callable[..., Any] | None = None, two: bool = False
    ) -> None:
        self.definition, self.function = definition, definition.function
        self._tensors = tensors = len(definition.lengths)
        kinds = ["Tensor"] * tensors + ["float"] * definition.floats + ["ScalarType"]
        self._schema = f"({', '.join(f'{kind} a{k}' for k, kind in enumerate(kinds))}) -> "
        self._schema += "(Tensor, Tensor)" if two else "Tensor"
        self._load = functools.cache(lambda name: importlib.import_module(name).Kernels(definition))
        self.__doc__ = self.function.__doc__

        @functools.wraps(self.function)
        def reference(*args: Any) -> Any:
            return definition.evaluate(*args)

        def fake(*args: Any) -> Any:
            layout = definition.layout([x.shape for x in args[:tensors]], torch.broadcast_shapes)
            shape = layout.shape(definition.trace.result.length, definition.summed)
            return args[0].new_empty(shape, dtype=args[-1])

        super().__init__(
            definition.name,
            reference,
            cpu="rietrans.kernels.formulas.for_cpu",
            gpu="rietrans.kernels.formulas.for_gpu",
            gradient=gradient and (lambda needs, grad, *args: gradient(needs, grad, *args[:-1])),
            differentiable=0 if two else 1,
            fake=None if two else fake,
            waits=False,
        )

    def __call__(self, *args: Any, dtype: torch.dtype | None = None) -> Tensor:
        summed, count = self.definition.summed, self._tensors + self.definition.floats
        if len(args) != count:
            raise TypeError(f"the formula {self.name} takes {count} arguments, got {len(args)}")
        if isinstance(args[0], Row):
            if summed or self._gradient:
                raise TypeError(f"{self.name} has a sum or a gradient, so it can't be a part")
            return self.function(*args)
        if summed and all(x.ndim < 2 for x in args[: self._tensors]):
            raise ValueError(f"{self.name} sums over the first axis, so it needs a batch of rows")
        dtype = dtype or (widest_dtype(args[0]) if summed else args[0].dtype)
        # On tensors, a formula within another may be given that one's floats.
        plain = any(isinstance(number, Tensor) for number in args[self._tensors :])
        result: Tensor = (self._run_reference if plain else self._dispatch)(*args, dtype)
        return result
