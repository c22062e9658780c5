"""How kernels are declared and launched."""

import functools
import inspect
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

Tile: TypeAlias = tl.tensor
"""A Triton value or pointer, or a tuple of them."""

Aligned: TypeAlias = tl.pointer_type
"""A kernel's pointer to a new or an `aligned` tensor, whose loads may be vectorised."""

LARGEST = 32
"""The largest matrix that one warp holds, with a row in each thread."""

ALL_REGISTERS = {} if torch.version.hip else {"maxnreg": 255}
"""A launch setting, which ROCm lacks. Left to itself, ptxas spills a few registers to use fewer."""

_PROGRAMS = 4096  # enough warps to fill a large GPU
_PARTIAL_BYTES = 16 << 20

function: Callable[[Callable[..., Any]], Any] = triton.jit


def kernel(source: Callable[..., Any]) -> Any:
    """A kernel that compiles once per set of constants, whatever its other arguments are."""
    parameters = inspect.signature(source).parameters.values()
    free = [p.name for p in parameters if not (p.name.isupper() or p.annotation is Aligned)]
    return triton.jit(source, do_not_specialize=free)


def aligned(x: Tensor) -> Tensor:
    """`x`, contiguous and on 16 bytes, since elsewhere it would take a kernel without a trial."""
    x = x.contiguous()
    return x.clone() if x.data_ptr() % 16 else x


def launch(compiled: Any, programs: int, *args: Any, **constants: Any) -> None:
    """Queue a kernel on the current stream of its first argument's device, if there is work.

    A kernel's constants come last, and have capital names. None is a pointer that it won't use.
    """
    if programs:
        first, count = args[0], _variables(compiled.fn)
        constants.update(zip(compiled.arg_names[count:], args[count:], strict=False))
        values = [first if x is None else x for x in args[:count]]
        elsewhere = first.is_cuda and first.get_device() != torch.cuda.current_device()
        with torch.cuda.device(first.device) if elsewhere else nullcontext():
            compiled[(programs,)](*values, enable_fp_fusion=True, **constants)


@functools.cache
def _variables(source: Callable[..., Any]) -> int:
    return sum(not name.isupper() for name in inspect.signature(source).parameters)


def blocks(count: int, size: int) -> int:
    return -(-count // size)


def warp_of_matrices(n: int) -> dict[str, int]:
    """Launch settings for matrices padded to N rows, of which one warp holds BLOCK."""
    padded = max(2, 1 << (n - 1).bit_length())
    return {"BLOCK": LARGEST // padded, "N": padded, "num_warps": 1, **ALL_REGISTERS}


def warps_of_matrices(n: int) -> dict[str, int]:
    """Likewise with at most 8 entries in a thread, which leaves room for many float64 matrices."""
    settings = warp_of_matrices(n)
    return settings | {"num_warps": max(1, settings["N"] // 8)}


def batch_parts(rows: int, programs: int, partial_bytes: int) -> int:
    """Into how many parts to cut a batch, if each has `programs` and its own partial sums."""
    room = _PARTIAL_BYTES // partial_bytes
    return max(1, min(rows, blocks(_PROGRAMS, programs), room))


def field_table(fields: Tensor | None, points: Tensor, channels: int) -> Tensor:
    """Which of the points each channel of each sample is, [N, C]."""
    if fields is None:
        return torch.arange(len(points), device=points.device).view(-1, channels)
    return fields.contiguous()
