"""SQLite files, run by the Rust core."""

import json
import time
from collections.abc import Generator, Sequence
from pathlib import Path

from nlsql import _compare
from nlsql.engines.cache import Cache
from nlsql.engines.execution import Database, Execution, Limits, Query
from nlsql.errors import InputError
from nlsql.formats.disk import sha256

_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_POLL_SECONDS = 0.02

# A file system's clock may be this coarse, so a newer file could change and keep its times.
_SETTLED_NANOSECONDS = 3 * 10**9

_Stamp = list[tuple[str, int, int, int, int]]


class SqliteEngine:
    """One database file, or a folder of `<db_id>/<db_id>.sqlite` or `<db_id>.sqlite`."""

    name = "sqlite"

    def __init__(self, location: Path, cache: Cache) -> None:
        if not location.exists():
            raise InputError("missing_database", "no such database file or folder", file=location)
        self.version = _compare.sqlite_version()
        self._location = location
        self._cache = cache
        self._paths: dict[str, Path] = {}
        self._in_folder: dict[str, Path | None] = {}
        self._stamps: dict[Path, _Stamp] = {}

    def find(self, db_ids: Sequence[str | None]) -> dict[str | None, str]:
        found = {}
        for db_id in db_ids:
            if path := self._path(db_id, is_alone=len(set(db_ids) - {None}) <= 1):
                found[db_id] = db_id or path.stem
                self._paths[found[db_id]] = path
        return found

    def _path(self, db_id: str | None, *, is_alone: bool) -> Path | None:
        if not self._location.is_dir():
            # Running every database's questions on one file would only give a low score.
            return self._location if is_alone or db_id in (None, self._location.stem) else None
        if db_id is None or Path(db_id).name != db_id or db_id == ".." or len(db_id) > 200:
            return None
        if db_id not in self._in_folder:
            self._in_folder[db_id] = self._search(db_id)
        return self._in_folder[db_id]

    def _search(self, db_id: str) -> Path | None:
        folders = (self._location / db_id, self._location)
        paths = (folder / (db_id + suffix) for suffix in _SUFFIXES for folder in folders)
        return next((path for path in paths if path.is_file()), None)

    def describe(self, db_id: str) -> Database:
        path = self._paths[db_id]
        stamp = self._stamps[path] = _stamp(path)
        files = [Path(name) for name, *_ in stamp]
        is_settled = all(time.time_ns() - max(file[-2:]) > _SETTLED_NANOSECONDS for file in stamp)
        digest = (
            self._cache.remember(["sha256", json.dumps(stamp)], lambda: sha256(*files))
            if is_settled
            else sha256(*files)
        )
        key = ["schema", self.version, digest]
        return Database(
            digest, json.loads(self._cache.remember(key, lambda: _compare.sqlite_inspect(path)))
        )

    def run(
        self, queries: Sequence[Query], limits: Limits, jobs: int | None
    ) -> Generator[list[tuple[int, Execution]]]:
        paths = {db_id: str(path) for db_id, path in self._paths.items()}
        work = [(paths[query.db_id], query.sql) for query in queries]
        pool = _compare.SqlitePool(work, limits.to_json(), jobs)
        try:
            while (ended := pool.poll(_POLL_SECONDS)) is not None:
                for db_id in {queries[position].db_id for position, _ in ended}:
                    self._refuse_if_changed(self._paths[db_id])
                yield [(position, Execution(*fields)) for position, fields in ended]
        finally:
            pool.close()

    def _refuse_if_changed(self, path: Path) -> None:
        if _stamp(path) != self._stamps[path]:
            cause = "the database changed while it was being read; freeze against a copy"
            raise InputError("database_changed", cause, file=path)


def _stamp(path: Path) -> _Stamp:
    """What changes whenever the database's content does."""
    try:
        main = path.resolve()
        stats = [(file, file.stat()) for file in (main, _compare.sqlite_pending_log(path)) if file]
    except OSError as error:
        raise InputError.unreadable(path, error) from error
    # As root, SQLite sets a log's owner whenever it opens one, which moves its change time.
    return [
        (str(file), s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns if file == main else 0)
        for file, s in stats
    ]
