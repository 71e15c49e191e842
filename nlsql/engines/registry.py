"""Chooses the engine for what `--db` names. A driver is imported only when it is chosen."""

import os

from nlsql.engines.cache import Cache
from nlsql.engines.connection import needing_driver
from nlsql.engines.drivers.sqlite import SqliteEngine
from nlsql.engines.execution import Engine
from nlsql.engines.url import PLACEHOLDER, ServerUrl, engine_of, path_of
from nlsql.errors import InputError, StrPath, needing_extra


def connect(db: StrPath, cache: Cache, data_version: str | None = None) -> Engine:
    """`data_version` stands for a live server's content. A file is known by its bytes."""
    text, named = os.fspath(db), engine_of(db)
    name = named or ("duckdb" if text.endswith(".duckdb") else "sqlite")
    if name == "sqlite":
        return SqliteEngine(path_of(db), cache, is_pattern=bool(named) or PLACEHOLDER in text)
    with needing_driver(name):
        if name == "duckdb":
            from nlsql.engines.drivers.duckdb import DuckdbEngine

            return DuckdbEngine(path_of(db), cache)

        from nlsql.engines.server import ServerEngine

        if name == "postgresql":
            from nlsql.engines.drivers.postgresql import PostgresqlSession

            return ServerEngine(ServerUrl.parse(text), PostgresqlSession, data_version)

        from nlsql.engines.drivers.mysql import MysqlSession

        return ServerEngine(ServerUrl.parse(text), MysqlSession, data_version)


def on_cluster(
    scheduler: str, local: Engine, db: StrPath | None, data_version: str | None, *, cache: bool
) -> Engine:
    """`local`, which `connect` gave for `db`, with its queries run by a Dask cluster's workers."""
    if db is None:
        raise InputError("missing_option", "--scheduler needs --db", option="db")
    with needing_extra("cluster", "--scheduler"):
        from nlsql.engines.cluster.engine import ClusterEngine
    return ClusterEngine(scheduler, local, db, data_version, cache=cache)


def connect_sqlite(db: StrPath, cache: Cache) -> SqliteEngine | None:
    """For work that only SQLite can do. `None` if `db` is another engine's; no server is called."""
    engine = connect(db, cache) if engine_of(db) in (None, "sqlite") else None
    return engine if isinstance(engine, SqliteEngine) else None
