"""SQLite, DuckDB, PostgreSQL, MySQL and MariaDB pass the conformance suite."""

import pytest

import nlsql
from nlsql.engines import pool

from conformance import exceptions_of
from support import ENDLESS, make_database

every_check = pytest.mark.parametrize("check", nlsql.Conformance.CHECKS)
WRITES = ["CREATE TEMPORARY TABLE t(a INT)"]
WRITES += ["WITH a AS (SELECT 1) UPDATE item SET price = 0"]


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(pool, "_RECONNECT_PAUSES", (0.01, 0.01))


def on_server(server, **options):
    sleeps = server.busy.replace("'reader'", f"'{server.admin}'")
    sleeps += f" AND {'query' if server.name == 'postgresql' else 'info'} LIKE 'SELECT 1 %(600)'"
    return nlsql.Conformance(
        url=server.url("shop", admin=True),
        table="item",
        is_running=lambda: server.run(None, sleeps) != [(0,)],
        outage=server.stopped,
        **options,
    )


@every_check
def test_sqlite(check):
    nlsql.Conformance(
        url=str(make_database("shop.sqlite")),
        table="item",
        slow_query=ENDLESS,
        writes=WRITES,
        spellings={"timezone": "SELECT date('now', 'localtime')"},
        exceptions=exceptions_of("SQLite"),
    ).check(check)


@every_check
def test_duckdb(duckdb, check):
    writes = ["TRUNCATE item", "COPY item TO 'a'", "EXPORT DATABASE 'a'", "ATTACH 'a' AS other"]
    nlsql.Conformance(
        url=duckdb.url("shop"),
        table="item",
        slow_query="SELECT max(hash(i)) FROM range(1000000000000) r(i)",
        writes=[*WRITES, *writes],
        exceptions=exceptions_of("DuckDB"),
    ).check(check)


@every_check
def test_postgresql(postgresql, check):
    file = postgresql.folder / "stolen"
    writes = [
        "WITH gone AS (DELETE FROM item RETURNING 1) SELECT * FROM gone",
        "SELECT * INTO other FROM item",
        "COMMIT; DROP TABLE item",
        "TRUNCATE item",
        f"/* /* */ SELECT */ COPY item TO '{file}'",
        f"-- a\rCOPY item TO '{file}' --\nSELECT",
    ]
    on_server(
        postgresql,
        slow_query="SELECT 1 FROM pg_sleep(600)",
        writes=[*WRITES, *writes],
        spellings={"binary": r"SELECT '\x00ff'::bytea"},
        exceptions=exceptions_of("PostgreSQL"),
    ).check(check)
    assert not file.exists()


@every_check
@pytest.mark.parametrize("name", ["MySQL", "MariaDB"])
def test_mysql(request, name, check):
    server = request.getfixturevalue(name.lower())
    file = server.folder / "stolen"
    writes = [f"SELECT 1 INTO OUTFILE '{file}'", f"SELECT 1--1 /*! INTO */ DUMPFILE '{file}'"]
    on_server(
        server,
        slow_query="SELECT 1 + SLEEP(600)",
        writes=[*WRITES, *writes, "COMMIT; DROP TABLE item", "TRUNCATE item"],
        exceptions=exceptions_of(name),
    ).check(check)
    assert not file.exists()
