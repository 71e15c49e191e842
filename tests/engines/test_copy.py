"""Copying a SQLite database into another engine."""

from datetime import date, datetime

import pytest
from click.testing import CliRunner

import nlsql
from nlsql.cli.data import copy as command
from nlsql.engines.copy.database import copy_database

from support import make_database

ODD = """
CREATE TABLE "a ""b`; %s"(
    "Key" TEXT, "it's" INTEGER, price NUMERIC, picture BLOB, born DATE, seen DATETIME, vague DATE,
    PRIMARY KEY ("it's", "Key")
);
INSERT INTO "a ""b`; %s" VALUES
    ('é😀\\', 9223372036854775807, 1, x'00ff', '2024-02-29', '2024-02-29 12:00:00', '2023-02-30'),
    ('''); --', 1, 0.1, NULL, NULL, NULL, '2023-02-01');
CREATE TABLE Bare(n INT);
"""


def test_values_types_names_and_keys_arrive(engine):
    engine.create("odd")
    counts = copy_database(make_database("odd.sqlite", ODD), engine.url("{db_id}", admin=True))
    assert counts == {'a "b`; %s': 2, "bare" if engine.name == "postgresql" else "Bare": 0}
    table = '`a "b``; %s`' if engine.name == "mysql" else '"a ""b`; %s"'
    leap = date(2024, 2, 29), datetime(2024, 2, 29, 12)
    assert engine.run("odd", f"SELECT * FROM {table} ORDER BY 2") == [
        ("'); --", 1, 0.1, None, None, None, "2023-02-01"),
        ("é😀\\", 2**63 - 1, 1.0, b"\0\xff", *leap, "2023-02-30"),
    ]
    assert engine.run("odd", "SELECT * FROM Bare") == []
    with pytest.raises(engine.driver.IntegrityError):
        engine.run("odd", f"INSERT INTO {table} SELECT * FROM {table}")


def test_what_cannot_be_kept_is_warned_of(duckdb):
    script = """
        CREATE TABLE t(k TEXT PRIMARY KEY, mixed INT); INSERT INTO t VALUES (NULL, 1), ('a', 'n/a');
        CREATE VIEW v AS SELECT 1;
    """
    with pytest.warns(nlsql.InputWarning) as warnings:
        duckdb.create("loose", make_database("loose.sqlite", script))
    assert len(warnings) == 3
    assert duckdb.run("loose", "FROM t") == [(None, "1"), ("a", "n/a")]


def test_no_table_is_overwritten(engine):
    source = make_database("again.sqlite", "CREATE TABLE fresh(a); CREATE TABLE ITEM(a)")
    with pytest.raises(nlsql.InputError) as raised:
        copy_database(source, engine.url("shop", admin=True))
    assert raised.value.reason == "output_exists"
    assert engine.run("shop", "SELECT count(*) FROM item") == [(4,)]


def test_a_copy_that_fails_leaves_nothing_and_quotes_no_value(engine):
    script = (
        "CREATE TABLE a(n); CREATE TABLE b(t); INSERT INTO b VALUES (CAST(x'73656372ff' AS TEXT))"
    )
    engine.create("half")
    with pytest.raises(nlsql.InputError) as raised:
        copy_database(make_database("half.sqlite", script), engine.url("half", admin=True))
    assert "secr" not in str(raised.value)
    assert copy_database(
        make_database("a.sqlite", "CREATE TABLE a(n)"), engine.url("half", admin=True)
    )


def test_a_role_that_cannot_write_is_an_input_error(server):
    with pytest.raises(nlsql.InputError) as raised:
        copy_database(make_database("a.sqlite", "CREATE TABLE a(n)"), server.url("shop"))
    assert raised.value.reason == "copy_refused"
    assert "hunter2" not in str(raised.value)


def test_the_command_makes_a_file_that_can_be_frozen_on(duckdb, shop, execute):
    called = CliRunner().invoke(command, [str(shop), "new/shop.duckdb"])
    assert called.output == "Copied 4 rows in 1 table\n"
    assert execute("SELECT sum(price) FROM item", db="new/shop.duckdb")[0]["rows"] == [[16.75]]
