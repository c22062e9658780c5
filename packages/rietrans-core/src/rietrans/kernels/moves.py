"""From a geometry's steps on rows to the formulas of its norms, residual sums and means."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rietrans.kernels._version import version_of
from rietrans.kernels.formulas.definition import Definition
from rietrans.kernels.formulas.formula import Formula, parse_lengths
from rietrans.kernels.formulas.tracing import Two, dot, keep
from rietrans.kernels.newton.search import Search
from rietrans.kernels.numerics import at_least, horner
from rietrans.kernels.vectors import bent, cut, cut_sum

Step = Callable[..., Tensor]

_COT_SERIES = [1 / 3, 1 / 45, 2 / 945, 1 / 4725, 2 / 93555]


def _bending(u: Tensor, positive: bool) -> Tensor:
    """(1 − √u cot √u) / u, which is positive for a u of either sign."""
    size = at_least(u.abs(), 0.01)
    if positive:
        cot = size.sqrt().cos() / at_least(size.sqrt().sin(), 1e-9)
    else:
        cot = 2 / (1 - (-2 * size.sqrt()).exp()) - 1
    return torch.where(u.abs() < 0.01, horner(_COT_SERIES, u), (1 - size.sqrt() * cot).abs() / size)


class Moves:
    """The formulas of a `RowArithmetic`, which it makes from the steps that you give.

    Each step is written as a `formula` is, without the decorator, and takes the same floats last.

    Args:
        name: The formulas' names start with it, as an `Operator`'s does with your plugin's.
        lengths: Those of a held point and of coordinates, as in `n+1, n`.
        shift: As `Arithmetic`'s, and so are `offset` and `embed`. The terms of `offset` must not
            cancel for a short step, or it must `keep` their sum.
        log0: The coordinates of a held point, unless it is held as those.
        fade: The manifold's `fade_step`, if it has one.
        example: For a GPU's trial, takes random rows and the floats, and gives held points. It is
            needed unless unit vectors are valid, or for the length n short ones.

    Examples:
        >>> moves = rietrans.extend.Moves(
        ...     "my_flat", "n, n", shift=lambda p, c: p + c, offset=lambda p, x: x - p, embed=abs
        ... )
        >>> moves.offset(torch.ones(2), torch.zeros(2))
        tensor([-1., -1.])
    """

    def __init__(
        self,
        name: str,
        lengths: str,
        *,
        shift: Step,
        offset: Step,
        embed: Step,
        log0: Step | None = None,
        fade: Step | None = None,
        example: Step | None = None,
    ) -> None:
        if len(parsed := parse_lengths(name, lengths)) != 2:
            raise ValueError(f"{name} needs the lengths of a point and of a step, got {lengths!r}")
        self._name, self._example = name, example
        self._lengths = dict(zip("xc1", [*parsed, *parse_lengths(name, "1")], strict=True))
        self._floats = len(inspect.signature(shift).parameters) - 2
        self._shift, self._offset, self._log0, self.fade = shift, offset, log0, fade
        self.holds_coords = log0 is None
        self._version = version_of(shift, offset, embed, log0, fade)
        self.formulas: list[Formula] = []

        def sum_embedded(x: Tensor, weights: Tensor, *floats: Any) -> Tensor:
            return weights * embed(x, *floats)

        self.shift = self._made("shift", "xc", shift)
        self.offset = self._made("offset", "xx", offset)
        self.sum_embedded = self._made("sum_embedded", "x1", sum_embedded, summed=True)
        self.sum_offsets = self._made("sum_offsets", "x1x", self._sum_offsets, summed=True)
        self.surveys = [
            self._made(f"survey_{kind}", "x1x", functools.partial(self._survey, bool(k)), 1, True)
            for k, kind in enumerate(["open", "closed"])
        ]
        self.search = Search(f"{name}_search", self)
        self.norms, self.sums = {}, {}
        for form in (False, False), (False, True), (True, False), (True, True):
            suffix = "_limited" * form[0] + "_relu" * form[1]
            norm, add = (functools.partial(f, *form) for f in (self._norm, self._sum))
            self.norms[form] = self._made(f"norm{suffix}", "xx11x", norm, 1 + 3 * form[0])
            self.sums[form] = (
                self._made(f"sum{suffix}", "xc", add, form[0]) if suffix else self.shift
            )

    def _made(
        self, name: str, kinds: str, step: Any, own: int = 0, summed: bool = False
    ) -> Formula:
        """The step's `own` floats come before the geometry's."""

        def function(*args: Any) -> Any:
            return step(*args)

        def example(*args: Any) -> list[Tensor]:
            held, floats = self._example or (lambda x, *_: x), args[len(kinds) + own :]
            return [held(t, *floats) if k == "x" else t for k, t in zip(kinds, args, strict=False)]

        function.__module__ = self._shift.__module__  # whose names no other module may take
        lengths, name = [self._lengths[kind] for kind in kinds], f"{self._name}_{name}"
        definition = Definition(name, function, lengths, own + self._floats, summed, example)
        self.formulas.append(made := Formula(definition, two=summed and bool(own)))
        made._version += self._version
        return made

    def coords(self, x: Tensor, floats: Any) -> Tensor:
        return self._log0(x, *floats) if self._log0 else x

    def _sum_offsets(self, x: Tensor, weights: Tensor, p: Tensor, *floats: Any) -> Tensor:
        """The steps' squared lengths, and then themselves."""
        steps = self._offset(p, x, *floats)
        return weights * torch.cat([dot(steps, steps), steps], -1)

    def _survey(self, positive: bool, x: Tensor, weights: Tensor, p: Tensor, *floats: Any) -> Two:
        """At the constant curvature K, half a squared distance has the Hessian β + Kα step stepᵀ.

        It gives Σβ before the sums above, and for each row the step times √α, all weighted.
        """
        steps = self._offset(p, x, *floats[1:])
        square = dot(steps, steps)
        alpha = _bending(floats[0] * square, positive)
        sums = weights * torch.cat([1 - floats[0] * square * alpha, square, steps], -1)
        return Two(sums, steps * (weights * alpha).sqrt())

    def _end(self, relu: bool, p: Tensor, step: Tensor, limit: Any, floats: Any) -> Tensor:
        if limit is not None:
            step = keep(cut_sum.function(step, self.coords(p, floats), limit))
        end = self._shift(p, step, *floats)
        return self.coords(end, floats).relu() if relu else end

    def _norm(self, limited: bool, relu: bool, *args: Any) -> Tensor:
        """Its floats are eps, and if `limited` 1 to fade, and the limits of a step and the sum."""
        (x, p, variance, weight, q, eps), floats = args[:6], args[6 + 3 * limited :]
        steps, scale = self._offset(p, x, *floats), weight * (variance + eps).rsqrt()
        if not limited:
            return self._end(relu, q, scale * steps, None, floats)
        fade, longest, total = args[6:9]
        if self.fade:
            steps = fade * self.fade(steps, *floats) + (1 - fade) * steps
        return self._end(relu, q, bent(scale * steps, longest), total, floats)

    def _sum(self, limited: bool, relu: bool, p: Tensor, c: Tensor, *floats: Any) -> Tensor:
        if not limited:
            return self._end(relu, p, c, None, floats)
        return self._end(relu, p, cut.function(c, floats[0] / 5), floats[0], floats[1:])
