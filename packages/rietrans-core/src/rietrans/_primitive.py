"""A computation with a hand-written gradient, joined to every one of torch's transforms."""

import abc
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from rietrans._modes import backend, modes
from rietrans._precision import full_precision
from rietrans._transforms import forward_mode, refuse_forward_mode, traced, transformed

LIBRARY = torch.library.Library("rietrans", "FRAGMENT")


def define(name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """Register `rietrans::name` for all devices. Its results are contiguous, as fake ones are."""

    def dense(function: Callable[..., Any]) -> Callable[..., Any]:
        # Detached from any base, since autograd forbids changing an operator's view in place.
        return lambda *args: _each(lambda x: x.contiguous().detach(), function(*args))

    LIBRARY.define(name + schema)
    LIBRARY.impl(name, dense(run), "CompositeExplicitAutograd")
    torch.library.register_fake(f"rietrans::{name}", dense(fake), lib=LIBRARY)
    return getattr(torch.ops.rietrans, name).default


def _each(function: Callable[[Tensor], Tensor], results: Any) -> Any:
    return (
        function(results) if isinstance(results, Tensor) else type(results)(map(function, results))
    )


def spread(values: Sequence[Any], marked: Sequence[bool], others: Sequence[Any]) -> list[Any]:
    """`others`, with `values` in the marked places."""
    rest = iter(values)
    return [next(rest) if mark else other for mark, other in zip(marked, others, strict=True)]


def pull_back(
    function: Callable[..., Any], args: Sequence[Any], needs: Sequence[bool], grad: Any
) -> tuple[Tensor, ...]:
    """The gradients of the marked arguments, in a form that can be differentiated in turn."""
    varied = [x for x, need in zip(args, needs, strict=True) if need]
    backward = torch.func.vjp(lambda *new: function(*spread(new, needs, args)), *varied)[1]
    grads: tuple[Tensor, ...] = backward(grad)
    return grads


def batch_first(x: Any, axis: int | None, size: int) -> Any:
    """An argument of a batching rule with the mapped axis first, if it is a tensor."""
    if not isinstance(x, Tensor):
        return x
    return x.expand(size, *x.shape) if axis is None else x.movedim(axis, 0)


def batched_first(results: Any) -> tuple[Any, Any]:
    """What a batching rule returns for results with the mapped axis first."""
    return results, 0 if isinstance(results, Tensor) else (0,) * len(results)


def remember(ctx: Any, values: Sequence[Any]) -> None:
    """Keep tensors and other values for the backward pass."""
    ctx.constants = [None if isinstance(x, Tensor) else x for x in values]
    ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in values))


def recall(ctx: Any) -> list[Any]:
    """What `remember` kept."""
    return [c if x is None else x for x, c in zip(ctx.saved_tensors, ctx.constants, strict=True)]


class Primitive(abc.ABC):
    """A function with its own `backward`, from which its forward-mode derivative follows.

    Recorded graphs hold it as the operator `rietrans::name`, with the halves of a `torch.library`
    schema in `arguments` and `returns`. Otherwise it is an autograd function, since a registered
    gradient doesn't serve `torch.func`. Make one instance of each subclass, and call that.
    """

    name: str
    arguments: str
    returns = "Tensor"
    differentiable = 1
    """How many of the results, from the first, have a gradient."""
    keeps_results = False
    """Whether `backward` gets the results after the arguments."""
    ranks: tuple[int, ...]
    """For `vmap`: how many axes of each leading argument follow its batch axes, which broadcast."""

    @abc.abstractmethod
    def forward(self, *args: Any, **unused: Any) -> Any:
        """The results."""

    @abc.abstractmethod
    def backward(self, *args: Any, **unused: Any) -> Sequence[Tensor | None]:
        """From `needs`, the gradients and the kept values: the leading arguments' gradients.

        It must be differentiable itself, or say through `final` where it is not.
        """

    def fake(self, *args: Any, **unused: Any) -> Any:
        """Results of the right shapes, from tensors without data."""
        return self.forward(*args)

    def vmap(self, info: Any, axes: Sequence[int | None], *args: Any) -> Any:
        """The batching rule, as `autograd.Function` takes it."""
        given = [batch_first(x, axis, info.batch_size) for x, axis in zip(args, axes, strict=True)]
        depths = {i: given[i].ndim - r for i, r in enumerate(self.ranks) if given[i] is not None}
        for i, depth in depths.items():
            given[i] = given[i][(slice(None), *[None] * (max(depths.values()) - depth))]
        return batched_first(self(*given))

    def __init__(self) -> None:
        def forward(*args: Any) -> Any:
            with full_precision(args[0]):
                return self.forward(*args)

        def recorded(*args: Any) -> Any:
            refuse_forward_mode()
            return forward(*args)

        forward.__signature__ = inspect.signature(forward)  # type: ignore[attr-defined]
        members = {
            "forward": forward,
            "setup_context": self._setup,
            "backward": self._backward,
            "jvp": self._jvp,
            "vmap": self.vmap,
        }
        self._function: Any = type(
            type(self).__name__,
            (torch.autograd.Function,),
            {key: staticmethod(member) for key, member in members.items()},
        )
        schema = f"({self.arguments}) -> {self.returns}"
        self._operator = define(self.name, schema, recorded, self.fake)
        torch.library.register_autograd(
            self._operator, self._backward, setup_context=self._setup, lib=LIBRARY
        )

    def __call__(self, *args: Any) -> Any:
        if transformed():
            return self._function.apply(*args)
        if traced():
            return self._operator(*args)
        return (self._function.apply if torch.is_grad_enabled() else self._function.forward)(*args)

    def _setup(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        results = [output] if isinstance(output, Tensor) else output
        kept = [*inputs, *(results if self.keeps_results else ())]
        remember(ctx, kept)
        ctx.backend = "reference" if modes.reference else "auto"
        ctx.mark_non_differentiable(*results[self.differentiable :])
        if forward_mode():
            ctx.save_for_forward(*(x if isinstance(x, Tensor) else None for x in kept))
            ctx.results = [(x.shape, x.dtype) for x in results]
            ctx.set_materialize_grads(False)

    def _backward(self, ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        kept, needs = recall(ctx), ctx.needs_input_grad
        given = [
            kept[0].new_zeros(ctx.results[i][0], dtype=ctx.results[i][1]) if grad is None else grad
            for i, grad in enumerate(grads[: self.differentiable])
        ]
        with full_precision(given[0]), backend(ctx.backend):
            results = self.backward(needs, *given, *kept)
        return *results, *[None] * (len(needs) - len(results))

    def _jvp(self, ctx: Any, *tangents: Tensor | None) -> Any:
        """`backward` is linear in the gradient, and its transpose is the derivative."""
        needs, kept = [t is not None for t in tangents], recall(ctx)
        device = kept[0].device

        def backward(*grads: Tensor) -> Tensor:
            pairs = zip(self.backward(needs, *grads, *kept), tangents, strict=False)
            products = [(g * t).sum() for g, t in pairs if g is not None and t is not None]
            return sum(products, 0 * grads[0].sum())

        # torch switches forward mode off in here, which would make nested derivatives zero.
        with forward_ad._set_fwd_grad_enabled(True), full_precision(kept[0]):
            kept = [forward_ad.unpack_dual(x).primal if isinstance(x, Tensor) else x for x in kept]
            zeros = [
                torch.zeros(shape, dtype=dtype, device=device)
                for shape, dtype in ctx.results[: self.differentiable]
            ]
            total, transposed = torch.func.vjp(backward, *zeros)[:2]
            results = transposed(torch.ones_like(total))
        if len(ctx.results) == 1:
            return results[0]
        return *results, *[None] * (len(ctx.results) - len(results))


class _Refusal(Primitive):
    name, arguments = "refusal", "Tensor x, str what"

    def forward(self, x: Tensor, what: str) -> Tensor:
        return x.new_zeros(())

    def backward(self, needs: Sequence[bool], grad: Tensor, x: Tensor, what: str) -> NoReturn:
        raise NotImplementedError(f"rietrans does not support {what}")

    def vmap(self, info: Any, axes: Sequence[int | None], *args: Any) -> Any:
        return self(*args), None


_REFUSAL = _Refusal()


def final(result: Tensor, what: str, source: Tensor) -> Tensor:
    """Mark a gradient as one that cannot be differentiated again with respect to `source`.

    `once_differentiable` would give a silent zero when the incoming gradient is a constant.
    """
    if not (torch.is_grad_enabled() or transformed()):
        return result
    marked: Tensor = result + _REFUSAL(source, what).to(result.dtype)
    return marked
