"""Keeps a process to its share of the cores. On a crowded machine, right answers time out."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    """Lets `jobs` queries run at once. The wait for a turn is no part of a time limit."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self.reset()
        _all.add(self)

    def reset(self) -> None:
        self._free, self._changed = self._jobs, threading.Condition()

    @contextmanager
    def taken(self, queries: int) -> Iterator[None]:
        wanted = min(queries, self._jobs)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= wanted)
            self._free -= wanted
        try:
            yield
        finally:
            with self._changed:
                self._free += wanted
                self._changed.notify_all()


_all: weakref.WeakSet[Turns] = weakref.WeakSet()


def _forget_other_threads() -> None:
    """A child has none of the threads that held turns in its parent."""
    for turns in _all:
        turns.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
