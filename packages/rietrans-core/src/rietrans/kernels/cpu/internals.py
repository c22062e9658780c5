"""Every use of numba's private interfaces, so that a new version of numba breaks only here."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numba
from numba.core import event

from rietrans.kernels.cpu.listener import listener

try:
    from numba.core import cgutils
    from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
    from numba.core.extending import _Intrinsic
    from numba.core.registry import cpu_target

    TRIPLE, CPU, FEATURES = cpu_target.target_context.codegen().magic_tuple()
    _LOCATORS = CompileResultCacheImpl._locator_classes
    unpack_tuple, intp, check_bounds = cgutils.unpack_tuple, cgutils.intp_t, cgutils.do_boundscheck
    pack_array, declare = cgutils.pack_array, cgutils.get_or_insert_function
    loop = cgutils.for_range_slice
except (ImportError, AttributeError) as error:
    raise ImportError(
        f"rietrans's CPU kernels don't work with numba {numba.__version__} ({error}); upgrade "
        'rietrans, install an earlier numba, or use rietrans.backend("reference")'
    ) from error

# Kernels allocate nothing, so they can do without reference counts, which are atomic and slow.
LEAN = {"_nrt": False, "no_cfunc_wrapper": True}


def _cache_class(locators: Iterable[type], **changes: Any) -> Any:
    """numba's cache in the first of these kinds of folder that serves."""
    # A kernel's name holds a hash of its sources. Older numba would also compare the time of the
    # file, which a container image rounds.
    changes["get_source_stamp"] = lambda self: None
    changed = [type(locator.__name__, (locator,), changes) for locator in locators]
    files = type("Files", (CompileResultCacheImpl,), {"_locator_classes": changed})
    return type("Cache", (FunctionCache,), {"_impl_class": files})


_Writer = _cache_class(_LOCATORS)
_READERS = [_cache_class([one], ensure_cache_path=lambda self: None) for one in _LOCATORS]


class _Cache(NullCache):  # type: ignore[misc]
    """numba's cache, but a kernel is compiled again if it can't be read or written.

    It also reads the folders that numba passes over as read-only, such as a container image's.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._own = function, None
        with suppress(RuntimeError):  # no folder for the cache is writable
            self._own = _Writer(function)

    @property
    def cache_path(self) -> str | None:
        return None if self._own is None else str(self._own.cache_path)

    def _caches(self) -> Iterator[Any]:
        """The one that is written, and those that numba would have preferred to it."""
        if self._own is not None:
            yield self._own
        for reader in _READERS:
            try:
                cache = reader(self._function)
            except RuntimeError:  # there is no such folder, as without NUMBA_CACHE_DIR
                continue
            if cache.cache_path == self.cache_path:
                return
            yield cache

    def load_overload(self, *args: Any) -> Any:
        for cache in self._caches():
            try:
                loaded = cache.load_overload(*args)
            except Exception:  # unpickling a damaged file can raise anything
                with suppress(OSError):
                    cache.flush()
                continue
            if loaded is not None:
                listener().cached(cache.cache_path)
                return loaded
        listener().compiling(self._function.__module__, self.cache_path)
        return None

    def save_overload(self, *args: Any) -> None:
        if self._own is None:
            return
        try:
            self._own.save_overload(*args)
        except Exception as error:  # a full disk, or a damaged index that could not be replaced
            listener().not_saved(self._own.cache_path, error)
        else:
            listener().cached(self._own.cache_path)

    def flush(self) -> None:
        if self._own is not None:
            self._own.flush()


class _Ends(event.Listener):  # type: ignore[misc]
    """It also hears of a compilation that fails or is interrupted, which is never saved."""

    def on_start(self, begun: Any) -> None:
        pass

    def on_end(self, ended: Any) -> None:
        if isinstance(getattr(ended.data["dispatcher"], "_cache", None), _Cache):
            listener().compiled()


event.register("numba:compile", _Ends())


def keep_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    """Under the name of `function`, and beside its file if that place is writable."""
    compiled._cache = _Cache(function)


def is_intrinsic(thing: Any) -> bool:
    return isinstance(thing, _Intrinsic)


def emitter(ctx: Any, function: Any, given: tuple[Any, ...]) -> tuple[Any, Callable[..., Any]]:
    """The type of a call's result, and a function of a builder and values that emits the call."""
    callee = ctx.typing_context.resolve_value_type(function)
    signature = ctx.typing_context.resolve_function_type(callee, given, {})
    lowered = ctx.get_function(callee, signature)

    def emit(b: Any, values: Any) -> Any:
        casts = zip(values, given, signature.args, strict=True)
        return lowered(b, [ctx.cast(b, *cast) for cast in casts])

    return signature.return_type, emit
