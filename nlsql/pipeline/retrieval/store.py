"""LanceDB tables in folders named after their inputs, so that a stale one is never opened.

A folder appears whole, by a rename, and is never written again. That is all that two processes,
or a kill, need. Like the cache, it only saves time: without it, the table is built in memory.
"""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from nlsql.engines.cache import cache_key
from nlsql.errors import needing_extra, warn
from nlsql.files.disk import sha256, temporary_beside

if TYPE_CHECKING:
    from lancedb import DBConnection
    from lancedb.table import Table

Build = Callable[["DBConnection", str], "Table"]
"""Creates a table of the given name."""

_TABLE = "cards"
_DIGEST_FILE = "SHA256"
_ABANDONED_SECONDS = 24 * 60 * 60


def open_table(directory: Path | None, inputs: Sequence[str], build: Build) -> "Table":
    """The table that `build` makes of `inputs`, which it makes only if `directory` lacks it."""
    # Lance logs notes of its own to stderr.
    os.environ.setdefault("LANCEDB_LOG", "error")
    with needing_extra("pipeline", "retrieval"):
        import lancedb

    if directory is not None:
        folder = directory.resolve() / "indexes" / cache_key([lancedb.__version__, *inputs]).hex()
        try:
            if folder.exists() and not _is_intact(folder):
                warn(f"the index {folder} was damaged, and is built again")
                _discard(folder)
            if not folder.exists():
                _publish(folder, lambda draft: build(lancedb.connect(draft), _TABLE))
            return lancedb.connect(folder).open_table(_TABLE)
        except (OSError, RuntimeError, ValueError) as error:
            warn(f"the index cannot be kept in {directory} ({error}); going on without it")
    return build(lancedb.connect("memory://"), _TABLE)


def _publish(folder: Path, build: Callable[[Path], object]) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _sweep(folder.parent)
    draft = temporary_beside(folder)
    try:
        draft.mkdir()
        build(draft)
        (draft / _DIGEST_FILE).write_text(_digest(draft), encoding="ascii")
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():  # If it is, another process was quicker, and built the same.
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _digest(folder: Path) -> str:
    return sha256(*sorted(path for path in folder.glob("*.lance/**/*") if path.is_file()))


def _is_intact(folder: Path) -> bool:
    """Lance notices a damaged file only when a search reads it, if at all."""
    recorded = folder / _DIGEST_FILE
    return recorded.is_file() and recorded.read_bytes() == _digest(folder).encode()


def _discard(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(temporary_beside(folder)), ignore_errors=True)


def _sweep(parent: Path) -> None:
    """Removes the drafts of killed runs. A recent one may be another process's."""
    for draft in parent.glob(".*.tmp"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(draft)
