"""Who hears that a kernel is loaded or compiled: by default, a terminal or a notebook."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Listener:
    """Counts the kernels in one line while they compile, since the wait looks like a hang."""

    _count = _depth = _width = 0
    _spent = _since = 0.0

    def show(self, text: str) -> None:
        """Put this text in the place of the last; an empty one when the work is done."""
        with suppress(AttributeError, OSError, ValueError):  # stderr may be None, or closed
            if sys.stderr.isatty() or "ipykernel" in sys.modules:
                line = text and f"rietrans: {text}"
                print("\r" + line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
                self._width = len(line)

    def compiling(self, module: str, folder: str | None) -> None:
        """A kernel of `module` is in no cache, and will go to `folder` if one is writable."""
        now = time.monotonic()
        self._spent += now - self._since if self._depth else 0  # a kernel may need others
        self._count, self._depth, self._since = self._count + 1, self._depth + 1, now
        self.show(f"compiling kernel {self._count} for its first use, {self._spent:.0f} s so far")

    def compiled(self) -> None:
        """The kernel that was last begun is done, or has failed."""
        self._depth = max(self._depth - 1, 0)
        if not self._depth:
            self._spent += time.monotonic() - self._since
            self.show("")

    def cached(self, folder: str) -> None:
        """A kernel was loaded from this folder, or saved in it."""

    def not_saved(self, folder: str, error: Exception) -> None:
        """A kernel could not be saved, so the next process compiles it again."""


_listeners = [Listener()]


def listener() -> Listener:
    return _listeners[-1]


@contextmanager
def listening(other: Listener) -> Iterator[None]:
    """Tell `other` instead, from all threads."""
    _listeners.append(other)
    try:
        yield
    finally:
        _listeners.remove(other)
