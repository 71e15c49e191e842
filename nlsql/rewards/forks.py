"""Makes `fork` wait for native work on other threads, whose locks the child could never take."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_state = threading.Condition()
_turn = threading.Lock()
_working: set[int] = set()
_methods: list[weakref.WeakMethod[Callable[[], None]]] = []


def call_before_forks(method: Callable[[], None]) -> None:
    """For as long as its object lives. No work is running then, and none can start."""
    with _state:
        _methods[:] = [*(own for own in _methods if own()), weakref.WeakMethod(method)]


@contextmanager
def holding_forks() -> Iterator[None]:
    with _turn, _state:
        _working.add(threading.get_ident())
    try:
        yield
    finally:
        with _state:
            _working.discard(threading.get_ident())
            _state.notify_all()


def _before_fork() -> None:
    # With the turn held no new work starts, so a busy process cannot put the fork off for ever.
    _turn.acquire()
    _state.acquire()
    _state.wait_for(lambda: _working <= {threading.get_ident()})
    for method in filter(None, [own() for own in _methods]):
        method()


def _after_fork() -> None:
    _state.release()
    _turn.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
