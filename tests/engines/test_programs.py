"""SQLite runs a query in other words once, and only where its program proves that it may."""

import sqlite3
from contextlib import closing
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nlsql
from nlsql.engines.clock import Clock
from nlsql.engines.drivers.sqlite import SqliteEngine
from nlsql.engines.execution import Engine, Limits, Query
from nlsql.engines.session import open_session

from support import (
    BIRD,
    DATA,
    ENDLESS,
    MINI_DEV,
    SHOP,
    make_database,
    read_jsonl,
    sampled_answers,
    write_jsonl,
)

MORE = """
CREATE VIEW one_blob AS SELECT x'000102' AS value;
CREATE VIEW other_blob AS SELECT x'000103' AS value;
CREATE VIEW two_chars AS SELECT char(65, 66) AS value;
CREATE VIRTUAL TABLE note USING fts5(body);
INSERT INTO note VALUES ('awl'), ('bolt');
"""
LONG = "x" * 5000
TWINS = [
    "SELECT name FROM item WHERE price > 1",
    "select T1.name as label from ITEM as T1 where T1.price>1;",
    'SELECT "name" /* dear */ FROM [item] WHERE (price > 1)',
]
# Each pair has listings that are alike, or would be if an operand were cut short.
NEAR_TWINS = [
    ("SELECT 0.1", "SELECT 0.10000000000000002"),
    ("SELECT 1.2345678901234567e300", "SELECT 1.2345678901234568e300 * 1.0000000000000002"),
    ("SELECT 0.30000000000000004", "SELECT 0.3"),
    ("SELECT 9007199254740993", "SELECT 9007199254740992"),
    ("SELECT 0.0", "SELECT -0.0"),
    ("SELECT 1e999", "SELECT -1e999"),
    ("SELECT 1", "SELECT '1'"),
    (f"SELECT '{LONG}a'", f"SELECT '{LONG}b'"),
    ("SELECT 'a'", "SELECT 'A'"),
    ("SELECT 'a'", "SELECT x'61'"),
    ("SELECT x'000102'", "SELECT x'000103'"),
    ("SELECT * FROM one_blob", "SELECT * FROM other_blob"),
    ("SELECT max(1, 2, 3)", "SELECT max(1, 2)"),
    ("SELECT char(65, 66)", "SELECT char(65)"),
    ("SELECT * FROM two_chars", "SELECT char(65)"),
    ("SELECT 'a' = 'A' COLLATE NOCASE", "SELECT 'a' = 'A' COLLATE RTRIM"),
    ("SELECT name FROM item ORDER BY price", "SELECT name FROM item ORDER BY price NULLS LAST"),
    ("SELECT name FROM item ORDER BY price", "SELECT name FROM item ORDER BY price DESC"),
    ("SELECT * FROM note WHERE note MATCH 'awl'", "SELECT * FROM note WHERE note MATCH 'bolt'"),
    ("SELECT value FROM json_each('[1]')", "SELECT value FROM json_tree('[1]')"),
    ("SELECT 1", "EXPLAIN SELECT 1"),
    ("SELECT absent FROM item", "SELECT missing FROM item"),
    ("SELECT json_extract('1', 'a')", "SELECT json_extract('1', 'b')"),
]


@pytest.fixture(autouse=True)
def _database():
    make_database("db/shop/shop.sqlite", SHOP + MORE)


def executed(texts, **options):
    """Each text's result, and how many queries ran."""
    queries, totals = [Query("shop", sql) for sql in texts], [0]
    options = {"limits": Limits(), "progress": lambda _, total: totals.append(total)} | options
    with open_session("db", **options) as session:
        session.find(["shop"])
        session.run(queries)
        return [session[query].result for query in queries], max(totals)


def plainly(monkeypatch):
    monkeypatch.setattr(SqliteEngine, "programs", Engine.programs)


def test_twins_run_once_and_keep_their_own_column_names():
    results, ran = executed(TWINS, cache=False)
    assert [own.columns for own in results] == [("name",), ("label",), ("name",)]
    assert ({own.kept for own in results}, ran) == ({b'[["awl"],["clamp"]]'}, 1)


def test_the_cache_knows_a_query_in_other_words():
    first, second, third = TWINS
    assert executed([first])[1] == 1
    (result,), ran = executed([second])
    assert (result.columns, result.row_count, ran) == (("label",), 2, 0)
    assert executed([second, third]) == (executed([second, third], cache=False)[0], 0)
    with closing(sqlite3.connect("db/shop/shop.sqlite")) as connection, connection:
        connection.execute("UPDATE item SET price = 2")
    assert executed([first + " "])[0][0].row_count == 4


def test_a_twin_that_reads_the_clock_is_cached_for_its_moment_only():
    def day(sql, as_of):
        (result,), ran = executed([sql], clock=Clock.parse(as_of))
        return result.values()[0][0], ran

    assert day("SELECT date('now')", "2020-01-02") == ("2020-01-02", 1)
    assert day("SELECT DATE('now') AS d", "2020-01-02") == ("2020-01-02", 0)
    assert day("SELECT DATE('now') AS e", "2021-03-04") == ("2021-03-04", 1)


def test_random_twins_each_run():
    (first, second), ran = executed(["SELECT random()", "select random()"])
    assert (first.kept != second.kept, ran) == (True, 2)


@pytest.mark.parametrize("pair", NEAR_TWINS, ids=lambda pair: pair[1][:40])
def test_near_twins_keep_their_own_results_and_errors(pair, monkeypatch):
    together, ran = executed(pair)
    rewards = nlsql.Scorer("db", rule="ordered").score("shop", pair[0], pair)
    plainly(monkeypatch)
    assert (together, ran) == executed(pair, cache=False)
    if not any(hasattr(own, "message") for own in together):
        is_same = together[0].digests == together[1].digests
        assert [reward.match for reward in rewards] == [True, is_same]


@settings(max_examples=50)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_neighbouring_reals_never_share_a_program(numbers):
    near = {repr(n * factor) for n in numbers for factor in (1, 1 - 2**-53, 1 - 2**-52)}
    texts = [f"SELECT {number}" for number in near]
    results, _ = executed(texts, cache=False)
    assert results == [executed([sql], cache=False)[0][0] for sql in texts]


def test_the_slowest_starts_first():
    texts = ["SELECT 1", "SELECT * FROM item", "SELECT * FROM item a, item b, item c, item d"]
    with open_session("db", limits=Limits()) as session:
        session.describe(session.find(["shop"]).values())
        programs = session.engine.programs([Query("shop", sql) for sql in texts], Limits(), 1)
    assert all(a.slowness <= b.slowness for a, b in combinations(programs, 2))
    assert programs[0].slowness < programs[-1].slowness


def test_twins_share_a_time_out_that_is_not_cached():
    for _ in range(2):
        results, ran = executed([ENDLESS, ENDLESS.lower()], limits=Limits(timeout=0.1))
        assert ([own.kind for own in results], ran) == (["timeout"] * 2, 1)


# A few real queries take far longer, and would only make the tests slow.
SHORT = Limits(timeout=1)
SPIDER = DATA / "spider"
REAL_RUNS = {
    "mini-dev": (MINI_DEV / "sqlite", MINI_DEV / "mini_dev_sqlite.json", BIRD, "bird"),
    "dev": (BIRD / "dev" / "predictions", BIRD / "dev" / "dev.json", BIRD, "bird"),
    "spider": (SPIDER / "predictions", SPIDER / "dev_gold.sql", SPIDER, "spider"),
}


def assert_same_but_for_time_outs(quick, plain):
    def in_time(line):
        kinds = [line.get("gold_error_kind"), *(c.get("error_kind") for c in line["candidates"])]
        return "timeout" not in kinds

    pairs = [
        pair
        for files in zip(quick, plain, strict=True)
        for pair in zip(*(read_jsonl(file)[1:] for file in files), strict=True)
    ]
    compared = [pair for pair in pairs if all(map(in_time, pair))]
    assert len(compared) > 0.98 * len(pairs)
    assert [pair for pair in compared if pair[0] != pair[1]] == []


@pytest.mark.filterwarnings("ignore::nlsql.InputWarning")
@pytest.mark.parametrize("name", REAL_RUNS)
def test_real_runs_freeze_as_if_each_query_ran(data, name, monkeypatch):
    folder, gold, home, rule = REAL_RUNS[name]
    options = {"gold": gold, "db": home / "databases", "rule": rule, "skip_missing_db": True}
    options |= {"limits": SHORT, "as_of": "2025-01-01"}
    # One at a time, so that twins meet in the cache as well as in a sweep.
    runs = sorted(folder.iterdir())
    quick = [nlsql.freeze(run, out="quick", **options)[0] for run in runs]
    plainly(monkeypatch)
    assert_same_but_for_time_outs(quick, nlsql.freeze(runs, out="plain", cache=False, **options))


@pytest.mark.filterwarnings("ignore::nlsql.InputWarning")
def test_real_rewards_are_as_if_each_query_ran(data, monkeypatch):
    groups = sampled_answers()
    scorer = nlsql.Scorer(BIRD / "databases", limits=SHORT, as_of="2025-01-01")
    rewards = [reward for own in scorer.score_batch(groups) for reward in own]
    lines = (
        {"db_id": db_id, "gold_sql": gold, "candidates": [{"sql": sql}]}
        for db_id, gold, own in groups
        for sql in own
    )
    run = write_jsonl("run.jsonl", lines)
    options = {"db": BIRD / "databases", "limits": SHORT, "as_of": "2025-01-01", "cache": False}
    quick = nlsql.freeze(run, out="quick", **options)
    plainly(monkeypatch)
    plain = nlsql.freeze(run, out="plain", **options)
    assert_same_but_for_time_outs(quick, plain)
    pairs = zip(rewards, nlsql.score(plain[0], per_question=True).per_question, strict=True)
    compared = [pair for pair in pairs if all(own.outcome != "pred_timeout" for own in pair)]
    assert len(compared) > 6300
    # The scorer stops at the first wrong row, before an error that a later row would have raised.
    differing = {
        (a.outcome, b.outcome)
        for a, b in compared
        if (a.outcome, a.score, a.weakness) != (b.outcome, b.score, b.weakness)
    }
    assert differing <= {("mismatch", "pred_error")}
