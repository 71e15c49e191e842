"""Connections that wait between one run and the next, for a caller that makes many small runs."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

# A firewall may forget a connection that is quiet for minutes, and its next query would hang.
_KEPT_SECONDS = 120


class _Closable(Protocol):
    def close(self) -> None: ...


class _Kept(NamedTuple):
    key: Hashable
    connection: _Closable
    since: float


class IdleConnections:
    """Closes the oldest beyond its `room`, so with none it keeps none. Threads may share it."""

    def __init__(self, room: int = 0) -> None:
        self.room = room
        self._kept: list[_Kept] = []
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> Any:
        """A connection that was put under `key`, or `None`. The server may have dropped it."""
        self._close(lambda kept: sum(time.monotonic() - own.since > _KEPT_SECONDS for own in kept))
        with self._lock:
            for at in reversed(range(len(self._kept))):
                if self._kept[at].key == key:
                    return self._kept.pop(at).connection
        return None

    def put(self, key: Hashable, connection: _Closable) -> None:
        with self._lock:
            self._kept.append(_Kept(key, connection, time.monotonic()))
        self._close(lambda kept: max(0, len(kept) - self.room))

    def clear(self) -> None:
        self._close(len)

    def close(self) -> None:
        """Also keeps none that is still in use."""
        self.room = 0
        self.clear()

    def _close(self, how_many: Callable[[list[_Kept]], int]) -> None:
        with self._lock:
            count = how_many(self._kept)
            oldest, self._kept = self._kept[:count], self._kept[count:]
        for own in oldest:
            own.connection.close()
