"""Whatever the SQL and the schema, every command that reads them comes to an end, and answers."""

import sqlite3
from contextlib import suppress

import pytest

from nlsql.sql.guard import Violation, violation

from faults.mutation import draws, with_words_damaged
from support import make_database, write_jsonl

QUERIES = [
    "SELECT name || ' ' || kind AS n FROM item WHERE kind = 'Tool' ORDER BY n DESC LIMIT 1",
    "SELECT kind, count(DISTINCT name), round(sum(id) / count(*), 2) FROM item GROUP BY 1",
    "SELECT i.name FROM item i JOIN sale s ON s.item = i.id WHERE s.day > '2024-01-31' LIMIT 1, 2",
    "SELECT DISTINCT name FROM item WHERE id NOT IN (SELECT n FROM sale WHERE n BETWEEN 1 AND 3)",
    "WITH w(a) AS (SELECT max(price) FROM item) SELECT name FROM item, w WHERE price = a",
    "SELECT id FROM item WHERE name LIKE 'a%' UNION SELECT n FROM sale ORDER BY 1 LIMIT 2",
    "SELECT CASE WHEN price IS NULL THEN 0 ELSE CAST(price AS INT) END FROM dear ORDER BY price",
    "SELECT item, rank() OVER (ORDER BY n) FROM sale WHERE strftime('%Y', day) = \"2024\"",
    "SELECT item FROM sale WHERE substr(day, 1, 4) > 2000 GROUP BY item HAVING count(*) >= 2",
]
SCHEMA = [
    "CREATE TABLE item(id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE, "
    "kind VARCHAR(8) DEFAULT 'x' CHECK (kind IN ('tool', 'part')), price REAL CHECK (price > 0))",
    "CREATE TABLE sale(item INT REFERENCES item(id), day DATE, n INT, twice AS (n * 2), "
    "PRIMARY KEY (item, day), FOREIGN KEY (n) REFERENCES sale(n)) WITHOUT ROWID",
    "CREATE VIEW dear AS SELECT * FROM item WHERE price > 1",
    "CREATE UNIQUE INDEX once ON sale(day, abs(n)) WHERE n > 1",
    "INSERT INTO item VALUES (1, 'awl', 'tool', 4.5), (2, 'bolt', 'part', NULL)",
    "INSERT INTO sale VALUES (1, '2024-02-29', 2), (1, '2023-01-01', 1)",
]
ON_DATABASE = "--db shop.sqlite --jobs 1"
COMMANDS = [
    f"nlsql freeze --pred run.jsonl --out out --timeout 0.2 {ON_DATABASE}",
    f"nlsql freeze --pred run.jsonl --out spider --timeout 0.2 --rule spider {ON_DATABASE}",
    "nlsql score out/run.jsonl --rule strict --metrics",
    "nlsql-gate --responses out/run.jsonl",
    "nlsql diagnose out/run.jsonl",
    "nlsql diagnose out/run.jsonl --question 1",
    "nlsql report out/run.jsonl --out report.html",
    f"nlsql ceiling out/run.jsonl {ON_DATABASE}",
    f"nlsql check-gold --gold run.jsonl --timeout 0.2 {ON_DATABASE}",
    f"nlsql probe out/run.jsonl --variants 10 {ON_DATABASE}",
]


def write_run(queries):
    """Each query is a gold with a matching answer, and then a wrong answer."""
    questions = [
        {"gold_sql": gold, "candidates": [{"sql": answer}]}
        for sql in queries
        for gold, answer in [(sql, f"SELECT * FROM ({sql})"), (QUERIES[0], sql)]
    ]
    write_jsonl("run.jsonl", questions)


def nested(opening, closing, depth, core="id"):
    return opening * depth + core + closing * depth


def selecting(expression):
    return f"SELECT {expression} FROM item"


EXTREMES = {
    "brackets": selecting(nested("(", ")", 60_000)),
    "subqueries": nested("SELECT id FROM (", ")", 500, "item"),
    "calls": selecting(nested("date(", ")", 30)),
    "types": selecting(nested("STRUCT(", ")", 30, "id +")),
    "joins": "SELECT id FROM item" + "".join(f" JOIN (SELECT 1) t{n}" for n in range(30)),
    "sums": selecting("id" + " + 0" * 900),
    "divisions": selecting("id" + " / 1" * 150),
    "unions": selecting("id") + " UNION SELECT 1" * 490,
    "postfixes": selecting("id" + " NOTNULL" * 1500),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_extreme_sql(attempt, name):
    make_database("shop.sqlite", ";".join(SCHEMA))
    write_run([EXTREMES[name]])
    assert [line for line in COMMANDS if attempt(line, name) != 0] == []


def test_sql_that_makes_the_guards_parser_backtrack_is_not_valid():
    assert violation(EXTREMES["calls"]) is Violation.UNPARSED
    assert violation(selecting(nested("date(", ")", 6))) is None


def test_damaged_queries(attempt):
    make_database("shop.sqlite", ";".join(SCHEMA))
    for rng in draws(1):
        queries = [with_words_damaged(sql, QUERIES, rng) for sql in QUERIES * 8]
        write_run(queries)
        assert [line for line in COMMANDS if attempt(line, queries) != 0] == []


def test_damaged_schemas(attempt, tmp_path):
    write_run(QUERIES)
    for rng in draws(10):
        (tmp_path / "shop.sqlite").unlink(missing_ok=True)
        made = []
        for statement in SCHEMA:
            for sql in [*(with_words_damaged(statement, SCHEMA, rng) for _ in range(3)), statement]:
                with suppress(sqlite3.Error):
                    make_database("shop.sqlite", sql)
                    made.append(sql)
                    break
        assert [attempt(line, made) for line in (COMMANDS[0], COMMANDS[-1])] == [0, 0]
