"""The commands' progress bar."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress, TextColumn

from rietrans.kernels.cpu.listener import Listener, listening


class _OnTheBar(Listener):
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell

    def show(self, text: str) -> None:
        self._tell(text)


@contextlib.contextmanager
def progress_bar(title: str, shown: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """Takes a title, the work done and its total. It also tells when kernels compile."""
    console = Console(stderr=True)
    _, line, percent, _ = Progress.get_default_columns()
    first, last = (
        TextColumn(f"{{task.{x}}}", markup=False) for x in ("description", "fields[note]")
    )
    hidden = not (shown and console.is_terminal)
    bar = Progress(first, line, percent, last, console=console, transient=True, disable=hidden)
    task = bar.add_task(title, total=None, note="")
    with bar, listening(_OnTheBar(lambda note: bar.update(task, note=note))):
        yield lambda title, done, total: bar.update(
            task, description=title, completed=done, total=total
        )
