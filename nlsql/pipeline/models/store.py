"""Models' replies and daily counts, each in a cache of its own that never evicts."""

import sqlite3
import threading
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from nlsql.engines.cache import Cache


class Store:
    """With no `directory`, it holds no values, and counts only in memory."""

    def __init__(self, directory: Path | None) -> None:
        adopt = partial(_adopt, directory / "cache.db") if directory else None
        self._cache = Cache(directory, is_permanent=True, on_connect=adopt)
        self._saved: Counter[str] = Counter()
        self._unsaved: Counter[str] = Counter()
        self._lock = threading.Lock()

    def get(self, key: str) -> bytes | None:
        return self._cache.get_one(key.encode())

    def put(self, key: str, value: bytes) -> None:
        self._cache.put(key.encode(), value)
        self._cache.save()

    def add(self, key: str, amount: int) -> int:
        """Adds to a count, and gives the sum. What the disk refuses is counted in memory."""
        with self._lock:
            self._unsaved[key] += amount
            if (total := self._cache.add(key.encode(), self._unsaved[key])) is not None:
                self._saved[key], self._unsaved[key] = total, 0
            return self._saved[key] + self._unsaved[key]

    def close(self) -> None:
        self._cache.close()


def _adopt(old_file: Path, connection: sqlite3.Connection) -> None:
    """Copies, once, the entries of earlier releases, whose keys and values have the same form."""
    if old_file.is_file() and connection.execute("PRAGMA user_version").fetchone() == (0,):
        # An old file that cannot be read must not pass for damage to the new one.
        with suppress(sqlite3.Error), closing(sqlite3.connect(old_file)) as old, connection:
            entries = old.execute("SELECT CAST(key AS BLOB), value FROM Cache")
            connection.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?)", entries)
            connection.execute("PRAGMA user_version = 1")
