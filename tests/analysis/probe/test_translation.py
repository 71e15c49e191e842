"""What sqlglot does not translate for SQLite has the value that the engine gives it."""

import sqlite3
from contextlib import closing

import pytest

from nlsql.analysis.probe.translated.to_sqlite import translate_expressions

DAY = "CAST('2024-05-15' AS DATE)"


@pytest.mark.parametrize(
    ("dialect", "sql", "value"),
    [
        ("postgres", f"EXTRACT(QUARTER FROM {DAY})", 2),
        ("postgres", f"DATE_TRUNC('week', {DAY})", "2024-05-13"),
        ("postgres", f"DATE_TRUNC('quarter', {DAY})", "2024-04-01"),
        ("postgres", f"{DAY} - INTERVAL '2 weeks'", "2024-05-01"),
        ("postgres", f"{DAY} + INTERVAL '3 hours'", "2024-05-15 03:00:00"),
        ("postgres", "'2024-05-15 10:00:00'::timestamp", "2024-05-15 10:00:00"),
        ("postgres", "TO_DATE('2024-05-15', 'YYYY-MM-DD')", "2024-05-15"),
        ("postgres", "TO_TIMESTAMP(86400)", "1970-01-02 00:00:00"),
        ("postgres", "'Ab' LIKE 'a%'", 0),
        ("postgres", "'Ab' NOT LIKE 'A_'", 0),
        ("postgres", "'Ab' ILIKE 'a%'", 1),
        ("postgres", "'b' = ANY ((ARRAY['a'::varchar, 'b'::varchar])::text[])", 1),
        ("postgres", "2 <> ALL (ARRAY[1, 2])", 0),
        ("postgres", "RIGHT('abc', 2) || LEFT('abc', 1)", "bca"),
        ("mysql", "'Ab' LIKE 'a%'", 1),
        ("mysql", f"YEAR({DAY})", 2024),
        ("mysql", f"DATE_SUB({DAY}, INTERVAL 1 MONTH)", "2024-04-15"),
        ("mysql", f"DATEDIFF({DAY}, '2024-05-01')", 14),
        ("duckdb", f"DATE_TRUNC('month', {DAY})", "2024-05-01"),
        ("duckdb", "1 / 2", 0.5),
    ],
)
def test_an_expression_keeps_its_value(dialect, sql, value):
    with closing(sqlite3.connect(":memory:")) as connection:
        translated = translate_expressions(sql, dialect)
        assert connection.execute(f"SELECT {translated}").fetchall() == [(value,)]
