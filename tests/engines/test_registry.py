"""An engine is one module and one entry, and nothing unknown is taken for a known one."""

import pytest
from sqlglot import Dialect

import nlsql
from nlsql.engines.registry import ENGINES, entry_for, entry_named
from nlsql.sql.parse import sqlglot_dialect


@pytest.mark.parametrize(
    ("db", "name"),
    [
        ("data", "sqlite"),
        ("C:\\data\\shop.db", "sqlite"),
        ("sqlite:///shop.duckdb", "sqlite"),
        ("shop.duckdb", "duckdb"),
        ("duckdb:///shop.db", "duckdb"),
        ("postgres:///shop", "postgresql"),
        ("PostgreSQL+psycopg:///shop", "postgresql"),
        ("mysql:///shop.duckdb", "mysql"),
        ("mariadb+pymysql:///shop", "mysql"),
    ],
)
def test_a_scheme_or_else_a_suffix_chooses_the_engine(db, name):
    assert entry_for(db).name == name


@pytest.mark.parametrize("db", ["oracle:///shop", "oracle:///shop.duckdb", "mysql:/shop"])
def test_an_unknown_scheme_is_refused_with_the_known_ones(execute, db):
    with pytest.raises(nlsql.InputError) as raised:
        execute("SELECT 1", db=db)
    assert raised.value.reason == "unknown_engine"
    assert all(f"{entry.name}://" in str(raised.value) for entry in ENGINES)


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(nlsql.InputError, match="oracle; there are sqlite, postgresql, mysql"):
        entry_named("oracle")


@pytest.mark.parametrize("entry", ENGINES, ids=lambda entry: entry.name)
def test_an_entry_agrees_with_its_module_and_with_sqlglot(entry):
    assert hasattr(entry.load(), "open_copy_target") == entry.takes_copies
    assert sqlglot_dialect(entry.name) == entry.dialect
    assert entry.quote == Dialect.get_or_raise(entry.dialect).IDENTIFIER_START
