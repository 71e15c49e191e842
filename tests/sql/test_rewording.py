"""Which texts are taken for the same query. The engines and the probe are the oracles."""

import json
import random
import re
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

import nlsql
from nlsql import _core
from nlsql.sql.schema import Column, Table

from rewording import BENCHMARKS, EQUIVALENCES, MUTATIONS, REWORDINGS, golds, questions
from support import BIRD, write_jsonl

COLUMNS = {"t": ["a", "b", "c"], "u": ["a", "d"], "v": ["Up", "up2"]}
TABLES = [
    Table(name, tuple(Column(column, "int") for column in columns), (), ())
    for name, columns in COLUMNS.items()
]


def joined(queries, dialect="sqlite", tables=TABLES):
    """The groups of two or more texts that share a key."""
    groups, sketches = defaultdict(list), defaultdict(set)
    keys = _core.rewording_keys(queries, dialect, tables)
    for sql, (sketch, key) in zip(queries, keys, strict=True):
        if key is not None:
            groups[key].append(sql)
            sketches[key].add(sketch)
    assert [groups[key] for key in groups if len(sketches[key]) > 1] == []
    return [group for group in groups.values() if len(group) > 1]


def listed_pairs():
    for section in Path(__file__).with_name("rewordings.txt").read_text().split("\n== ")[1:]:
        heading, _, body = section.partition("\n")
        expected, *words = heading.split()
        for pair in body.strip().split("\n\n"):
            yield pytest.param(pair.splitlines(), expected == "same:", words, id=pair[:70])


@pytest.mark.parametrize(("pair", "is_same", "words"), list(listed_pairs()))
def test_listed_pairs(pair, is_same, words):
    for dialect in sorted(set(words) - {"bare"}):
        for tables in [TABLES, []] if "bare" in words else [TABLES]:
            assert bool(joined(pair, dialect, tables)) == is_same, (dialect, bool(tables))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT " + "(" * 3000 + "1" + ")" * 3000,
        "SELECT " + "NOT " * 7000 + "1",
        "SELECT " + "- " * 7000 + "1",
        "SELECT * FROM (" * 1500 + "SELECT 1" + ")" * 1500,
        "SELECT " + "1 + " * 1_000_000 + "1",
        "WITH w0 AS (SELECT 1)"
        + "".join(f", w{n + 1} AS (SELECT *, * FROM w{n})" for n in range(60))
        + " SELECT * FROM w60",
    ],
    ids=["brackets", "not", "signs", "subqueries", "long", "stars"],
)
def test_sql_past_the_limits_has_no_key(sql):
    assert _core.rewording_keys([sql], "sqlite", TABLES)[0][1] is None


def test_a_query_that_is_cut_short_is_another_query():
    sql = """SELECT x.a, f(b) FROM t x JOIN u ON (d = 'é') WHERE b IN (1) ORDER BY "c\""""
    assert not any(sql in group for group in joined([sql[:end] for end in range(len(sql) + 1)]))
    assert joined([sql, sql + ";"])


# N is a column's name, Q a table's alias, and R a use of a column. So few names often collide.
SHAPES = [
    "SELECT R AS N, -R AS N FROM t Q WHERE R > 2 ORDER BY R, 1, 2",
    "SELECT R, R AS N FROM t Q ORDER BY -R, 1, 2",
    "SELECT *, -R AS N FROM t Q ORDER BY (R), 1",
    "SELECT R % 2 AS N, max(R) AS N FROM t Q GROUP BY R HAVING R > 0 ORDER BY 1, 2",
    "SELECT R AS N FROM t Q LEFT JOIN u Q ON R = R ORDER BY R, 1",
    "SELECT R AS N FROM t Q WHERE EXISTS (SELECT R AS N FROM u Q WHERE R = 4) ORDER BY 1",
    "SELECT R FROM (SELECT a AS N, b AS N FROM t) Q FULL JOIN u Q USING (N) ORDER BY 1",
    "SELECT R FROM (SELECT *, -c AS N FROM t) Q ORDER BY 1",
    "SELECT R FROM t Q, (SELECT R AS N FROM u Q) Q ORDER BY 1",
    "WITH Q AS (SELECT max(R) AS N FROM u) SELECT (SELECT R FROM Q) FROM t Q ORDER BY 1",
    "SELECT R AS N, R FROM t Q UNION SELECT d AS N, a AS N FROM u ORDER BY N, 1, 2",
]
TRIES = {sqlite3: 400, duckdb: 150}
ROWS = """
    CREATE TABLE t(a int, b int, c int);
    INSERT INTO t VALUES (1, 5, 3), (2, 4, 9), (3, 7, 1), (4, 1, 2);
    CREATE TABLE u(a int, d int);
    INSERT INTO u VALUES (2, 7), (4, 1), (5, 4);
"""


def filled(shape, rng):
    def word(slot):
        name, alias = rng.choice(["a", "b", "d", "k", '"k"', '"a"']), rng.choice("xyt")
        return {"N": name, "Q": alias, "R": rng.choice([name, name, f"{alias}.{name}"])}[slot[0]]

    return re.sub(r"\b[NQR]\b", word, shape)


@pytest.mark.parametrize("tables", [TABLES, []], ids=["catalog", "bare"])
@pytest.mark.parametrize(
    ("engine", "dialect"),
    [(sqlite3, "sqlite"), (sqlite3, "generic"), (duckdb, "duckdb"), (duckdb, "generic")],
    ids=["sqlite", "sqlite-generic", "duckdb", "duckdb-generic"],
)
def test_queries_with_colliding_names_are_joined_only_if_their_rows_agree(engine, dialect, tables):
    rng, compared = random.Random(0), 0
    with closing(engine.connect(":memory:")) as connection:
        for statement in ROWS.split(";")[:-1]:
            connection.execute(statement)

        def rows(sql):
            try:
                return [tuple(connection.execute(sql).fetchall())]
            except engine.Error:
                return []

        for shape in SHAPES:
            queries = list(dict.fromkeys(filled(shape, rng) for _ in range(TRIES[engine])))
            for group in joined(queries, dialect, tables):
                results = [result for sql in group for result in rows(sql)]
                assert len(set(results)) <= 1, group
                compared += len(results[1:])
    assert compared > 20


def schema(benchmark, db_id):
    return _core.sqlite_inspect(BENCHMARKS[benchmark][2] / db_id / f"{db_id}.sqlite")


def joined_changes(benchmark, changes, size):
    """All the changes to a sample of the gold, and those that are taken for it."""
    schemas = {db_id: schema(benchmark, db_id) for db_id in dict(golds(benchmark))}
    lines = list(questions(benchmark, changes, size))
    return lines, [
        line
        for line in lines
        if joined([line["gold_sql"], line["prediction"]], tables=schemas[line["db_id"]])
    ]


def joined_candidates():
    """For each group of sampled answers that share a key, its first beside each of the others."""
    gold = json.loads(BENCHMARKS["bird"][0].read_bytes())
    answers = defaultdict(dict)
    for file in sorted((BIRD / "candidates").glob("*.json")):
        for question_id, queries in json.loads(file.read_bytes()).items():
            answers[question_id] |= {_core.fingerprint(sql): sql for sql in queries}
    schemas = {db_id: schema("bird", db_id) for db_id in dict(golds("bird"))}
    for question_id, queries in answers.items():
        db_id = gold[int(question_id)]["db_id"]
        for first, *others in joined(list(queries.values()), tables=schemas[db_id]):
            yield from ({"db_id": db_id, "gold_sql": first, "prediction": sql} for sql in others)


def probed(benchmark, lines, timeout=0.3):
    databases = BENCHMARKS[benchmark][2]
    limits = nlsql.Limits(timeout=timeout, max_rows=100_000, keep_rows=1)
    run = write_jsonl("run.jsonl", lines)
    (snapshot,) = nlsql.freeze(run, db=databases, out="runs", rule="bag", limits=limits)
    return nlsql.probe(snapshot, db=databases, variants=100)


def assert_the_probe_agrees(benchmark, lines):
    result = probed(benchmark, lines)
    assert [suspect.replay for suspect in result.suspects] == []
    assert "mismatch" not in {question.outcome for question in result.score.per_question}
    assert result.agreed > len(lines) / 2


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("name", BENCHMARKS)
def test_rewordings_of_real_gold_are_joined_and_its_mutants_are_not(name):
    assert joined_changes(name, MUTATIONS, 20)[1] == []
    lines, same = joined_changes(name, REWORDINGS | {"commuted": EQUIVALENCES["commuted"]}, 20)
    assert len(same) > 0.9 * len(lines)
    assert_the_probe_agrees(name, random.Random(0).sample(same, 40))


@pytest.mark.usefixtures("data")
def test_sampled_answers_that_are_joined_agree_under_the_probe():
    assert_the_probe_agrees("bird", random.Random(0).sample(list(joined_candidates()), 40))
