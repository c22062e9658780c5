"""Every use of torch's private interfaces, so that a new version of torch breaks only here."""

import copy
import ctypes
import os
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Module

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def _private(name: str) -> Any:
    try:
        return pkgutil.resolve_name(f"torch.{name}")
    except (AttributeError, ImportError) as error:
        raise ImportError(
            f"rietrans needs torch.{name}, which torch {torch.__version__} lacks; "
            "upgrade rietrans, or install an earlier torch"
        ) from error


_dispatch_modes = _private("_C._len_torch_dispatch_stack")
_jit_is_tracing = _private("jit.is_tracing")
_func_is_active = _private("_C._are_functorch_transforms_active")
_is_legacy_batched = _private("_C._functorch.is_legacy_batchedtensor")
_exclude_key, _keys = _private("_C._SetExcludeDispatchKeyGuard"), _private("_C.DispatchKey")
_saved_tensor_hooks = _private("_C._autograd._top_saved_tensors_default_hooks")
_GLOBAL_HOOKS = [_private(f"nn.modules.module._global{name}") for name in _HOOKS]
any_autocast = _private("_C._is_any_autocast_enabled")
_private("autograd.forward_ad._current_level")
allow_forward_mode = _private("autograd.forward_ad._set_fwd_grad_enabled")
unregister = _private("library.Library._destroy")
TorchBatchNorm = _private("nn.modules.batchnorm._BatchNorm")
DispatchMode = _private("utils._python_dispatch.TorchDispatchMode")


def traced() -> bool:
    """Whether a graph is being recorded, as by `torch.compile`. Tensors may then hold no data."""
    return bool(torch.compiler.is_compiling() or _dispatch_modes() or _jit_is_tracing())


def exporting_onnx() -> bool:
    """Also in the exporter's second try, where Dynamo takes torch's own function for False."""
    return torch.onnx.is_in_onnx_export()


# This is `torch.compiler.assume_constant_result`, without its second of importing Dynamo.
vars(exporting_onnx)["_dynamo_marked_constant"] = True


def forward_mode() -> bool:
    """Whether forward-mode autograd is at work."""
    return forward_ad._current_level >= 0


def transformed() -> bool:
    """Whether `torch.vmap`, `torch.func` or forward-mode autograd is at work."""
    return bool(_func_is_active()) or forward_mode()


def vectorised(grad: Tensor) -> bool:
    """Whether `is_grads_batched` or `vectorize` has batched a gradient, in torch's older way."""
    return bool(_is_legacy_batched(grad))


@contextmanager
def recording() -> Iterator[None]:
    """Switch autograd on, also inside an operator, where the dispatcher has left it behind."""
    with (
        _exclude_key(_keys.AutogradFunctionality, False),
        _exclude_key(_keys.ADInplaceOrView, False),
        torch.enable_grad(),
    ):
        yield


def checkpoint_frame() -> Any:
    """The record of the non-reentrant activation checkpoint whose forward pass is running."""
    hooks = _saved_tensor_hooks(True)
    if not hooks or getattr(hooks[0], "__module__", None) != "torch.utils.checkpoint":
        return None
    cells = (cell.cell_contents for cell in hooks[0].__closure__ or ())
    return next((value for value in cells if hasattr(value, "recompute_fn")), None)


def recompute_within(frame: Any, context: Any) -> None:
    """Make a checkpoint recompute inside a context manager, unless it has been given one."""
    if not hasattr(frame, "rietrans_context"):
        frame.rietrans_context, frame.recompute_fn = context, context(frame.recompute_fn)


def mark_dynamic(x: Tensor, axis: int) -> None:
    _private("_dynamo.mark_dynamic")(x, axis)


def process_group(name: str) -> Any:
    return _private("distributed.distributed_c10d._resolve_process_group")(name)


def is_hooked(module: Module) -> bool:
    """Whether a hook sees what the module takes or gives."""
    forward = module._forward_pre_hooks or module._forward_hooks
    backward = module._backward_pre_hooks or module._backward_hooks
    return bool(forward or backward) or any(_GLOBAL_HOOKS)


def children(module: Module) -> Mapping[str, Module | None]:
    """By name, with a child listed as often as it is held."""
    return module._modules


def parameter_table(module: Module) -> dict[str, Any]:
    """The dictionary itself in which a module keeps its own parameters."""
    return module._parameters


def share_parameter_table(module: Module, owner: Module) -> None:
    """Tie parameters so that they stay tied when torch replaces them, as `to_empty` does."""
    vars(module)["_parameters"] = owner._parameters


def with_tensors(module: Module, new: Mapping[int, Tensor]) -> Any:
    """A shallow copy of the module and its children, with a tensor for each parameter's id."""
    twin = copy.copy(module)
    vars(twin).update(
        _parameters={key: new.get(id(old)) for key, old in module._parameters.items()},
        _modules={
            key: c if c is None else with_tensors(c, new) for key, c in children(module).items()
        },
    )
    return twin


_PROCESS = os.getpid()


def openmp_parallel() -> Any:
    """`GOMP_parallel` of the OpenMP that torch is linked to, as on Linux; or None.

    After a fork it would wait for the parent's threads.
    """
    found = getattr(ctypes.CDLL(_private("_C").__file__), "GOMP_parallel", None)
    return found if os.getpid() == _PROCESS else None
