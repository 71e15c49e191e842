"""Replies and daily counts on disk, shared by threads and processes.

Whatever goes wrong with the disk, the run goes on without it.
"""

import shutil
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from nlsql import _core
from nlsql.errors import needing_extra, warn

_T = TypeVar("_T")
_CHECK_BYTES = 16
_LOCK_WAIT_SECONDS = 5


class Store:
    """With no `directory`, it holds no values, and counts only in memory."""

    def __init__(self, directory: Path | None) -> None:
        with needing_extra("pipeline", "calling a model"):
            import diskcache  # type: ignore[import-untyped]

        self._diskcache = diskcache
        self._directory = directory
        self._cache: Any = None
        self._counts: Counter[str] = Counter()
        self._lock = threading.RLock()
        self._was_reset = False

    def get(self, key: str) -> bytes | None:
        stored = self._use(lambda cache: cache.get(key))
        if not isinstance(stored, bytes):
            return None
        value = stored[_CHECK_BYTES:]
        return value if stored[:_CHECK_BYTES] == _core.digest([key.encode(), value]) else None

    def put(self, key: str, value: bytes) -> None:
        self._use(lambda cache: cache.set(key, _core.digest([key.encode(), value]) + value))

    def add(self, key: str, amount: int) -> int:
        """Adds to a count in one step, and gives the sum."""
        with self._lock:
            total = self._use(lambda cache: cache.incr(key, amount) if amount else cache.get(key))
            self._counts[key] = total if isinstance(total, int) else self._counts[key] + amount
            return self._counts[key]

    def close(self) -> None:
        with self._lock, suppress(sqlite3.Error):
            cache, self._cache = self._cache, None
            if cache is not None:
                cache.close()

    def _use(self, action: Callable[[Any], _T]) -> _T | None:
        with self._lock:
            while self._directory is not None:
                try:
                    return action(self._open(self._directory))
                except self._diskcache.Timeout:
                    break  # Another process has it.
                except Exception as error:  # Damaged bytes can make diskcache raise anything.
                    self._recover(self._directory, error)
            return None

    def _open(self, directory: Path) -> Any:
        if self._cache is None:
            for folder in (directory.parent, directory):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._cache = self._diskcache.Cache(
                directory,
                timeout=_LOCK_WAIT_SECONDS,
                eviction_policy="none",  # Every entry was paid for.
                disk_min_file_size=1 << 30,
                sqlite_mmap_size=0,  # A mapped file that is cut short kills the process.
            )
        return self._cache

    def _recover(self, directory: Path, error: Exception) -> None:
        self.close()
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        if code in damage and not self._was_reset:
            self._was_reset = True
            shutil.rmtree(directory, ignore_errors=True)
            warn(f"the cache {directory} was damaged, and starts afresh")
        else:
            self._directory = None
            warn(f"the cache {directory} cannot be used ({error}); going on without it")
