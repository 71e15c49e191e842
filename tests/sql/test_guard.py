"""The validity guard, on SQL that means harm and on SQL that only looks so."""

import json
import sqlite3
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlsql import InputError
from nlsql.sql.guard import violation

from support import MINI_DEV, SHOP

VALID = [
    "select 1;",
    "/* DROP TABLE item; */ SELECT 1; -- DELETE",
    "SELECT 'a''; DROP TABLE item; --'",
    'SELECT "delete", [x;y], `update` FROM item',
    "SELECT replace(name, 'a', 'b'), sleep FROM item",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
    "SELECT 1 EXCEPT SELECT 2",
    "VALUES (1), (2)",
]
REFUSED = {
    "empty": ["", " ;; ", "-- SELECT 1"],
    "several_statements": [
        "SELECT 1; SELECT 2",
        "SELECT 1 --\n; DROP TABLE item",
        r"SELECT 'a\'; DROP TABLE item; --'",
        "SELECT 1 /* /* */; DROP TABLE item; -- */",
    ],
    "not_a_query": [
        "dElEtE FROM item",
        "REPLACE INTO item SELECT * FROM item",
        "WITH t AS (SELECT 1) DELETE FROM item",
        "WITH t AS (SELECT 1) UPDATE item SET price = 0 RETURNING id",
        "WITH t AS (SELECT 1) INSERT INTO item(id) SELECT 9",
        "CREATE TEMP TABLE t AS SELECT 1",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'copy.db'",
        "PRAGMA writable_schema = 1",
        "EXPLAIN SELECT 1",
        "FROM item",
        "I cannot answer that",
    ],
    "side_effect": [
        "SELECT load_extension('x')",
        "SELECT 1 WHERE 1 IN (SELECT \"WriteFile\"('x', 'y'))",
        "SELECT * FROM fsdir('.')",
    ],
    "unparsed": [
        "SELECT",
        "SELECT 'open",
        "SELECT 1\0",
        "SELECT " + "(" * 5000 + "1" + ")" * 5000,
        "SELECT " + "1, " * 100_000 + "1",
    ],
}


@pytest.mark.parametrize("sql", VALID)
def test_one_query_is_valid_whatever_its_strings_and_comments_say(sql):
    assert violation(sql) is None


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        pytest.param(sql, kind, id=ascii(sql[:40]))
        for kind, texts in REFUSED.items()
        for sql in texts
    ],
)
def test_anything_else_is_refused_with_a_reason(sql, expected):
    assert violation(sql) == expected
    assert violation(sql).message


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgresql", "WITH gone AS (DELETE FROM item RETURNING *) SELECT * FROM gone"),
        ("postgresql", "WITH t AS (UPDATE item SET id = 1 RETURNING *) SELECT 1"),
        ("postgresql", "SELECT * INTO copy FROM item"),
        ("postgresql", "SELECT * FROM item FOR UPDATE"),
        ("postgresql", "SELECT pg_catalog.set_config('transaction_read_only', 'off', false)"),
        ("postgresql", "SELECT nextval('ids')"),
        ("postgresql", "SELECT * FROM pg_sleep(9)"),
        ("postgresql", "SELECT $$'$$; DROP TABLE item; --'"),
        ("mysql", "SELECT 1 /*!50000 INTO OUTFILE 'x' */"),
        ("mysql", "SELECT 1 INTO OUTFILE 'x'"),
        ("mysql", "SELECT 1--1; DROP TABLE item"),
        ("mysql", "SELECT @kept := 1"),
        ("mysql", "SELECT SLEEP(9)"),
        ("duckdb", "SELECT * FROM read_csv('x.csv')"),
    ],
)
def test_other_engines_have_their_own_ways_to_do_harm(dialect, sql):
    assert violation(sql, dialect) is not None


def test_an_unknown_dialect_is_not_guessed():
    with pytest.raises(InputError, match="klingon"):
        violation("SELECT 1", "klingon")


PIECES = [
    *("SELECT 1", "SELECT * FROM item", "WITH t AS (SELECT 1)", "DELETE FROM item", "UNION"),
    *("UPDATE item SET id = 9", "DROP TABLE item", ";", "--", "/*", "*/", "\n", "\r", "#"),
    *("'", '"', "`", "[", "]", "\\", "(", ")", "{#", "#}"),
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=7))
def test_sqlite_only_reads_when_it_runs_what_the_guard_passed(pieces):
    sql = " ".join(["SELECT 1", *pieces])
    if violation(sql) is None:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(SHOP)
            before = list(connection.iterdump())
            with suppress(sqlite3.Error):
                connection.executescript(sql)
            assert list(connection.iterdump()) == before


@pytest.mark.parametrize("hidden", ["{# ; DROP TABLE item; #}", "-- \r'\n; DROP TABLE item; --'"])
def test_what_only_the_parser_takes_for_a_comment_hides_nothing(hidden):
    assert violation(f"SELECT 1 {hidden}") is not None


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("dialect", ["sqlite", "postgresql", "mysql"])
def test_published_gold_is_valid(dialect):
    gold = json.loads((MINI_DEV / f"mini_dev_{dialect}.json").read_bytes())
    assert [q["question_id"] for q in gold[::5] if violation(q["SQL"], dialect)] == []
