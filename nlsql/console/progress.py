"""A progress bar on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# Quick work shows no bar, and so does not wait for rich to load.
_QUIET_SECONDS = 0.3


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """Gives a function of (done, total), or `None` when stderr is not a terminal."""
    started = time.monotonic()
    show: Callable[[int, int], None] | None = None

    def update(done: int, total: int) -> None:
        nonlocal show
        if show is None and time.monotonic() - started > _QUIET_SECONDS:
            show = _start(label, stack)
        if show is not None:
            show(done, total)

    with ExitStack() as stack:
        yield update if sys.stderr.isatty() else None


def _start(label: str, stack: ExitStack) -> Callable[[int, int], None]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
    task = bar.add_task(label)
    return lambda done, total: bar.update(task, completed=done, total=total)
