"""The store behind every cache: one SQLite file, which several processes can share.

Whatever goes wrong with the file, the run goes on without it.

A row's `rowid` says how recently it was used, since a row that is written again gets the highest.
The lowest are evicted. A row that is read is written again only when its turn is near, so reading
from a cache that has room writes nothing.
"""

import math
import os
import sqlite3
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from nlsql import _core
from nlsql.errors import InputError, warn

_SAVE_SECONDS = 0.25
_CHECK_BYTES = 16
_DEFAULT_MAX_MIB = 2048
_ENTRY_BYTES = 200

_BYTES_IN_USE = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_OLDEST = "(SELECT min(rowid) FROM entries)"
_NEWEST = "(SELECT max(rowid) FROM entries)"


def cache_directory() -> Path:
    if configured := os.environ.get("NLSQL_CACHE_DIR"):
        return Path(configured)
    import platformdirs

    return platformdirs.user_cache_path("nlsql")


def _max_bytes() -> int:
    configured = os.environ.get("NLSQL_CACHE_MAX_MIB") or str(_DEFAULT_MAX_MIB)
    if not (configured.isdecimal() and int(configured) > 0):
        cause = f"NLSQL_CACHE_MAX_MIB is {configured!r}; give a whole number of MiB, at least 1"
        raise InputError("invalid_option", cause, option="NLSQL_CACHE_MAX_MIB")
    return int(configured) << 20


def cache_key(parts: Sequence[str]) -> bytes:
    """The tool's version is a part of every key, since it decides how a result is recorded."""
    return _core.digest([part.encode(errors="surrogatepass") for part in (_core.VERSION, *parts)])


def key_within(base: bytes, text: str) -> bytes:
    """As `cache_key`, and quicker where many keys have all but their last part in common."""
    return _core.digest([base, text.encode(errors="surrogatepass")])


class Cache:
    """Threads may share it. With no `directory`, it holds nothing."""

    def __init__(
        self,
        directory: Path | None,
        *,
        is_permanent: bool = False,
        on_connect: Callable[[sqlite3.Connection], None] | None = None,
    ) -> None:
        """A permanent cache is for what cost money. It never evicts, and waits for the disk."""
        self._path = directory and directory / "cache.sqlite"
        self._is_permanent = is_permanent
        self._max_bytes = math.inf if is_permanent or directory is None else _max_bytes()
        self._on_connect = on_connect
        self._connection: sqlite3.Connection | None = None
        self._pending: list[tuple[bytes, bytes]] = []
        self._saved = time.monotonic()
        self._was_reset = False
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self.save()
            self._disconnect()

    def get(self, keys: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Each key that is stored undamaged, with its value."""
        for start in range(0, len(keys), 500):
            with self._lock, self._tolerating_faults():
                if self._path:
                    yield from self._read(keys[start : start + 500])
            if self._pending:
                self.save_now_and_then()

    def get_one(self, key: bytes) -> bytes | None:
        return dict(self.get([key])).get(key)

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock:
            if self._path and len(value) < self._max_bytes:
                self._pending.append((key, _core.digest([key, value]) + value))

    def add(self, key: bytes, amount: int) -> int | None:
        """Adds to a count in one step, and gives the sum; `None` if the file cannot be used."""
        with self._lock, self._tolerating_faults():
            if self._path:
                with self._connect() as connection:
                    connection.execute("BEGIN IMMEDIATE" if amount else "BEGIN")
                    query = "SELECT CAST(value AS INTEGER) FROM entries WHERE key = ?"
                    total: int = amount + sum(n or 0 for (n,) in connection.execute(query, [key]))
                    if amount:
                        connection.execute("REPLACE INTO entries VALUES (?, ?)", [key, total])
                return total
        return None

    def save(self) -> None:
        with self._lock, self._tolerating_faults():
            if self._path and self._pending:
                with self._connect() as connection:
                    connection.executemany("REPLACE INTO entries VALUES (?, ?)", self._pending)
                    evict = f"DELETE FROM entries WHERE rowid = {_OLDEST}"
                    while self._bytes_in_use() > self._max_bytes:
                        if not connection.execute(evict).rowcount:
                            break
                self._pending.clear()
        self._saved = time.monotonic()

    def save_now_and_then(self) -> None:
        """Called often during a run, so that a killed one loses little."""
        if time.monotonic() - self._saved > _SAVE_SECONDS:
            self.save()

    def remember(self, parts: Sequence[str], compute: Callable[[], str]) -> str:
        key = cache_key(parts)
        if (stored := self.get_one(key)) is not None:
            return stored.decode()
        value = compute()
        self.put(key, value.encode())
        return value

    def _read(self, keys: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
        is_half_full = self._bytes_in_use() > self._max_bytes / 2
        query = f"""
            SELECT key, value, 2 * rowid < {_OLDEST} + {_NEWEST}
            FROM entries WHERE key IN ({",".join(["?"] * len(keys))})
        """
        for key, stored, is_in_older_half in self._connect().execute(query, keys):
            if isinstance(stored, bytes) and isinstance(key, bytes):
                value = stored[_CHECK_BYTES:]
                if stored[:_CHECK_BYTES] == _core.digest([key, value]):
                    if is_half_full and is_in_older_half:
                        self._pending.append((key, stored))
                    yield key, value

    def _bytes_in_use(self) -> int:
        return int(self._connect().execute(_BYTES_IN_USE).fetchone()[0])

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            assert self._path is not None
            for folder in reversed(self._path.parents):
                if not folder.is_dir():
                    folder.mkdir(mode=0o700, exist_ok=True)
            # Every value carries a checksum, so what can be made again need not wait for the disk.
            lock_seconds, synchronous = (5, "NORMAL") if self._is_permanent else (0.5, "OFF")
            connection = sqlite3.connect(self._path, timeout=lock_seconds, check_same_thread=False)
            self._connection = connection
            connection.execute(f"PRAGMA synchronous = {synchronous}")
            if connection.execute("PRAGMA page_count").fetchone() == (0,):
                connection.execute("PRAGMA auto_vacuum = FULL")  # Eviction then shrinks the file.
            connection.execute(
                "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB NOT NULL)"
            )
            if self._on_connect:
                self._on_connect(connection)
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


class MemoryCache(Cache):
    """A cache with no file, which forgets what was used least recently."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__(None)
        self._room = max_bytes
        self._entries: OrderedDict[bytes, bytes] = OrderedDict()

    def get(self, keys: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
        with self._lock:
            found = [(key, self._entries[key]) for key in keys if key in self._entries]
            for key, _ in found:
                self._entries.move_to_end(key)
        return iter(found)

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value
                self._room -= _ENTRY_BYTES + len(value)
            while self._room < 0:
                self._room += _ENTRY_BYTES + len(self._entries.popitem(last=False)[1])
