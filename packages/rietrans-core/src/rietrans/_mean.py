"""The Fréchet mean of any manifold: a search forward, and implicit differentiation back.

The search gives a constant anchor. The mean is the anchor shifted by δ, which is zero in value, and
whose derivatives follow from the points' pull on the mean staying zero.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from rietrans._identity import find, state_of, with_state
from rietrans._primitive import (
    Primitive,
    batch_first,
    batched_first,
    define,
    final,
    pull_back,
    spread,
)
from rietrans._processes import total
from rietrans._solvers import conjugate_gradients, descend
from rietrans._transforms import differentiated_again, recording, traced, transformed, vectorised

if TYPE_CHECKING:
    from rietrans._arithmetic import Arithmetic
    from rietrans._manifold import Manifold

_PROBLEM = "Tensor x, Tensor weights, Tensor? state, str manifold, ScalarType dtype, str? group"


class _Problem(NamedTuple):
    """The arguments of `_PROBLEM`, which torch passes one by one. The tensors have gradients."""

    x: Tensor
    weights: Tensor
    state: Tensor | None  # the manifold's parameters
    manifold: Any  # itself, or its handle in a recorded graph
    dtype: torch.dtype
    group: str | None

    def arithmetic(self) -> "Arithmetic":
        return with_state(find(self.manifold), self.state)._arithmetic(self.dtype)

    def by_handle(self) -> "_Problem":
        return self._replace(manifold=find(self.manifold)._handle)


def normalised_weights(
    manifold: "Manifold", x: Tensor, dim: int, weights: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The points and weights that sum to one, both with the averaged axis first."""
    batch = x.shape[: x.ndim - len(manifold.point_shape)]
    if not -len(batch) <= dim < len(batch):
        raise ValueError(f"{manifold}: dim={dim} is not a batch axis of shape {list(x.shape)}")
    dim %= len(batch)
    if batch[dim] == 0:
        raise ValueError(f"{manifold}: the mean of no points is undefined")
    if weights is None:
        weights = x.new_ones(batch[dim])
    weights = torch.as_tensor(weights, dtype=x.dtype, device=x.device)
    if weights.shape == batch:
        weights = weights.movedim(dim, 0)
    elif weights.shape == (batch[dim],):
        weights = weights.reshape(-1, *[1] * (len(batch) - 1))
    else:
        raise ValueError(
            f"{manifold}: weights must have shape [{batch[dim]}] or {list(batch)}, "
            f"got {list(weights.shape)}"
        )
    mass = weights.sum(0)
    return x.movedim(dim, 0), weights / torch.where(mass > 0, mass, torch.nan)


def frechet_mean(a: "Arithmetic", x: Tensor, weights: Tensor, group: str | None) -> Tensor:
    """The held point m with Σ wᵢ offset(m, xᵢ) = 0, over the first axis."""
    manifold = a.manifold._handle if traced() and not transformed() else a.manifold
    shift, anchor = _ROOT(x, weights.to(x.dtype), state_of(a.manifold), manifold, a.dtype, group)
    return a.shift(anchor, shift)


def _pull(shift: Tensor, anchor: Tensor, *args: Any) -> Tensor:
    """This process's part of the pull. Its derivative in `shift` is minus the cost's Hessian."""
    problem = _Problem(*args)
    a = problem.arithmetic()
    return (problem.weights.unsqueeze(-1) * a.offset(a.shift(anchor, shift), problem.x)).sum(0)


def _solve(target: Tensor, anchor: Tensor, *args: Any) -> list[Tensor]:
    """Hessian⁻¹ · target, and then the gradients through it of the inputs marked last."""
    (x, weights, state, manifold, dtype, group), needs = args[:-1], args[-1]
    with recording():
        shift = torch.zeros_like(target, requires_grad=True)
        inputs: list[Any] = [
            t if t is None else t.detach().requires_grad_(need)
            for t, need in zip((x, weights, state), needs, strict=True)
        ]
        pull = _pull(shift, anchor.detach(), *inputs, manifold, dtype, group)

        def hessian(c: Tensor) -> Tensor:
            return -total(torch.autograd.grad(pull, shift, c, retain_graph=True)[0], group)

        with torch.no_grad():
            solution = conjugate_gradients(hessian, total(target, group), dtype, group)
        varied = [t for t, need in zip(inputs, needs, strict=True) if need]
        grads = (
            torch.autograd.grad(pull, varied, solution, materialize_grads=True) if varied else ()
        )
    return [solution, *grads]


def _fake_solve(target: Tensor, anchor: Tensor, *args: Any) -> list[Tensor]:
    *problem, needs = args
    varied = [t for t, need in zip(problem, needs, strict=False) if need]
    return [t.new_empty(t.shape) for t in (target, *varied)]


_SOLVE = define(
    "mean_backward",
    f"(Tensor target, Tensor anchor, {_PROBLEM}, bool[] needs) -> Tensor[]",
    _solve,
    _fake_solve,
)


def _batched(call: Callable[..., Any], info: Any, axes: Sequence[int | None], *args: Any) -> Any:
    """The batching rule: a mapped axis is one more batch axis, unless the manifold varies too."""
    first = len(args) - len(_Problem._fields)
    if axes[first + _Problem._fields.index("state")] is None:
        moved = [batch_first(x, axis, info.batch_size) for x, axis in zip(args, axes, strict=True)]
        # The averaged axis stays first.
        x, weights = (t.transpose(0, 1) for t in moved[first : first + 2])
        problem = _Problem(*args[first:])._replace(x=x, weights=weights)
        return batched_first(call(*moved[:first], *problem))
    parts = [
        call(
            *(x if axis is None else x.select(axis, i) for x, axis in zip(args, axes, strict=True))
        )
        for i in range(info.batch_size)
    ]
    if isinstance(parts[0], Tensor):
        return torch.stack(parts), 0
    return tuple(map(torch.stack, zip(*parts, strict=True))), (0, 0)


class _Root(Primitive):
    name, arguments, returns = "mean", _PROBLEM, "(Tensor, Tensor)"
    keeps_results = True

    def forward(self, *args: Any) -> tuple[Tensor, Tensor]:
        problem, (shift, anchor) = _Problem(*args), self.fake(*args)
        if problem.x.is_meta:
            return shift, anchor
        anchor = descend(problem.arithmetic(), problem.x, problem.weights, problem.group)
        return shift.zero_(), anchor

    def fake(self, *args: Any) -> tuple[Tensor, Tensor]:
        x, weights, _, manifold, _, _ = args
        batch = x.shape[1 : weights.ndim]
        return x.new_empty(*batch, find(manifold).dim), x.new_empty(x.shape[1:])

    def backward(self, needs: Sequence[bool], grad: Tensor, *kept: Any) -> list[Tensor | None]:
        *args, shift, anchor = kept
        problem, needs = _Problem(*args), list(needs[:3])
        if not differentiated_again(grad) or problem.group is not None:
            if traced() or grad.is_meta:
                problem = problem.by_handle()
            solve = _SOLVE if isinstance(problem.manifold, str) else _solve
            grads = solve(grad.detach(), anchor, *problem, needs)[1:]
            what = "second derivatives of a mean across processes"
            grads = [final(final(t, what, shift), what, grad) for t in grads]
        else:
            solution = _INVERSE(grad, True, shift, anchor, *problem)
            marks = [False, False, *needs, False, False, False]
            grads = list(pull_back(_pull, [shift, anchor, *problem], marks, solution))
        return spread(grads, needs, [None] * 3)

    def vmap(self, *args: Any) -> Any:
        return _batched(self, *args)


class _Inverse(Primitive):
    """Solves −J y = target, or with `transposed` −Jᵀ y = target, for the pull's Jacobian J.

    J is symmetric in value, but its derivatives are not.
    """

    name = "mean_inverse_hessian"
    arguments = f"Tensor target, bool transposed, Tensor shift, Tensor anchor, {_PROBLEM}"
    keeps_results = True

    def __call__(self, target: Tensor, *rest: Any) -> Any:
        if not vectorised(target):
            return super().__call__(target, *rest)
        # torch maps an operator over such a gradient by a loop.
        transposed, shift, anchor, *problem = rest
        return self._operator(target, transposed, shift, anchor, *_Problem(*problem).by_handle())

    def forward(self, target: Tensor, transposed: bool, shift: Tensor, *rest: Any) -> Tensor:
        return _solve(target, *rest, [False] * 3)[0]

    def fake(self, target: Tensor, *rest: Any) -> Tensor:
        return target.new_empty(target.shape)

    def backward(self, needs: Sequence[bool], grad: Tensor, *kept: Any) -> list[Tensor | None]:
        _, transposed, *inputs, solution = kept
        back = self(grad, not transposed, *inputs)
        if not any(marks := needs[2:]):
            return [back]
        left, right = (solution, back) if transposed else (back, solution)

        def along(shift: Tensor, *rest: Any) -> Tensor:
            return pull_back(lambda shift: _pull(shift, *rest), [shift], [True], left)[0]

        return [back, None, *spread(pull_back(along, inputs, marks, right), marks, [None] * 8)]

    def vmap(self, *args: Any) -> Any:
        return _batched(self, *args)


_ROOT, _INVERSE = _Root(), _Inverse()
