"""Databases that are files: where each is, what identifies it, and whether it has changed."""

import json
import time
from abc import abstractmethod
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nlsql.engines.cache import Cache
from nlsql.engines.execution import Batch, Engine, Limits, Query
from nlsql.engines.url import PLACEHOLDER
from nlsql.errors import InputError
from nlsql.files.disk import sha256

# A file system's clock may be this coarse, so a newer file could change and keep its times.
_SETTLED_NANOSECONDS = 3 * 10**9
_CHANGED = "the database changed while it was being read; freeze against a copy"


class _Stamp(NamedTuple):
    """What changes whenever a file's content does. No program can set the time `changed`."""

    file: str
    inode: int
    size: int
    modified: int
    changed: int


def is_file_name(db_id: str) -> bool:
    """Whether it can stand in a path without leading out of the folder."""
    return Path(db_id).name == db_id and db_id != ".." and len(db_id) <= 200


class FileEngine(Engine):
    """Knows a database by its bytes, and stops the run if they change.

    `location` is one file that serves every question, or a path that holds `{db_id}`.
    """

    def __init__(self, location: Path, cache: Cache) -> None:
        self._location = location
        self._cache = cache
        self._paths: dict[str, Path] = {}
        self._other_files: dict[Path, list[Path]] = {}
        """What a database reads besides its own file. Each must have been given to `_digest`."""
        self._stamps: dict[Path, list[_Stamp]] = {}
        self._digests: dict[Path, str] = {}

    def find(self, db_ids: Sequence[str | None]) -> dict[str | None, str]:
        found, is_alone = {}, len(set(db_ids) - {None}) <= 1
        for db_id in db_ids:
            if path := self._locate(db_id, is_alone=is_alone):
                found[db_id] = db_id or path.stem
                self._paths[found[db_id]] = path
        return found

    def path(self, db_id: str) -> Path:
        """The file of a database that `find` has found."""
        return self._paths[db_id]

    def run(self, queries: Sequence[Query], limits: Limits, jobs: int | None) -> Generator[Batch]:
        with closing(self._execute(queries, limits, jobs)) as batches:
            for batch in batches:
                self._require_unchanged(queries[position] for position, _ in batch)
                yield batch

    def _require_unchanged(self, queries: Iterable[Query]) -> None:
        for path in {self._paths[query.db_id] for query in queries}:
            for file in (path, *self._other_files.get(path, ())):
                if _lasting(self._stamp(file)) != _lasting(self._stamps[file]):
                    raise InputError("database_changed", _CHANGED, file=file)

    def has_changed(self) -> bool:
        try:
            return any(
                _lasting(self._stamp(file)) != _lasting(then) for file, then in self._stamps.items()
            )
        except InputError:
            return True

    @abstractmethod
    def _execute(
        self, queries: Sequence[Query], limits: Limits, jobs: int | None
    ) -> Generator[Batch]:
        """As `Engine.run`."""

    @abstractmethod
    def _pending_log(self, path: Path) -> Path | None:
        """The file that holds changes which are not yet in the database's own."""

    def _locate(self, db_id: str | None, *, is_alone: bool) -> Path | None:
        """The file of `db_id`, if it exists. `is_alone` if the run names no other database."""
        if PLACEHOLDER not in str(self._location):
            if not self._location.is_file():
                raise InputError("missing_database", "no such database file", file=self._location)
            return self._location
        if not (db_id and is_file_name(db_id)):
            return None
        path = Path(str(self._location).replace(PLACEHOLDER, db_id))
        return path if path.is_file() else None

    def _digest(self, path: Path) -> str:
        if path not in self._digests:
            stamp = self._stamps[path] = self._stamp(path)
            compute = partial(sha256, *(Path(own.file) for own in stamp))
            newest = max(max(own.modified, own.changed) for own in stamp)
            if time.time_ns() - newest > _SETTLED_NANOSECONDS:
                self._digests[path] = self._cache.remember(["sha256", json.dumps(stamp)], compute)
            else:
                self._digests[path] = compute()
        return self._digests[path]

    def _stamp(self, path: Path) -> list[_Stamp]:
        """That of the file, and then that of its log."""
        try:
            main = path.resolve()
            stats = [(file, file.stat()) for file in (main, self._pending_log(path)) if file]
        except OSError as error:
            raise InputError.unreadable(path, error) from error
        return [
            _Stamp(str(file), s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns)
            for file, s in stats
        ]


def _lasting(stamps: list[_Stamp]) -> list[_Stamp]:
    """As root, SQLite sets a log's owner whenever it opens one, which moves its change time."""
    return [stamps[0], *(log._replace(changed=0) for log in stamps[1:])]
