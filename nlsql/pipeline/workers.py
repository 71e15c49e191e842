"""Runs work in threads that Ctrl-C does not have to wait for.

`ThreadPoolExecutor` waits for its threads at exit, so a silent server would hold up Ctrl-C.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")


def in_background(work: Callable[[], _R]) -> Future[_R]:
    future: Future[_R] = Future()

    def finish() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # A Rust panic is no `Exception`.
            future.set_exception(error)

    threading.Thread(target=finish, daemon=True).start()
    return future


def in_parallel(
    work: Callable[[_T], _R], items: Sequence[_T], threads: int, progress: Callable[[int], None]
) -> list[_R]:
    """Each item's result, in order. The first fault is raised, and nothing new starts."""
    started: list[Future[_R]] = []
    ended: SimpleQueue[Future[_R]] = SimpleQueue()
    for done in range(len(items)):
        for item in items[len(started) : done + threads]:
            started.append(in_background(partial(work, item)))
            started[-1].add_done_callback(ended.put)
        ended.get().result()
        progress(done + 1)
    return [future.result() for future in started]
