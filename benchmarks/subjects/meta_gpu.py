"""Records what a step would ask of a GPU, with the meta device standing in for one.

Meta tensors take the Triton kernels, whose launches are noted and not run, and a dispatch mode sees
torch's own operations. A step that reads a value from the device raises, as there is none to read.
"""

import os
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_NO_KERNEL |= {"_unsafe_view"}
# On CUDA these read a status or a size back, though they work on meta tensors.
_WAITS = {"_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "linalg_matrix_exp"}
_TORCH, _PLUMBING = torch.__path__[0] + os.sep, ("meta_gpu.py", "launch.py")


class Event(NamedTuple):
    kind: str
    """"triton" or "torch" for a launch, "copy" for one from the host, or "wait"."""
    name: str
    place: str
    """The line that asked for it, or the node of autograd."""


def _place() -> str:
    for frame, line in traceback.walk_stack(None):
        if frame.f_code.co_name == "_engine_run_backward":
            node = torch._C._current_autograd_node()
            return node.name() if node else "autograd"
        path = frame.f_code.co_filename
        if not (path.startswith(_TORCH) or path.endswith(_PLUMBING)):
            return f"{Path(path).as_posix().rpartition('/src/')[2]}:{line}"
    return ""


class _Watcher(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.events: list[Event] = []

    def note(self, kind: str, name: str) -> None:
        self.events.append(Event(kind, name, _place()))

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, out = func.overloadpacket.__name__, func(*args, **kwargs or {})
        given, results = (
            [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]
            for tree in ((args, kwargs), out)
        )
        if name in _WAITS and not given[0].is_cpu:
            self.note("wait", name)
        elif any(not x.is_cpu and x.numel() for x in results):
            # Arithmetic takes a CPU scalar by value, but a transfer doesn't.
            if any(x.is_cpu and (x.ndim or name in ("_to_copy", "copy_")) for x in given):
                self.note("copy", name)
            elif not (func.is_view or torch.Tag.inplace_view in func.tags or name in _NO_KERNEL):
                self.note("torch", name)
        return out


def _through_the_host(make: Callable, method: bool = False) -> Callable:
    """torch makes a meta tensor from Python's data without the copy that a GPU needs."""

    def wrapped(*args, **kwargs):
        out = make(*args, **kwargs)
        if out.is_cpu or isinstance(args[method], torch.Tensor):
            return out
        return torch.empty(out.shape, dtype=out.dtype, device="cpu").to(out.device)

    return wrapped


def _lists_on_the_host(access: Callable) -> Callable:
    """Likewise for a list as an index."""

    def wrapped(x, index, *value):
        parts = index if isinstance(index, tuple) else (index,)
        parts = [torch.tensor(i) if isinstance(i, list | tuple | range) else i for i in parts]
        return access(x, tuple(parts), *value)

    return wrapped


def record(step: Callable[[], object], *, kernels: bool = True) -> list[Event]:
    """What `step`, on meta tensors, does the second time. `kernels` needs Triton."""
    watcher = _Watcher()
    patches = {
        # The layers must not notice the watcher or the stand-in, for which they have other paths.
        "rietrans._torch.internals._dispatch_modes": lambda: 0,
        "torch.Tensor.is_meta": property(lambda _: False),
        "torch.Tensor.new_tensor": _through_the_host(torch.Tensor.new_tensor, method=True),
    }
    for name in ("tensor", "as_tensor", "asarray"):
        patches[f"torch.{name}"] = _through_the_host(getattr(torch, name))
    for name in ("__getitem__", "__setitem__"):
        patches[f"torch.Tensor.{name}"] = _lists_on_the_host(getattr(torch.Tensor, name))
    if kernels:
        patches |= {
            "rietrans.kernels.operator._GPU": "meta",
            "rietrans.kernels._trial.Trials._try": lambda *_: None,
            "triton.runtime.jit.KernelInterface.__getitem__": lambda kernel, grid: (
                lambda *_, **__: watcher.note("triton", kernel.fn.__name__)
            ),
        }
    with ExitStack() as stack:
        for target, replacement in patches.items():
            stack.enter_context(mock.patch(target, replacement))
        step()
        watcher.events.clear()
        with watcher:
            step()
    return watcher.events
