"""How kernels are compiled and cached."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from rietrans.kernels.cpu.internals import LEAN, keep_on_disk

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True, **LEAN}


@functools.cache
def _digest(folder: Path) -> str:
    """A hash of what a kernel in `folder` can include: neighbours, scalars, and core's."""
    above = [path for name in ("scalars", "reference") for path in folder.parent.glob(f"{name}.py")]
    sources = sorted({*folder.glob("*.py"), *above, *Path(__file__).parent.glob("*.py")})
    checked = b"bounds" if numba.config.BOUNDSCHECK else b""
    text = b"".join(path.read_bytes() for path in sources)
    return hashlib.sha256(checked + text).hexdigest()[:12]


def helper(function: F) -> F:
    """Compile a function that only kernels call."""
    compiled: F = numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)
    return compiled


def inlined(function: F) -> F:
    """A thin wrapper, pasted into its callers: compiling one per call pattern would be slow."""
    compiled: F = numba.njit(function, inline="always", **_OPTIONS)
    return compiled


def reduction(function: F) -> F:
    """Compile a helper whose scalar sums the compiler may reorder, and so vectorise."""
    flags = {"reassoc", "contract"}
    compiled: F = numba.njit(function, no_cpython_wrapper=True, fastmath=flags, **_OPTIONS)
    return compiled


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the result on disk."""
    # numba notices changes to the kernel's own file only, but names its cache after the function.
    function.__qualname__ += "_" + _digest(Path(inspect.getfile(function)).parent)
    compiled = numba.njit(function, **_OPTIONS)
    keep_on_disk(compiled, function)
    return cast(F, compiled)


def generated(function: F, name: str, listing: Callable[[], str]) -> F:
    """`kernel` for a printed function, whose `name` holds a hash. Its listing is kept beside it."""

    def stand_in() -> None:
        """numba would hash what the function closes over, which differs in each process."""

    function.__qualname__ = stand_in.__qualname__ = f"{name}_{_digest(Path(__file__).parent)}"
    compiled = numba.njit(function, **_OPTIONS)
    keep_on_disk(compiled, stand_in)
    if (folder := compiled.stats.cache_path) and not (file := Path(folder, f"{name}.txt")).exists():
        with suppress(OSError):  # as on a full disk
            file.write_text(listing(), encoding="utf-8")
    return cast(F, compiled)
