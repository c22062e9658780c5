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
from rietrans.kernels.newton.solving import SOLVE
from rietrans.kernels.operator import Operator, last_derivative
from rietrans.kernels.processes import sum_over_processes

_PROBLEM = (
    "Tensor x, Tensor weights, Tensor? state, Tensor? segments, SymInt groups, str? processes, "
    "bool positive, Tensor? near, bool keeps, ScalarType dtype, str manifold"
)


class _Problem(NamedTuple):
    """The arguments of `_PROBLEM`, which torch passes one by one. Three have gradients."""

    x: Tensor
    weights: Tensor
    state: Tensor | None  # the manifold's parameters
    segments: Tensor | None
    groups: int
    processes: str | None
    positive: bool
    near: Tensor | None  # held points from which a search may start
    keeps: bool  # whether the search gives its Hessian
    dtype: torch.dtype
    manifold: Any  # itself, or its handle in a recorded graph

    def arithmetic(self) -> Any:
        m = with_state(find(self.manifold), self.state)
        return m.arithmetic(m, self.dtype)

    def average(self) -> Average:
        given = self.weights, self.segments, self.groups
        return Average(*given, processes=self.processes, positive=self.positive)


def frechet_mean(
    a: Any, x: Tensor, average: Average, near: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The points m, held by the `Arithmetic` a, at which offset(m, x) averages to zero.

    And the average squared distances from them.
    """
    groups = average._segments, average._count, average._processes, average._positive
    weights, m = average._weights.to(x.dtype), a.manifold
    # A graph's sizes may vary. Near a cut locus, even the last step may turn the Hessian's basis.
    keeps = not traced() and a._has_hessian(len(x), average) and a.curvature < 0
    given = x.contiguous(), weights, state_of(m), *groups, near, keeps, a.dtype, m
    shift, cost, anchor, _ = _ROOT(*given)
    return a.shift(anchor, shift), cost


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
            return batched_first(
                self(*moved[:first], *problem._replace(x=x, weights=weights, near=None))
            )
        pairs = list(zip(args, axes, strict=True))
        parts = [
            self(*(x.select(axis, i) if isinstance(axis, int) else x for x, axis in pairs))
            for i in range(info.batch_size)
        ]
        if isinstance(parts[0], Tensor):
            return torch.stack(parts), 0
        return batched_first(tuple(map(torch.stack, zip(*parts, strict=True))))


def _sums(shift: Tensor | None, anchor: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
    """This process's parts of the pull and the cost."""
    problem = _Problem(*args)
    a, average = problem.arithmetic(), problem.average()
    pull, cost = local_pull(
        a, anchor if shift is None else a.shift(anchor, shift), problem.x, average
    )
    if problem.segments is None or shift is None:
        return pull, cost
    empty = average._local(torch.ones_like(average.spread(shift))) == 0
    return pull - empty * shift, cost  # which ties such a mean to the origin


def _pull(*args: Any) -> Tensor:
    """Its derivative in the shift is minus the Hessian of half the cost."""
    return _sums(*args)[0]


def _both(*args: Any) -> Tensor:
    pull, cost = _sums(*args)
    return torch.cat([pull, cost.unsqueeze(-1)], -1)


def _solve(
    target: Tensor,
    d_cost: Tensor,
    hessian: Tensor,
    needs: Sequence[bool],
    anchor: Tensor,
    *args: Any,
) -> list[Tensor]:
    """Hessian⁻¹ · target, and then the gradients of the problem's marked tensors.

    The cost is least at the mean, so no part of its gradient goes through that.
    """
    problem = _Problem(*args)
    a, average, x = problem.arithmetic(), problem.average(), problem.x.detach()
    with torch.no_grad():
        target, d_cost = (sum_over_processes(t, problem.processes) for t in (target, d_cost))
        if explicit := a._has_hessian(len(x), average):
            hessian = hessian if hessian.shape[-1] else a._hessian(anchor, x, average)
            solution = SOLVE(hessian, target)
            if not any(needs):
                return [solution]
            if grads := a._sums_gradient(anchor, x, problem.weights, needs, solution, d_cost):
                return [solution, *grads]
    with recording():
        inputs: list[Any] = [t if t is None else t.detach() for t in args[:3]]
        varied, given = [t.requires_grad_() for t in compress(inputs, needs)], (*inputs, *args[3:])
        if explicit:
            sums = _sums(None, anchor.detach(), *given)
        else:
            sums, times = _with_hessian(target, anchor.detach(), _Problem(*given))
            with torch.no_grad():
                tolerance = 32 * torch.finfo(problem.dtype).eps
                solution = conjugate_gradients(times, target, tolerance, problem.processes)
        if not varied:
            return [solution]
        above = solution, d_cost
        return [solution, *torch.autograd.grad(sums, varied, above, materialize_grads=True)]


def _with_hessian(like: Tensor, anchor: Tensor, problem: _Problem) -> tuple[Any, Any]:
    """`_sums` at the anchor, and the product with the Hessian: the arithmetic's, or autograd's."""
    a, average = problem.arithmetic(), problem.average()
    if a._bends:
        steps = a.offset(average.spread(anchor), problem.x)
        with torch.no_grad():
            own = a.hessian(anchor, problem.x.detach(), steps.detach(), average)
            empty = average.of(torch.ones_like(steps[..., :1])) == 0  # as in `_sums`
        if own is not None:
            sums = average._local(steps), average._local((steps * steps).sum(-1))
            return sums, lambda c: own(c) + empty * c
    shift = torch.zeros_like(like, requires_grad=True)
    sums = _sums(shift, anchor, *problem)

    def times(c: Tensor) -> Tensor:
        (own,) = torch.autograd.grad(sums[0], shift, c, retain_graph=True)
        return -sum_over_processes(own, problem.processes)

    return sums, times


def _fake_solve(target: Tensor, *given: Any) -> list[Tensor]:
    needs, args = given[2], given[4:]
    return [t.new_empty(t.shape) for t in (target, *compress(args, needs))]


def _root(*args: Any) -> tuple[Tensor, ...]:
    problem = _Problem(*args)
    a, average = problem.arithmetic(), problem.average()
    shift, like, _, hessian = _fake_root(*args)
    if a._has_hessian(len(problem.x), average):
        anchor, cost, found = a._search(problem.x, average, problem.near)
        hessian = found if problem.keeps else hessian
    else:
        anchor, cost = descend(a, problem.x, average)
    return shift.zero_(), cost.to(like.dtype), anchor.to(like.dtype), hessian


def _fake_root(*args: Any) -> tuple[Tensor, ...]:
    x, weights, _, segments, groups, *_ = problem = _Problem(*args)
    front = () if segments is None else (groups,)
    anchor = x.new_empty((*front, *x.shape[1:]))
    if (a := problem.arithmetic())._renormalises:  # which may widen
        anchor = a.renormalise(anchor)
    batch, dim = (*front, *x.shape[1 : weights.ndim]), a.manifold.dim
    hessian = x.new_empty(*batch, dim, dim * problem.keeps, dtype=problem.dtype)
    return anchor.new_empty(*batch, dim), anchor.new_empty(batch), anchor, hessian


def _root_gradient(
    needs: Sequence[bool], grad: Tensor, d_cost: Tensor, *kept: Any
) -> list[Tensor | None]:
    *args, shift, _, anchor, hessian = kept
    again = differentiated_again(grad) or differentiated_again(d_cost)
    if again and _Problem(*args).processes is None:
        above = torch.cat([_INVERSE(grad, True, shift, anchor, *args), d_cost.unsqueeze(-1)], -1)
        marks = [False, False, *needs]
        return fill_marked(pull_back(_both, [shift, anchor, *args], marks, above), needs)
    what = "second derivatives of a mean across processes"
    grads = _BACKWARD(grad.detach(), d_cost.detach(), hessian, list(needs[:3]), anchor, *args)[1:]
    return fill_marked([last_derivative(t, what, shift, grad, d_cost) for t in grads], needs)


def _inverse(target: Tensor, transposed: bool, shift: Tensor, *rest: Any) -> Tensor:
    """Solves −J y = target, or with `transposed` −Jᵀ y = target, for the pull's Jacobian J.

    J is symmetric in value, but its derivatives are not.
    """
    return _solve(target, target[..., 0], target[..., :0], [], *rest)[0]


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
    f"({_PROBLEM}) -> (Tensor, Tensor, Tensor, Tensor)",
    _root,
    fake=_fake_root,
    gradient=_root_gradient,
    differentiable=2,
    saves_results=True,
)
_BACKWARD = _OnProblem(
    "mean_backward",
    f"(Tensor target, Tensor d_cost, Tensor hessian, bool[] needs, Tensor anchor, {_PROBLEM}) "
    "-> Tensor[]",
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
