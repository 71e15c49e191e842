"""Databases that are files: where each is, what identifies it, and whether it has changed."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from nlsql.engines.cache import Cache
from nlsql.engines.url import PLACEHOLDER
from nlsql.errors import InputError
from nlsql.files.disk import sha256

# A file system's clock may be this coarse, so a newer file could change and keep its times.
_SETTLED_NANOSECONDS = 3 * 10**9

_Stamp = list[tuple[str, int, int, int, int]]


def is_file_name(db_id: str) -> bool:
    """Whether it can stand in a path without leading out of the folder."""
    return Path(db_id).name == db_id and db_id != ".." and len(db_id) <= 200


def file_for(template: Path, db_id: str | None) -> Path | None:
    """The file of `db_id`, if it exists. A path with no `{db_id}` serves every question."""
    if PLACEHOLDER not in str(template):
        if not template.is_file():
            raise InputError("missing_database", "no such database file", file=template)
        return template
    if not (db_id and is_file_name(db_id)):
        return None
    path = Path(str(template).replace(PLACEHOLDER, db_id))
    return path if path.is_file() else None


class Contents:
    """Identifies files by their bytes, with those of the log that `pending_log` finds."""

    def __init__(self, cache: Cache, pending_log: Callable[[Path], Path | None]) -> None:
        self._cache = cache
        self._pending_log = pending_log
        self._stamps: dict[Path, _Stamp] = {}

    def digest(self, path: Path) -> str:
        stamp = self._stamps[path] = self._stamp(path)
        files = [Path(name) for name, *_ in stamp]
        if all(time.time_ns() - max(file[-2:]) > _SETTLED_NANOSECONDS for file in stamp):
            return self._cache.remember(["sha256", json.dumps(stamp)], lambda: sha256(*files))
        return sha256(*files)

    def refuse_if_changed(self, path: Path) -> None:
        """Raises if the file is no longer the one whose digest was taken."""
        if self._stamp(path) != self._stamps[path]:
            cause = "the database changed while it was being read; freeze against a copy"
            raise InputError("database_changed", cause, file=path)

    def _stamp(self, path: Path) -> _Stamp:
        """What changes whenever the database's content does."""
        try:
            main = path.resolve()
            stats = [(file, file.stat()) for file in (main, self._pending_log(path)) if file]
        except OSError as error:
            raise InputError.unreadable(path, error) from error
        # As root, SQLite sets a log's owner whenever it opens one, which moves its change time.
        return [
            (str(file), s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns if file == main else 0)
            for file, s in stats
        ]
