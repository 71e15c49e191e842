"""Lists the engines, and chooses the one that `--db` names.

To add an engine, write a module in `drivers/` and give it an entry in `ENGINES`. Other packages
add theirs as plug-ins, which are looked for only when a name is none of ours.
"""

import os
import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from nlsql.engines.cache import Cache
from nlsql.engines.catalog import quoted
from nlsql.engines.clock import Clock
from nlsql.engines.execution import Engine
from nlsql.errors import InputError, StrPath, needing_extra

if TYPE_CHECKING:
    from nlsql.engines.plugin import Installed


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
    bills_bytes: bool = False
    """Its engine is `Metered`."""
    plugin: "Installed | None" = None

    @property
    def recorded_dialect(self) -> str:
        """As a snapshot's questions name it, for a reader that may lack the plug-in."""
        return self.dialect if self.plugin else self.name

    def quoted(self, name: str) -> str:
        return quoted(name, self.quote)

    def quoted_table(self, name: str) -> str:
        """`name` is as the engine describes the table."""
        return ".".join(map(self.quoted, name.split(".", 1) if self.has_schemas else [name]))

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
        name="snowflake",
        title="Snowflake",
        module="nlsql.engines.drivers.snowflake",
        dialect="snowflake",
        extra="snowflake",
        is_server=True,
        has_schemas=True,
    ),
    EngineEntry(
        name="bigquery",
        title="BigQuery",
        module="nlsql.engines.drivers.bigquery",
        dialect="bigquery",
        extra="bigquery",
        bills_bytes=True,
        is_server=True,
        quote="`",
        has_schemas=True,
    ),
    EngineEntry(
        name="trino",
        title="Trino",
        module="nlsql.engines.drivers.trino",
        dialect="trino",
        extra="trino",
        is_server=True,
        has_schemas=True,
    ),
]


def entry_named(name: str) -> EngineEntry:
    for entry in ENGINES:
        if entry.name == name:
            return entry
    if plugin := _plugin_named(name):
        return plugin
    known = ", ".join(_names())
    raise InputError("unknown_engine", f"no engine is named {name}; there are {known}")


def entry_for(db: StrPath) -> EngineEntry:
    """A URL's engine goes by its scheme, and a path's by its suffix. Any other path is SQLite's."""
    text = os.fspath(db)
    # SQLAlchemy's URLs name a driver after a plus sign.
    scheme = re.match(r"([A-Za-z][\w-]+)(?:\+\w+)?:(//?)", text)
    if not (scheme or re.search(r"(?i)://|\b(password|pwd)\s*=", text)):
        return next((e for e in ENGINES if e.suffix and text.endswith(e.suffix)), SQLITE)
    if scheme and scheme[2] == "//":
        name = scheme[1].lower()
        ours = next((e for e in ENGINES if name in (e.name, *e.other_schemes)), None)
        if entry := ours or _plugin_named(name):
            return entry
    known = ", ".join(f"{name}://" for name in _names())
    cause = f"a URL must start with one of {known}; any other engine needs its plug-in"
    raise InputError("unknown_engine", cause, option="db")


@cache
def _plugin_named(name: str) -> EngineEntry | None:
    from sqlglot import Dialect

    from nlsql.engines.plugin import load_plugin

    if not (installed := load_plugin(name)):
        return None
    dialect = installed.connect.dialect
    return EngineEntry(
        name=name,
        title=Dialect.get_or_raise(dialect).__class__.__name__,
        module="nlsql.engines.drivers.plugin",
        dialect=dialect,
        is_server=True,
        quote="`" if Dialect.get_or_raise(dialect).IDENTIFIER_START == "`" else '"',
        has_schemas=True,
        plugin=installed,
    )


def _names() -> list[str]:
    from nlsql.engines.plugin import installed_names

    return list(dict.fromkeys([*(entry.name for entry in ENGINES), *installed_names()]))


def connect(
    db: StrPath, cache: Cache, data_version: str | None = None, clock: Clock | None = None
) -> Engine:
    """`data_version` stands for a live server's content. A file is known by its bytes."""
    engine: Engine = entry_for(db).load().open_engine(db, cache, data_version)
    if clock and clock.recorded:
        engine.pin(clock)
    return engine
