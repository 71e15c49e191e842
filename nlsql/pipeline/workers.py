"""Works on many questions in parallel, in threads that Ctrl-C does not have to wait for."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")


def as_they_end(
    work: Callable[[_T], _R], items: Sequence[_T], threads: int
) -> Iterator[tuple[int, _R]]:
    """Yields each item's position and result. The first fault is raised, and nothing new starts.

    `ThreadPoolExecutor` waits for its threads at exit, so a silent server would hold up Ctrl-C.
    """
    todo = deque(enumerate(items))
    ended: SimpleQueue[tuple[int, _R] | BaseException] = SimpleQueue()

    def take() -> tuple[int, _T] | None:
        with suppress(IndexError):  # Another thread may take the last item at any moment.
            return todo.popleft()
        return None

    def drain() -> None:
        try:
            for position, item in iter(take, None):
                ended.put((position, work(item)))
        except BaseException as error:  # A Rust panic is no `Exception`.
            todo.clear()
            ended.put(error)

    try:
        for _ in range(min(threads, len(items))):
            threading.Thread(target=drain, name="nlsql-question", daemon=True).start()
        for _ in items:
            if isinstance(report := ended.get(), BaseException):
                raise report
            yield report
    finally:
        todo.clear()
