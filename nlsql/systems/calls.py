"""What every kind of system is given, and the ways in which a call to it can end."""

from collections.abc import Callable
from typing import Any, Protocol

from nlsql.errors import InputError

BUSY_STATUSES = (429, 503, 529)

Request = dict[str, Any]
Body = Any
"""A reply as the system gave it: text, or parsed JSON."""


class CallError(Exception):
    """A crash or a malformed reply, which fails one question. Its words may hold a secret."""


class BusyError(Exception):
    """A rate limit: the same call may succeed later."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class DownError(Exception):
    """No question can be answered until someone mends the set-up."""


def too_long(max_bytes: int) -> CallError:
    return CallError(f"the reply is longer than {max_bytes >> 20} MiB; see --max-reply")


def invalid(option: str, cause: str) -> InputError:
    return InputError("invalid_option", cause, option=option)


class Call:
    """One attempt, which another thread ends when its time is up or the run stops."""

    def __init__(self, started: float) -> None:
        self.started = started
        self.is_stopped = False
        self.is_held_up: Callable[[], bool] = bool
        """Whether another call has kept this one from running, so that it is not to blame."""
        self._end: Callable[[], object] = bool

    def when_stopped(self, end: Callable[[], object]) -> None:
        """`end` may be called twice."""
        self._end = end
        if self.is_stopped:
            end()

    def stop(self) -> None:
        self.is_stopped = True
        self._end()


class System(Protocol):
    """Making one only checks its settings. Many threads may call it at once."""

    name: str
    """For messages, so it holds no secret."""
    secrets: list[str]

    def start(self) -> None:
        """Raises `DownError` if it cannot be called."""

    def identity(self) -> object:
        """Once started: JSON that differs for another system, but not for a new password."""

    def call(self, request: Request, call: Call) -> Body:
        """Raises `CallError`, `BusyError`, `DownError` or `TimeoutError`."""

    def close(self) -> None: ...
