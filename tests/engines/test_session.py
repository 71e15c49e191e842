"""A session finds and describes databases, and runs each query once."""

import pytest

import nlsql
from nlsql.engines.execution import Limits, Query
from nlsql.engines.session import open_session
from nlsql.sql.schema import Column, ForeignKey, Table

from support import make_database

PAIRS = """
CREATE TABLE pair(a INTEGER, b INTEGER, PRIMARY KEY (a, b));
CREATE TABLE use(x INTEGER, y INTEGER, FOREIGN KEY (x, y) REFERENCES pair(a, b));
"""


def test_a_query_runs_once_in_a_session_even_with_no_cache(shop):
    dice, one = Query("shop", "SELECT random()"), Query("shop", "SELECT 1")
    totals = set()
    with open_session(
        "db", limits=Limits(), cache=False, progress=lambda _, total: totals.add(total)
    ) as session:
        assert session.find(["shop", "absent"]) == {"shop": "shop"}
        assert (dice in session, session.databases) == (False, {})
        session.run([dice, dice])
        first = session[dice]
        session.run([one, dice])
        assert (session[dice], session[one].rows.kept, totals) == (first, b"[[1]]", {1})
        assert list(session.databases) == ["shop"]


@pytest.mark.parametrize("file", ["pairs.sqlite", "pairs.duckdb"])
def test_engines_describe_tables_in_the_same_types(file):
    if file.endswith(".sqlite"):
        make_database(file, PAIRS)
    else:
        import duckdb

        with duckdb.connect(file) as connection:
            connection.execute(PAIRS)
    a, b, x, y = (Column(name, "INTEGER") for name in "abxy")
    for _ in ("read", "cached"):
        with open_session(file, limits=Limits()) as session:
            (database,) = session.describe(session.find([None]).values()).values()
        assert database.tables == (
            Table("pair", (a, b), primary_key=("a", "b")),
            Table("use", (x, y), foreign_keys=(ForeignKey(("x", "y"), "pair", ("a", "b")),)),
        )


def test_with_no_db_nothing_is_found_and_a_scheduler_is_refused():
    with open_session(None, limits=Limits()) as session:
        assert session.find(["shop"]) == {}
    with (
        pytest.raises(nlsql.InputError, match="--scheduler needs --db"),
        open_session(None, limits=Limits(), scheduler="unused"),
    ):
        pass
