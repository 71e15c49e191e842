"""Chooses the engine for what `--db` names."""

import os
import re
from pathlib import Path

from nlsql.engines.cache import Cache
from nlsql.engines.execution import Engine
from nlsql.engines.sqlite import SqliteEngine
from nlsql.errors import InputError, StrPath


def connect(db: StrPath, cache: Cache) -> Engine:
    # Only the scheme is ever repeated: the rest of a URL may hold a password.
    if scheme := re.match(r"([A-Za-z][\w+]+)://?", os.fspath(db)):
        cause = f"{scheme[1]} URLs are not supported; give a SQLite file or a folder of them"
        raise InputError("unknown_engine", cause, option="db")
    return SqliteEngine(Path(db), cache)
