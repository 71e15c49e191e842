"""A content-addressed store that several processes can share.

The cache only ever saves time. Whatever goes wrong with it, the run goes on without it.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from nlsql import _core
from nlsql.errors import warn

_SAVE_SECONDS = 0.25
_LOCK_WAIT_SECONDS = 0.5
_CHECK_BYTES = 16


def cache_directory() -> Path:
    if configured := os.environ.get("NLSQL_CACHE_DIR"):
        return Path(configured)
    import platformdirs

    return platformdirs.user_cache_path("nlsql")


def cache_key(parts: Sequence[str]) -> bytes:
    """The tool's version is a part of every key, since it decides how a result is recorded."""
    return _core.digest([part.encode(errors="surrogatepass") for part in (_core.VERSION, *parts)])


def key_within(base: bytes, text: str) -> bytes:
    """As `cache_key`, and quicker where many keys have all but their last part in common."""
    return _core.digest([base, text.encode(errors="surrogatepass")])


class Cache:
    """Threads may share it. With no `directory`, it holds nothing."""

    def __init__(self, directory: Path | None) -> None:
        self._path = directory and directory / "cache.sqlite"
        self._connection: sqlite3.Connection | None = None
        self._pending: list[tuple[bytes, bytes]] = []
        self._saved = time.monotonic()
        self._was_reset = False
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.save()
            self._disconnect()

    def get(self, keys: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Each key that is stored undamaged, with its value."""
        for start in range(0, len(keys), 500):
            batch = keys[start : start + 500]
            query = f"SELECT key, value FROM entries WHERE key IN ({','.join('?' * len(batch))})"
            with self._lock, self._tolerating_faults():
                for key, stored in self._connect().execute(query, batch) if self._path else ():
                    if isinstance(stored, bytes) and isinstance(key, bytes):
                        value = stored[_CHECK_BYTES:]
                        if stored[:_CHECK_BYTES] == _core.digest([key, value]):
                            yield key, value

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock:
            if self._path:
                self._pending.append((key, _core.digest([key, value]) + value))

    def save(self) -> None:
        with self._lock, self._tolerating_faults():
            if self._path and self._pending:
                with self._connect() as connection:
                    connection.executemany("REPLACE INTO entries VALUES (?, ?)", self._pending)
                self._pending.clear()
        self._saved = time.monotonic()

    def save_now_and_then(self) -> None:
        """Called often during a run, so that a killed one loses little."""
        if time.monotonic() - self._saved > _SAVE_SECONDS:
            self.save()

    def remember(self, parts: Sequence[str], compute: Callable[[], str]) -> str:
        key = cache_key(parts)
        if (stored := dict(self.get([key])).get(key)) is not None:
            return stored.decode()
        value = compute()
        self.put(key, value.encode())
        return value

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            assert self._path is not None
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                self._path, timeout=_LOCK_WAIT_SECONDS, check_same_thread=False
            )
            # Every value carries a checksum, so nothing need wait for the disk.
            self._connection.executescript(
                "PRAGMA synchronous = OFF;"
                "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB NOT NULL)"
            )
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeError) as error:
            self._disconnect()
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY or self._path is None:
                return  # Another process has it; what is pending waits for the next save.
            damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
            if code in damage and not self._was_reset:
                warn(f"the cache {self._path} was damaged, and starts afresh")
                self._was_reset = True
                with suppress(OSError):
                    self._path.unlink()
            else:
                warn(f"the cache {self._path} cannot be used ({error}); going on without it")
                self._path = None
                self._pending.clear()
