"""Works on many questions in parallel, in threads that Ctrl-C does not have to wait for."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")


def in_parallel(
    work: Callable[[_T], _R], items: Sequence[_T], threads: int, progress: Callable[[int], None]
) -> list[_R]:
    """Each item's result, in order. The first fault is raised, and nothing new starts.

    `ThreadPoolExecutor` waits for its threads at exit, so a silent server would hold up Ctrl-C.
    """
    todo = deque(enumerate(items))
    results: dict[int, _R] = {}
    ended: SimpleQueue[BaseException | None] = SimpleQueue()

    def drain() -> None:
        while True:
            try:
                position, item = todo.popleft()
            except IndexError:  # Another thread may take the last item at any moment.
                return
            try:
                results[position] = work(item)
                ended.put(None)
            except BaseException as error:  # A Rust panic is no `Exception`.
                todo.clear()
                ended.put(error)

    try:
        for _ in range(min(threads, len(items))):
            threading.Thread(target=drain, name="nlsql-question", daemon=True).start()
        for done in range(1, len(items) + 1):
            if (fault := ended.get()) is not None:
                raise fault
            progress(done)
        return [results[position] for position in range(len(items))]
    finally:
        todo.clear()
