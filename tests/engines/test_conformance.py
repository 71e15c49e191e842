"""SQLite, DuckDB, PostgreSQL, MySQL and MariaDB pass the conformance suite."""

import pytest

import nlsql
from nlsql.engines import pool

from support import ENDLESS, make_database

every_check = pytest.mark.parametrize("check", nlsql.Conformance.CHECKS)
WRITES = ["CREATE TEMPORARY TABLE t(a INT)"]
WRITES += ["WITH a AS (SELECT 1) UPDATE item SET price = 0"]
EMBEDDED = {"lost_connection": "It runs in our process, with no connection to lose"}
MICROSECONDS = {"nanoseconds": "Its timestamps stop at microseconds"}
EXCEPTIONS = {
    "SQLite": EMBEDDED
    | dict.fromkeys(
        ["decimal", "date", "timestamp", "timestamp_with_zone", "nanoseconds", "array", "struct"],
        "It has only integers, floats, text and blobs",
    ),
    "DuckDB": EMBEDDED,
    "PostgreSQL": MICROSECONDS | {"struct": "A `ROW` has no names, and comes as a list of texts"},
    "MySQL, MariaDB": MICROSECONDS
    | dict.fromkeys(["timestamp_with_zone", "array", "struct"], "It has no such type"),
}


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
        exceptions=EXCEPTIONS["SQLite"],
    ).check(check)


@every_check
def test_duckdb(duckdb, check):
    writes = ["TRUNCATE item", "COPY item TO 'a'", "EXPORT DATABASE 'a'", "ATTACH 'a' AS other"]
    nlsql.Conformance(
        url=duckdb.url("shop"),
        table="item",
        slow_query="SELECT max(hash(i)) FROM range(1000000000000) r(i)",
        writes=[*WRITES, *writes],
        exceptions=EXCEPTIONS["DuckDB"],
    ).check(check)


@every_check
def test_postgresql(postgresql, check):
    on_server(
        postgresql,
        slow_query="SELECT 1 FROM pg_sleep(600)",
        writes=WRITES,
        spellings={"binary": r"SELECT '\x00ff'::bytea"},
        exceptions=EXCEPTIONS["PostgreSQL"],
    ).check(check)


@every_check
@pytest.mark.parametrize("name", ["mysql", "mariadb"])
def test_mysql(request, name, check):
    on_server(
        request.getfixturevalue(name),
        slow_query="SELECT 1 + SLEEP(600)",
        writes=WRITES,
        exceptions=EXCEPTIONS["MySQL, MariaDB"],
    ).check(check)
