"""Lets a user's own code run in a command's process, without its prints or threads spoiling it."""

import io
import os
import sys
from collections.abc import Callable
from typing import TextIO

# Time for that code's exit handlers, which may send traces.
_EXIT_SECONDS = 3

_results: TextIO | None = None


class _Redacting(io.TextIOWrapper):
    def __init__(self, hide: Callable[[str], str]) -> None:
        stderr = io.BufferedWriter(io.FileIO(sys.stderr.fileno(), "w", closefd=False))
        super().__init__(stderr, sys.stderr.encoding, "backslashreplace", line_buffering=True)
        self._hide = hide

    def write(self, text: str) -> int:
        super().write(self._hide(text))
        return len(text)


def results() -> TextIO:
    """Where the command's result is to be printed."""
    return _results or sys.stdout


def share_process(hide: Callable[[str], str]) -> None:
    """From now on, all but the result goes to stderr, and what Python prints goes through `hide`.

    It is never undone, since a call that was given up on may still print.
    """
    global _results
    is_ours = sys.stdout is sys.__stdout__
    if not is_ours:  # The streams are a calling program's.
        return
    own = os.dup(sys.stdout.fileno())
    _results = os.fdopen(own, "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout, sys.stderr = _Redacting(hide), _Redacting(hide)


def bound_exit(code: int) -> None:
    """Python waits at exit for the threads that the user's code started, and one may hang."""
    if _results is not None:
        from threading import Timer

        timer = Timer(_EXIT_SECONDS, os._exit, [code])
        timer.daemon = True
        timer.start()
