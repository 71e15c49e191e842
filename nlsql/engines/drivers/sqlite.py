"""SQLite files, run by the Rust core."""

import os
from collections.abc import Generator, Sequence
from pathlib import Path

import msgspec

from nlsql import _core
from nlsql.engines.cache import Cache
from nlsql.engines.clock import Clock
from nlsql.engines.drivers.sqlite_catalog import read_catalog
from nlsql.engines.execution import Batch, Engine, Limits, Program, Query
from nlsql.engines.files import FileEngine, is_file_name
from nlsql.engines.url import PLACEHOLDER, is_url, path_of
from nlsql.errors import InputError, StrPath
from nlsql.snapshot.header import Database
from nlsql.sql.catalog import Catalog
from nlsql.sql.schema import Table

_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_POLL_SECONDS = 0.02


class SqliteEngine(FileEngine):
    """One database file, or a folder of `<db_id>/<db_id>.sqlite` or `<db_id>.sqlite`.

    A URL names a file that serves every question. A URL or a path may hold `{db_id}`.
    """

    name = "sqlite"

    def __init__(self, db: StrPath, cache: Cache) -> None:
        super().__init__(path_of(db), cache)
        self.version = _core.sqlite_version()
        self._clock = Clock()
        self._in_folder: dict[str, Path | None] = {}
        self._is_pattern = is_url(db) or PLACEHOLDER in os.fspath(db)
        if not (self._is_pattern or self._location.exists()):
            cause = "no such database file or folder"
            raise InputError("missing_database", cause, file=self._location)

    def pin(self, clock: Clock) -> None:
        self._clock, self.timezone = clock, clock.own_zone

    def _locate(self, db_id: str | None, *, is_alone: bool) -> Path | None:
        if self._is_pattern:
            return super()._locate(db_id, is_alone=is_alone)
        if not self._location.is_dir():
            # Running every database's questions on one file would only give a low score.
            return self._location if is_alone or db_id in (None, self._location.stem) else None
        if db_id is None or not is_file_name(db_id):
            return None
        if db_id not in self._in_folder:
            self._in_folder[db_id] = self._search(db_id)
        return self._in_folder[db_id]

    def _search(self, db_id: str) -> Path | None:
        folders = (self._location / db_id, self._location)
        paths = (folder / (db_id + suffix) for suffix in _SUFFIXES for folder in folders)
        return next((path for path in paths if path.is_file()), None)

    def _pending_log(self, path: Path) -> Path | None:
        return _core.sqlite_pending_log(path)

    def test_suite(self, db_id: str) -> list[str]:
        """The names to query the other `.sqlite` files in the database's own folder by."""
        path = self._paths[db_id]
        files = (
            sorted(path.parent.glob("*.sqlite")) if path.parent == self._location / db_id else []
        )
        others = {
            f"{db_id}/{file.name}": file for file in files if file != path and file.name[0] != "."
        }
        self._paths |= others
        return list(others)

    def describe(self, db_id: str) -> Database:
        path = self._paths[db_id]
        digest = self._digest(path)
        key = ["schema", self.version, digest]
        tables = self._cache.remember(
            key, lambda: msgspec.json.encode(_core.sqlite_inspect(path)).decode()
        )
        return Database(digest, msgspec.json.decode(tables, type=tuple[Table, ...]))

    def catalog(self, db_id: str) -> Catalog:
        return read_catalog(self, db_id)

    def programs(self, queries: Sequence[Query], limits: Limits, jobs: int | None) -> list[Program]:
        compiled = _core.sqlite_programs(self._with_paths(queries), limits, jobs, self._clock)
        self._require_unchanged(queries)
        return list(map(Program._make, compiled))

    def _with_paths(self, queries: Sequence[Query]) -> list[tuple[str, str]]:
        paths = {db_id: str(path) for db_id, path in self._paths.items()}
        return [(paths[query.db_id], query.sql) for query in queries]

    def _execute(
        self, queries: Sequence[Query], limits: Limits, jobs: int | None
    ) -> Generator[Batch]:
        pool = _core.SqlitePool(self._with_paths(queries), limits, jobs, self._clock)
        try:
            while (ended := pool.poll(_POLL_SECONDS)) is not None:
                yield ended
        finally:
            pool.close()


def open_engine(db: StrPath, cache: Cache, data_version: str | None) -> Engine:
    return SqliteEngine(db, cache)
