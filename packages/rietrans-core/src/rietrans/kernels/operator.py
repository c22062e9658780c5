"""The one place that chooses a computation's path, and joins it to autograd and `torch.library`."""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import compress
from typing import Any, Generic, NoReturn, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from rietrans._torch.internals import (
    allow_forward_mode,
    exporting_onnx,
    forward_mode,
    traced,
    transformed,
    unregister,
)
from rietrans._torch.modes import backend, modes, pin_backend
from rietrans._torch.precision import full_precision
from rietrans._torch.transforms import (
    batch_first,
    batched_first,
    differentiated_again,
    fill_marked,
    pull_back,
    pull_back_once,
)
from rietrans.kernels._trial import Trials
from rietrans.kernels._version import version_of

_HAS_TRITON = importlib.util.find_spec("triton") is not None
# Lanes exist only in compiled code, so the kernels can't run as plain Python.
_NUMBA_COMPILES = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
# With TRITON_INTERPRET=1 as well, CPU tensors take the GPU kernels: for tests without a GPU.
_GPU = "cpu" if os.environ.get("RIETRANS_EMULATE_GPU") == "1" else "cuda"

_Result = TypeVar("_Result")
_LIBRARIES: dict[str, tuple[tuple[str, str], torch.library.Library]] = {}


def on_gpu(x: Tensor) -> bool:
    return x.device.type == _GPU


class Operator(Generic[_Result]):
    """A function with faster forms or a gradient of its own, joined to all of torch's transforms.

    Call it with all arguments of `reference`, by position. Autograd differentiates the reference,
    and the kernels take over values and first derivatives in reverse mode. A kernel module is
    imported on first use, and holds `forward(*args)` and `backward(needs, grad, *args)`; the
    manual has the details.

    Args:
        name: Recorded graphs hold it as `rietrans::name`, so start it with your plugin's name.
        reference: The function in plain PyTorch. Its annotations give the schema, as for
            `torch.library.custom_op`, and its first argument is a tensor.
        cpu: The name of the module with the kernels for CPU tensors.
        gpu: The name of the module with the Triton kernels, which are tried before they are used.
        plain: The name of such a module in plain PyTorch, for a reference that needs much memory.
        gradient: Takes the place of autograd, as for an iteration. It has the signature of
            `backward`, with one `grad` for each result, and must be differentiable itself. All
            tensors must then have the same leading batch axes.
        saves_results: Whether `gradient` gets the results after the arguments.
        differentiable: How many of the results, from the first, have a gradient; by default all.
            Several results need `gradient`, unless this is 0.
        fake: Gives empty results of the right shapes, if the reference branches on values.
        waits: Whether any path may wait for the device, which keeps it out of CUDA graphs.

    Examples:
        >>> def root(x: torch.Tensor) -> torch.Tensor:
        ...     guess = torch.ones_like(x)
        ...     for _ in range(30):
        ...         guess = (guess + x / guess) / 2
        ...     return guess
        >>> def root_gradient(needs, grad, x, result):
        ...     return [grad / (2 * result)]
        >>> from rietrans.extend import Operator
        >>> ROOT = Operator("my_root", root, gradient=root_gradient, saves_results=True)
        >>> torch.func.grad(ROOT)(torch.tensor(4.0))
        tensor(0.2500)
    """

    _schema = ""
    _load: Callable[..., Any] = staticmethod(functools.cache(importlib.import_module))

    def __init__(
        self,
        name: str,
        reference: Callable[..., _Result],
        *,
        cpu: str | None = None,
        gpu: str | None = None,
        plain: str | None = None,
        gradient: Callable[..., Sequence[Tensor | None]] | None = None,
        saves_results: bool = False,
        differentiable: int | None = None,
        fake: Callable[..., Any] | None = None,
        waits: bool = True,
    ) -> None:
        self._schema = self._schema or torch.library.infer_schema(reference, mutates_args=())
        results = self._schema.rpartition("->")[2].count("Tensor")
        differentiable = results if differentiable is None else differentiable
        if results > 1 and differentiable and gradient is None:
            raise ValueError(
                f"{name} has several results, so it needs gradient= or differentiable=0"
            )
        if "=" in self._schema:
            raise ValueError(f"the reference of {name} must have no default arguments")
        if not all(isinstance(module, str | None) for module in (cpu, gpu, plain)):
            raise TypeError(f"{name}: give cpu, gpu and plain as the names of modules, in quotes")
        self.name, self._reference, self._gradient = name, reference, gradient
        self._modules = {"numba": cpu, "triton": gpu, "reference": plain}
        self._saves_results, self._differentiable = saves_results, differentiable
        self._waits, self._fake = waits, fake
        self._by_autograd = differentiable > 0 and gradient is None
        self._trials = Trials(name, reference, self._by_autograd)
        self._version = version_of(reference, gradient)
        self._register(fake or reference, waits)
        self._eager = _function(name, forward=self._eager_forward, backward=self._backward)
        self._transformable = _function(
            name,
            forward=self._forward,
            setup_context=self._setup,
            backward=self._backward,
            jvp=self._jvp,
            vmap=self._vmap,
        )

    def __call__(self, *args: Any) -> _Result:
        result: _Result = self._dispatch(*args)
        return result

    def _dispatch(self, *args: Any) -> Any:
        if transformed():
            if self._gradient is not None:
                return self._transformable.apply(*args)
            return self._run_reference(*args) if self._by_autograd else self._record(*args)
        if traced():
            return self._export(*args) if exporting_onnx() else self._record(*args)
        pin_backend()
        if not (torch.is_grad_enabled() and any(getattr(x, "requires_grad", 0) for x in args)):
            return self._forward(*args)
        if self._by_autograd and self._kernels(args) is None:
            return self._run_reference(*args)
        return self._eager.apply(*args) if self._differentiable else torch.no_grad()(self)(*args)

    # Choosing the path

    def _path(self, device: torch.device) -> str:
        """The path that tensors on `device` take now, at the sizes that its kernels serve."""
        if (kind := device.type) == _GPU:
            path, usable = "triton", _HAS_TRITON and device not in self._trials.failed
        else:
            path, usable = "numba", _NUMBA_COMPILES and kind == "cpu"
        return path if usable and self._modules[path] and modes.backend == "auto" else "reference"

    def _kernels(self, args: tuple[Any, ...]) -> Any:
        """The module that takes these arguments, or None for the reference."""
        name = self._modules[path := self._path(args[0].device)]
        if path == "triton" and not self._trials.admit(functools.partial(self._load, name), args):
            name = self._modules["reference"]
        return self._load(name) if name and not args[0].is_meta else None

    def _run_reference(self, *args: Any) -> Any:
        with full_precision(args[0]):
            return self._reference(*args)

    def _forward(self, *args: Any) -> Any:
        if self._fake and args[0].is_meta:  # which has no values to branch on
            return _owned(self._fake(*args))
        return self._run(self._kernels(args), args)

    def _run(self, kernels: Any, args: tuple[Any, ...]) -> Any:
        if kernels is None:
            return self._run_reference(*args)
        with full_precision(args[0]):
            return _owned(kernels.forward(*args))

    def _export(self, *args: Any) -> Any:
        if self._waits and self._fake:
            raise NotImplementedError(
                f"rietrans::{self.name} can't be exported to ONNX, which has no decompositions or "
                "searches. Hyperbolic, sphere and Euclidean networks can be, in eval() and with "
                "mean='centroid' for pooling"
            )
        return self._run_reference(*args)

    # Autograd

    def _pull_back(self, grad: Tensor, *given: Any) -> list[Tensor]:
        """The marked arguments' gradients, without a forward pass. The marks come last."""
        args, needs = given[:-1], given[-1]
        with full_precision(grad):
            if (kernels := self._kernels(args)) is None:
                return list(pull_back_once(self._reference, args, needs, grad))
            grads = self._for_each_argument(kernels.backward(needs, grad, *args), needs)
            return list(compress(grads, needs))

    def _eager_forward(self, ctx: Any, *args: Any) -> Any:
        kernels, saved = self._kernels(args), []
        if hasattr(kernels, "forward_saving"):
            with full_precision(args[0]):
                out, *saved = _owned(kernels.forward_saving(*args))
        else:
            out = self._forward(*args) if kernels is None else self._run(kernels, args)
        self._setup(ctx, args, out, saved)
        ctx.kernels = kernels
        return out

    def _setup(self, ctx: Any, inputs: Sequence[Any], output: Any, saved: Any = ()) -> None:
        results = [output] if isinstance(output, Tensor) else output
        kept = [*saved, *inputs, *(results if self._saves_results else ())]
        tensors = [x if isinstance(x, Tensor) else None for x in kept]
        ctx.constants = [None if isinstance(x, Tensor) else x for x in kept]
        ctx.backend, ctx.kernels, ctx.extras = modes.backend, None, len(saved)
        ctx.save_for_backward(*tensors)
        ctx.mark_non_differentiable(*results[self._differentiable :])
        if forward_mode():
            ctx.save_for_forward(*tensors)
        if forward_mode() or (len(results) > self._differentiable and not traced()):
            ctx.results = [(x.shape, x.dtype) for x in results]
            ctx.set_materialize_grads(False)

    def _backward(self, ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        kept, needs = _kept(ctx), ctx.needs_input_grad
        saved, args = kept[: ctx.extras], kept[ctx.extras :]
        grads = [
            args[0].new_zeros(ctx.results[i][0], dtype=ctx.results[i][1]) if grad is None else grad
            for i, grad in enumerate(given[: self._differentiable])
        ]
        # The reference may call other operators, which must take the forward pass's path too.
        same = nullcontext() if ctx.backend == modes.backend else backend(ctx.backend)
        with full_precision(grads[0]), same:
            if self._gradient is not None:
                results = self._gradient(needs, *grads, *args)
            elif differentiated_again(grads[0]):
                results = fill_marked(pull_back(self._reference, args, needs, *grads), needs)
            elif ctx.kernels is None or traced():
                results = fill_marked(self._recorded_backward(*grads, *args, needs), needs)
            else:
                keywords = {"saved": saved if ctx.extras > 1 else saved[0]} if saved else {}
                results = ctx.kernels.backward(needs, *grads, *args, **keywords)
        return self._for_each_argument(results, needs)

    def _for_each_argument(self, grads: Sequence[Any], needs: Sequence[bool]) -> tuple[Any, ...]:
        if any(needs[len(grads) :]):
            raise ValueError(
                f"the backward pass of {self.name} gave {len(grads)} gradients, which are too few; "
                "give one for each argument, or None where none is needed"
            )
        return *grads, *[None] * (len(needs) - len(grads))

    def _jvp(self, ctx: Any, *tangents: Tensor | None) -> Any:
        """`gradient` is linear in what it is given, and its transpose is the derivative."""
        needs, kept = [t is not None for t in tangents], _kept(ctx)
        gradient: Any = self._gradient

        def backward(*grads: Tensor) -> Tensor:
            pairs = zip(gradient(needs, *grads, *kept), tangents, strict=False)
            products = [(g * t).sum() for g, t in pairs if g is not None and t is not None]
            return sum(products, 0 * grads[0].sum())

        # torch switches forward mode off in here, which would make nested derivatives zero.
        with allow_forward_mode(True), full_precision(kept[0]):
            kept = [forward_ad.unpack_dual(x).primal if isinstance(x, Tensor) else x for x in kept]
            zeros = [
                torch.zeros(shape, dtype=dtype, device=kept[0].device)
                for shape, dtype in ctx.results[: self._differentiable]
            ]
            product, transposed = torch.func.vjp(backward, *zeros)[:2]
            results = transposed(torch.ones_like(product))
        if len(ctx.results) == 1:
            return results[0]
        return *results, *[None] * (len(ctx.results) - len(results))

    def _vmap(self, info: Any, axes: Sequence[int | None], *args: Any) -> Any:
        return batched_first(self(*batch_first(args, axes, info.batch_size)))

    # Recorded graphs

    def _record(self, *args: Any) -> Any:
        return self._recorded(*args, version=self._version)

    def _register(self, fake: Callable[..., Any], waits: bool) -> None:
        owner = self._reference.__module__, getattr(self._reference, "__qualname__", "")
        if self.name in _LIBRARIES:
            if _LIBRARIES[self.name][0] != owner:
                raise ValueError(
                    f"there is an operator named {self.name} already; choose another name"
                )
            unregister(_LIBRARIES[self.name][1])  # as when a notebook's cell runs again
        library = torch.library.Library("rietrans", "FRAGMENT")
        _LIBRARIES[self.name] = owner, library

        def define(
            name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]
        ) -> Any:
            schema = schema.replace(") ->", ', *, str version="") ->')  # only the cache reads it
            library.define(name + schema, tags=(torch.Tag.cudagraph_unsafe,) if waits else ())
            library.impl(name, lambda *a, **_: _owned(run(*a)), "CompositeExplicitAutograd")
            torch.library.register_fake(
                f"rietrans::{name}", lambda *a, **_: _owned(fake(*a)), lib=library
            )
            return getattr(torch.ops.rietrans, name).default

        def forward(*args: Any) -> Any:
            if self._differentiable and forward_mode():  # its tangents would be zero
                raise NotImplementedError(
                    "rietrans does not support forward-mode derivatives of a compiled or exported "
                    "model; take them of the model itself"
                )
            return self._forward(*args)

        def fake_backward(grad: Tensor, *given: Any) -> list[Tensor]:
            return [x.new_empty(x.shape) for x in compress(given, given[-1])]

        def setup(ctx: Any, inputs: Sequence[Any], keyword_only_inputs: Any, output: Any) -> None:
            self._setup(ctx, inputs, output)

        self._recorded = define(self.name, self._schema, forward, fake)
        if self._differentiable:
            torch.library.register_autograd(
                self._recorded, self._backward, setup_context=setup, lib=library
            )
        else:
            torch.library.register_vmap(self._recorded, lambda *a, **_: self._vmap(*a), lib=library)
        if self._by_autograd:
            arguments = self._schema[1 : self._schema.index(") ->")]
            schema = f"(Tensor grad, {arguments}, bool[] needs) -> Tensor[]"
            self._recorded_backward = define(
                f"{self.name}_backward", schema, self._pull_back, fake_backward
            )


def _function(name: str, **members: Callable[..., Any]) -> Any:
    return type(name, (torch.autograd.Function,), {k: staticmethod(f) for k, f in members.items()})


def _kept(ctx: Any) -> list[Any]:
    return [c if x is None else x for x, c in zip(ctx.saved_tensors, ctx.constants, strict=True)]


def _owned(results: Any) -> Any:
    """Contiguous, as fake results are, and no view, which autograd forbids changing in place."""
    if isinstance(results, Tensor):
        return results.contiguous().detach()
    if not isinstance(results, tuple | list):
        raise TypeError(f"an operator's kernels must give tensors, got {type(results).__name__}")
    return type(results)(map(_owned, results))


class _Refusal(Operator[Tensor]):
    """A zero whose gradient raises."""

    def __init__(self) -> None:
        def zero(source: Tensor, what: str) -> Tensor:
            return source.new_zeros(())

        def refuse(needs: Sequence[bool], grad: Tensor, source: Tensor, what: str) -> NoReturn:
            raise NotImplementedError(f"rietrans does not support {what}")

        super().__init__("refusal", zero, gradient=refuse, waits=False)

    def _vmap(self, info: Any, axes: Sequence[int | None], *args: Any) -> Any:
        return self(*args), None


_REFUSAL = _Refusal()


def last_derivative(result: Tensor, what: str, *sources: Tensor) -> Tensor:
    """Mark a gradient as one that cannot be differentiated again with respect to `sources`.

    `once_differentiable` would give a silent zero when the incoming gradient is a constant.
    """
    if not (torch.is_grad_enabled() or transformed()):
        return result
    return sum((_REFUSAL(source, what).to(result.dtype) for source in sources), result)
