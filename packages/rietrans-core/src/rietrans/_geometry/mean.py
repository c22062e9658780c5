"""The Fréchet mean of any manifold: a search forward, and implicit differentiation back.

The search gives a constant anchor. The mean is the anchor shifted by δ, which is zero in value, and
whose derivatives follow from the points' pull on the mean staying zero.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from rietrans._geometry.average import Average
from rietrans._geometry.identity import find, state_of, with_state
from rietrans._geometry.solvers import conjugate_gradients, descend, local_pull
from rietrans._torch.internals import recording, traced, vectorised
from rietrans._torch.transforms import (
    batch_first,
    batched_first,
    differentiated_again,
    fill_marked,
    pull_back,
)
from rietrans.kernels.operator import Operator, last_derivative
from rietrans.kernels.processes import sum_over_processes

_PROBLEM = (
    "Tensor x, Tensor weights, Tensor? state, Tensor? segments, SymInt groups, str? processes, "
    "ScalarType dtype, str manifold"
)


class _Problem(NamedTuple):
    """The arguments of `_PROBLEM`, which torch passes one by one. Three have gradients."""

    x: Tensor
    weights: Tensor
    state: Tensor | None  # the manifold's parameters
    segments: Tensor | None
    groups: int
    processes: str | None
    dtype: torch.dtype
    manifold: Any  # itself, or its handle in a recorded graph

    def arithmetic(self) -> Any:
        m = with_state(find(self.manifold), self.state)
        return m.arithmetic(m, self.dtype)

    def average(self) -> Average:
        return Average(self.weights, self.segments, self.groups, processes=self.processes)


def frechet_mean(a: Any, x: Tensor, average: Average) -> Tensor:
    """The points m, held by the `Arithmetic` a, at which offset(m, x) averages to zero."""
    groups = average._segments, average._count, average._processes
    weights, m = average._weights.to(x.dtype), a.manifold
    shift, anchor = _ROOT(x.contiguous(), weights, state_of(m), *groups, a.dtype, m)
    return cast(Tensor, a.shift(anchor, shift))


class _OnProblem(Operator[Any]):
    """An operator whose last arguments are a `_Problem`."""

    def __init__(
        self, name: str, schema: str, reference: Callable[..., Any], **options: Any
    ) -> None:
        self._schema = schema
        super().__init__(name, reference, **options)

    def _dispatch(self, *args: Any) -> Any:
        # The iterations look at values. torch maps a recorded operator over a batch by a loop.
        blind = not traced() and (args[0].is_meta or vectorised(args[0]))
        return self._record(*args) if blind else super()._dispatch(*args)

    def _record(self, *args: Any) -> Any:
        return super()._record(*args[:-1], find(args[-1])._handle)

    def _vmap(self, info: Any, axes: Sequence[int | None], *args: Any) -> Any:
        """A mapped axis is a batch axis, unless the manifold varies or there are segments."""
        first = len(args) - len(_Problem._fields)
        problem = _Problem(*args[first:])
        if _Problem(*cast(Any, axes[first:])).state is None and problem.segments is None:
            moved = batch_first(args[: first + 2], axes[: first + 2], info.batch_size)
            x, weights = (t.transpose(0, 1) for t in moved[first:])  # the averaged axis stays first
            return batched_first(self(*moved[:first], *problem._replace(x=x, weights=weights)))
        pairs = list(zip(args, axes, strict=True))
        parts = [
            self(*(x.select(axis, i) if isinstance(axis, int) else x for x, axis in pairs))
            for i in range(info.batch_size)
        ]
        if isinstance(parts[0], Tensor):
            return torch.stack(parts), 0
        return batched_first(tuple(map(torch.stack, zip(*parts, strict=True))))


def _pull(shift: Tensor, anchor: Tensor, *args: Any) -> Tensor:
    """This process's part of the pull. Its derivative in `shift` is minus the cost's Hessian."""
    problem = _Problem(*args)
    a, average = problem.arithmetic(), problem.average()
    pull = local_pull(a, a.shift(anchor, shift), problem.x, average)[0]
    if problem.segments is None:
        return pull
    empty = average._local(torch.ones_like(average.spread(shift))) == 0
    return pull - empty * shift  # which ties such a mean to the origin


def _solve(target: Tensor, needs: Sequence[bool], anchor: Tensor, *args: Any) -> list[Tensor]:
    """Hessian⁻¹ · target, and then the gradients through it of the problem's marked tensors."""
    problem = _Problem(*args)
    with recording():
        shift = torch.zeros_like(target, requires_grad=True)
        inputs: list[Any] = [t if t is None else t.detach() for t in args[:3]]
        varied = [t.requires_grad_() for t in compress(inputs, needs)]
        pull = _pull(shift, anchor.detach(), *inputs, *args[3:])

        def summed(x: Tensor) -> Tensor:
            return sum_over_processes(x, problem.processes)

        def hessian(c: Tensor) -> Tensor:
            return -summed(torch.autograd.grad(pull, shift, c, retain_graph=True)[0])

        with torch.no_grad():
            solution = conjugate_gradients(
                hessian, summed(target), problem.dtype, problem.processes
            )
        if not varied:
            return [solution]
        return [solution, *torch.autograd.grad(pull, varied, solution, materialize_grads=True)]


def _fake_solve(target: Tensor, needs: Sequence[bool], anchor: Tensor, *args: Any) -> list[Tensor]:
    return [t.new_empty(t.shape) for t in (target, *compress(args, needs))]


def _root(*args: Any) -> tuple[Tensor, Tensor]:
    problem = _Problem(*args)
    shift, like = _fake_root(*args)
    return shift.zero_(), descend(problem.arithmetic(), problem.x, problem.average()).to(like.dtype)


def _fake_root(*args: Any) -> tuple[Tensor, Tensor]:
    x, weights, _, segments, groups, *_ = args
    front = () if segments is None else (groups,)
    anchor = x.new_empty((*front, *x.shape[1:]))
    if (a := _Problem(*args).arithmetic())._renormalises:  # which may widen
        anchor = a.renormalise(anchor)
    return anchor.new_empty(*front, *x.shape[1 : weights.ndim], a.manifold.dim), anchor


def _root_gradient(needs: Sequence[bool], grad: Tensor, *kept: Any) -> list[Tensor | None]:
    *args, shift, anchor = kept
    if differentiated_again(grad) and _Problem(*args).processes is None:
        solution = _INVERSE(grad, True, shift, anchor, *args)
        marks = [False, False, *needs]
        return fill_marked(pull_back(_pull, [shift, anchor, *args], marks, solution), needs)
    what = "second derivatives of a mean across processes"
    grads = _SOLVE(grad.detach(), list(needs[:3]), anchor, *args)[1:]
    return fill_marked([last_derivative(t, what, shift, grad) for t in grads], needs)


def _inverse(target: Tensor, transposed: bool, shift: Tensor, *rest: Any) -> Tensor:
    """Solves −J y = target, or with `transposed` −Jᵀ y = target, for the pull's Jacobian J.

    J is symmetric in value, but its derivatives are not.
    """
    return _solve(target, [], *rest)[0]


def _inverse_gradient(needs: Sequence[bool], grad: Tensor, *kept: Any) -> list[Tensor | None]:
    _, transposed, *inputs, solution = kept
    back = _INVERSE(grad, not transposed, *inputs)
    if not any(marks := needs[2:]):
        return [back]
    left, right = (solution, back) if transposed else (back, solution)

    def along(shift: Tensor, *rest: Any) -> Tensor:
        return pull_back(lambda shift: _pull(shift, *rest), [shift], [True], left)[0]

    return [back, None, *fill_marked(pull_back(along, inputs, marks, right), marks)]


_ROOT = _OnProblem(
    "mean",
    f"({_PROBLEM}) -> (Tensor, Tensor)",
    _root,
    fake=_fake_root,
    gradient=_root_gradient,
    differentiable=1,
    saves_results=True,
)
_SOLVE = _OnProblem(
    "mean_backward",
    f"(Tensor target, bool[] needs, Tensor anchor, {_PROBLEM}) -> Tensor[]",
    _solve,
    fake=_fake_solve,
    differentiable=0,
)
_INVERSE = _OnProblem(
    "mean_inverse_hessian",
    f"(Tensor target, bool transposed, Tensor shift, Tensor anchor, {_PROBLEM}) -> Tensor",
    _inverse,
    fake=lambda target, *_: target.new_empty(target.shape),
    gradient=_inverse_gradient,
    saves_results=True,
)
