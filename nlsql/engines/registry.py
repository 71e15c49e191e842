"""Lists the engines, and chooses the one that `--db` names.

To add an engine, write a module in `drivers/` and give it an entry in `ENGINES`.
"""

import os
import re
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from nlsql.engines.cache import Cache
from nlsql.engines.clock import Clock
from nlsql.engines.execution import Engine
from nlsql.errors import InputError, StrPath, needing_extra


@dataclass(frozen=True, kw_only=True)
class EngineEntry:
    """What is known of an engine before its driver is imported."""

    name: str
    """As snapshots record it. It is also the scheme of the engine's URLs."""
    title: str
    """As people write it."""
    module: str
    """Defines `open_engine(db, cache, data_version) -> Engine`."""
    dialect: str
    """sqlglot's name for its SQL."""
    extra: str | None = None
    """The package's extra that installs its driver."""
    other_schemes: tuple[str, ...] = ()
    suffix: str | None = None
    """A path that ends in this is one of its files."""
    is_server: bool = False
    """Its URL names a server, not a file, and may hold a password."""
    takes_copies: bool = False
    """Its module also defines `open_copy_target(db, db_id) -> Target`, for `nlsql data copy`."""
    quote: str = '"'
    """The mark around a quoted name."""
    has_schemas: bool = False
    """It describes a table outside the default schema as `schema.table`."""

    def load(self) -> ModuleType:
        if self.extra is None:
            return import_module(self.module)
        with needing_extra(self.extra, self.name):
            return import_module(self.module)


SQLITE = EngineEntry(
    name="sqlite", title="SQLite", module="nlsql.engines.drivers.sqlite", dialect="sqlite"
)
ENGINES = [
    SQLITE,
    EngineEntry(
        name="postgresql",
        title="PostgreSQL",
        module="nlsql.engines.drivers.postgresql",
        dialect="postgres",
        extra="postgres",
        other_schemes=("postgres",),
        is_server=True,
        takes_copies=True,
        has_schemas=True,
    ),
    EngineEntry(
        name="mysql",
        title="MySQL",
        module="nlsql.engines.drivers.mysql",
        dialect="mysql",
        extra="mysql",
        other_schemes=("mariadb",),
        is_server=True,
        takes_copies=True,
        quote="`",
    ),
    EngineEntry(
        name="duckdb",
        title="DuckDB",
        module="nlsql.engines.drivers.duckdb",
        dialect="duckdb",
        extra="duckdb",
        suffix=".duckdb",
        takes_copies=True,
        has_schemas=True,
    ),
    EngineEntry(
        name="bigquery",
        title="BigQuery",
        module="nlsql.engines.drivers.bigquery",
        dialect="bigquery",
        extra="bigquery",
        is_server=True,
        quote="`",
        has_schemas=True,
    ),
]


def entry_named(name: str) -> EngineEntry:
    for entry in ENGINES:
        if entry.name == name:
            return entry
    known = ", ".join(entry.name for entry in ENGINES)
    raise InputError("unknown_engine", f"no engine is named {name}; there are {known}")


def entry_for(db: StrPath) -> EngineEntry:
    """A URL's engine goes by its scheme, and a path's by its suffix. Any other path is SQLite's."""
    text = os.fspath(db)
    # SQLAlchemy's URLs name a driver after a plus sign.
    scheme = re.match(r"([A-Za-z]\w+)(?:\+\w+)?:(//?)", text)
    if not (scheme or re.search(r"(?i)://|\b(password|pwd)\s*=", text)):
        return next((e for e in ENGINES if e.suffix and text.endswith(e.suffix)), SQLITE)
    for entry in ENGINES:
        if scheme and scheme[2] == "//" and scheme[1].lower() in (entry.name, *entry.other_schemes):
            return entry
    known = ", ".join(f"{entry.name}://" for entry in ENGINES)
    raise InputError("unknown_engine", f"a URL must start with one of {known}", option="db")


def connect(
    db: StrPath, cache: Cache, data_version: str | None = None, clock: Clock | None = None
) -> Engine:
    """`data_version` stands for a live server's content. A file is known by its bytes."""
    engine: Engine = entry_for(db).load().open_engine(db, cache, data_version)
    if clock and clock.recorded:
        engine.pin(clock)
    return engine
