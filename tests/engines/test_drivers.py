"""What a query can and cannot do on PostgreSQL, MySQL and DuckDB."""

import json
from pathlib import Path

import nlsql

from support import read_jsonl, write_jsonl
from waiting import until

COUNT = "SELECT count(*) FROM item"
COPIES = [f"item t{n}" for n in range(20)]
ENDLESS = f"SELECT max({' + '.join(f't{n}.id' for n in range(20))}) FROM {', '.join(COPIES)}"


def kinds(candidates):
    return [candidate.get("error_kind") for candidate in candidates]


def outcomes(url, *pairs):
    questions = [{"gold_sql": gold, "candidates": [{"sql": sql}]} for gold, sql in pairs]
    [snapshot] = nlsql.freeze(write_jsonl("run.jsonl", questions), db=url, out="out")
    return [question.outcome for question in nlsql.score(snapshot, per_question=True).per_question]


def test_a_command_or_a_parameter_is_an_error(engine, execute):
    bad = ["SELECT $1, ?", "COMMIT", "CALL f()"]
    *failed, last = execute(*bad, f"({COUNT})", db=engine.url("shop"))
    assert (kinds(failed), last["rows"]) == (["sql"] * len(bad), [[4]])
    header, question = read_jsonl("out/run.jsonl")
    assert header["engine"]["name"] == question["dialect"] == engine.name


def test_duckdb_reads_no_file_and_keeps_its_settings(duckdb, execute):
    Path("secret.csv").write_text("a\n1\n")
    tries = ["FROM 'secret.csv'", "FROM read_text('secret.csv')", "FROM glob('*')"]
    tries += ["SET enable_external_access = true", "PRAGMA threads = 8", "FROM enable_logging()"]
    assert kinds(execute(*tries, db=duckdb.url("shop"))) == ["sql"] * len(tries)


def test_an_endless_query_is_stopped_even_if_it_lifts_its_limit(server, execute):
    lifted = {
        "postgresql": f"{ENDLESS} WHERE set_config('statement_timeout', '0', false) = '0'",
        "mysql": ENDLESS.replace("SELECT", "SELECT /*+ MAX_EXECUTION_TIME(9999999) */"),
    }[server.name]
    assert kinds(execute(lifted, db=server.url("shop"), timeout=0.3)) == ["timeout"]
    until(lambda: server.run(None, server.busy) == [(0,)])


def test_duckdb_bounds_its_memory(duckdb, execute):
    greedy = "SELECT len(list(i)) FROM range(1000000000) r(i)"
    ended = execute(greedy, COUNT, db=duckdb.url("shop"), max_memory=64 << 20)
    assert kinds(ended) == ["too_large", None]


def test_a_query_leaves_nothing_for_the_next(server, execute):
    change, look = {
        "postgresql": (
            "SELECT set_config('search_path', '', false), pg_advisory_lock(1)",
            "SELECT count(*) FROM item, pg_locks WHERE locktype = 'advisory'",
        ),
        "mysql": ("SELECT @seen := 4", "SELECT @seen IS NOT NULL"),
    }[server.name]
    changed, looked = execute(change, look, db=server.url("shop"))
    assert ("error" in changed, looked["rows"]) == (False, [[0]])


def test_without_rows_no_value_leaks_through_an_error(engine, execute):
    leaks = {
        "postgresql": ["SELECT name::int FROM item", "SELECT name::regclass FROM item"],
        "mysql": ["SELECT UUID_TO_BIN(name) FROM item"],
        "duckdb": ["SELECT name::int FROM item", "SELECT awk FROM (PIVOT item ON name) WHERE awk"],
    }[engine.name]
    options = {"db": engine.url("shop"), "cache": False}
    assert "awl" in json.dumps(execute(*leaks, **options))
    hidden = execute(*leaks, "PIVOT item ON name", "SELECT nope FROM item", keep_rows=0, **options)
    assert "awl" not in Path("out/run.jsonl").read_text()
    assert "nope" in hidden[-1]["error"]


SHARED_VALUES = [
    ("1", "1.0", True),
    ("0.10", "0.1", True),
    ("0.1", "CAST(0.1 AS FLOAT8)", False),
    ("1", "'1'", False),
    ("DATE '2024-02-29'", "'2024-02-29'", False),
    ("TIMESTAMP '2024-02-29 01:00:00'", "TIMESTAMP '2024-02-29 01:00:00.0'", True),
]
UUID = "'6ba7b810-9dad-11d1-80b4-00c04fd430c8'"
DEEP = "(repeat('[', {0}) || repeat(']', {0}))::json"
VALUES = {
    "postgresql": [
        (f"{UUID}::uuid", UUID, False),
        ("interval '1 day'", "interval '24 hours'", True),
        ("interval '100000000 years'", "interval '100000001 years'", False),
        ("ARRAY[1, 2]", "ARRAY[1.0, 2]", True),
        ("""'{"a": 1, "b": 2}'::json""", """'{"b": 2, "a": 1}'::jsonb""", True),
        ("'infinity'::date", "'-infinity'::date", False),
        ("'infinity'::date", "'infinity'", False),
        ("'infinity'::timestamptz", "'9999-12-31'::timestamptz", False),
        ("ARRAY['0044-03-15 BC'::date]", "ARRAY['0044-03-15'::date]", False),
        ("'24:00'::time", "'00:00'::time", False),
        ("'12:00+00:53:28'::timetz", "'12:00+00:53:29'::timetz", False),
        ("'Infinity'::numeric", "'Infinity'::float8", True),
        ("'NaN'::numeric", "0", False),
        ("numrange(1, 2)", "numrange(1.0, 2.00)", True),
        ("numrange(1, 2)", "numrange(1, 2, '[]')", False),
        ("'empty'::daterange", "'[2020-01-01,infinity)'::daterange", False),
        ("'{[1,3),[5,6)}'::int4multirange", "'{[1,2],[5,5]}'::int4multirange", True),
        ("'10.0.0.1'::inet", "'10.0.0.1'", False),
        ("ROW(1, 'a')", "ROW(1, 'b')", False),
        (DEEP.format(100), DEEP.format(101), False),
        (DEEP.format(3000), DEEP.format(3001), False),
    ],
    "mysql": [
        ("TIME '838:00:00'", "SEC_TO_TIME(838 * 3600)", True),
        ("x'61'", "'a'", False),
        ("18446744073709551615", "18446744073709551614", False),
        ("JSON_ARRAY(1)", "'[1]'", True),
        ("MAKE_SET(3, 'a', 'b')", "'a,b'", True),
        ("POINT(1, 2)", "POINT(2, 1)", False),
    ],
    "duckdb": [
        (f"{UUID}::uuid", UUID, False),
        ("{'a': [1, 2]}", "{'a': [1.0, 2.0]}", True),
        ("MAP {DATE '2020-01-01': 2}", "MAP {DATE '2020-01-02': 2}", False),
        ("TIMESTAMPTZ '2020-01-01 01:00:00+01'", "TIMESTAMPTZ '2020-01-01 00:00:00'", True),
        ("(2::hugeint << 100) + 1", "2::hugeint << 100", False),
        ("INTERVAL 1 DAY", "INTERVAL 24 HOUR", True),
    ],
}


def test_values_compare_as_the_drivers_own_do(engine):
    cases = SHARED_VALUES + VALUES[engine.name]
    url = engine.url("shop")
    seen = outcomes(url, *((f"SELECT {a}", f"SELECT {b}") for a, b, _ in cases))
    assert [(a, b, outcome) for (a, b, _), outcome in zip(cases, seen, strict=True)] == [
        (a, b, "match" if is_equal else "mismatch") for a, b, is_equal in cases
    ]
    again = outcomes(url, *((f"SELECT {a}", f"SELECT {a} AS again") for a, *_ in cases))
    assert set(again) == {"match"}


def test_a_value_that_duckdb_cannot_hand_over_is_no_match(duckdb):
    deep = f"SELECT {'[' * 70}1{']' * 70}"
    assert outcomes(duckdb.url("shop"), (deep, deep), (COUNT, COUNT)) == ["gold_error", "match"]


def test_the_schema_has_the_same_shape_as_sqlites(engine, execute):
    url = engine.create("keyed")
    engine.run(
        "keyed",
        "CREATE TABLE a(x INT, y INT, PRIMARY KEY (y, x))",
        "CREATE TABLE b(p INT, q INT, FOREIGN KEY (q, p) REFERENCES a(y, x))",
        "CREATE VIEW c AS SELECT p FROM b",
    )
    execute("SELECT 1", db=url)
    a, b, c = read_jsonl("out/run.jsonl")[0]["databases"]["keyed"]["tables"]
    assert [(t["name"], t["primary_key"]) for t in (a, b)] == [("a", ["y", "x"]), ("b", [])]
    assert b["foreign_keys"] == [{"columns": ["q", "p"], "table": "a", "references": ["y", "x"]}]
    assert [(col["name"], col["type"].lower()[:3]) for col in c["columns"]] == [("p", "int")]
