"""A run's threads wait only through `Halt`, so that one fault or Ctrl-C wakes them all."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from nlsql.errors import InputError
from nlsql.pipeline.workers import in_background

_T = TypeVar("_T")
POLL_SECONDS = 0.05


class Halt:
    def __init__(self) -> None:
        self._fault: Future[InputError] = Future()
        self._lock = threading.Lock()

    def stop(self, fault: InputError) -> None:
        """The first fault is the one that every thread raises."""
        with self._lock:
            if not self._fault.done():
                self._fault.set_result(fault)

    def check(self) -> None:
        if self._fault.done():
            fault = self._fault.result()
            raise InputError(fault.reason, fault.cause, **fault.details) from None

    def sleep(self, seconds: float) -> None:
        wait([self._fault], min(seconds, threading.TIMEOUT_MAX))
        self.check()

    def result(self, future: Future[_T], timeout: float | None = None) -> _T:
        """Raises `TimeoutError` if there is none in time."""
        either: list[Future[Any]] = [future, self._fault]
        wait(either, timeout and min(timeout, threading.TIMEOUT_MAX), FIRST_COMPLETED)
        if not future.done():
            self.check()
        return future.result(0)

    def run(self, work: Callable[[], _T], timeout: float | None = None) -> _T:
        """A read from a socket cannot be interrupted, so `work` gets a thread that can be left
        behind."""
        self.check()
        return self.result(in_background(work), timeout)

    @contextmanager
    def holding(self, slots: threading.Semaphore) -> Iterator[None]:
        while not slots.acquire(timeout=POLL_SECONDS):
            self.check()
        try:
            yield
        finally:
            slots.release()
