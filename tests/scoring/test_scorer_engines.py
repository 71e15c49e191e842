"""`Scorer` on the engines that are reached through a driver. `freeze` is the oracle."""

import gc
import multiprocessing
import os
import pickle
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import nlsql
from nlsql import InputError, Limits, Scorer, _core
from nlsql.engines import pool
from nlsql.engines.cache import MemoryCache

from servers import PASSWORD
from support import make_database, write_jsonl

COUNT = "SELECT count(*) FROM item"
GOLDS = [
    ["SELECT kind FROM item"],
    ["SELECT * FROM item ORDER BY kind"],
    ["SELECT name, price FROM item ORDER BY id"],
    ["SELECT nothing FROM item"],
    ["SELECT max(price) FROM item", COUNT],
]
CANDIDATES = [
    *(gold for golds in GOLDS for gold in golds),
    "SELECT DISTINCT kind FROM item",
    "SELECT * FROM item ORDER BY kind, id DESC",
    "SELECT price, name FROM item ORDER BY id DESC",
    "SELECT name, price + 0.00000000001 FROM item ORDER BY id",
    "SELECT name, id FROM item",
    "SELECT 4",
    "SELECT a.id FROM item a, item b, item c",
    "DELETE FROM item",
    "Sorry.",
    " ",
]


def outcomes(scorer, *candidates, gold=COUNT, db_id=None):
    return [reward.outcome for reward in scorer.score(db_id, gold, candidates)]


def frozen(db, rule, **options):
    records = [
        {"question_id": f"{g}-{c}", "gold_sql": golds, "pred_sql": sql}
        for g, golds in enumerate(GOLDS)
        for c, sql in enumerate(CANDIDATES)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nlsql.InputWarning)
        [path] = nlsql.freeze(write_jsonl("r.jsonl", records), db=db, out="o", rule=rule, **options)
    return nlsql.score(path, per_question=True).per_question


@pytest.mark.parametrize("rule", [rule for rule in _core.rule_names() if rule != "r-ves"])
def test_the_verdicts_are_those_of_freeze(engine, rule):
    db, limits = engine.url("shop"), Limits(max_rows=50)
    expected = [(q.outcome, q.score, q.weakness) for q in frozen(db, rule, limits=limits)]
    assert {"match", "mismatch", "pred_error", "gold_error", "no_answer"} <= {
        e[0] for e in expected
    }
    scorer = Scorer(db, rule=rule, limits=limits, data_version="1")
    # In several calls, and then again from what it has kept.
    one_by_one = [scorer.score(None, golds, CANDIDATES) for golds in GOLDS]
    assert [reward[:3] for own in one_by_one for reward in own] == expected
    assert scorer.score_batch((None, golds, CANDIDATES) for golds in GOLDS) == one_by_one


def test_a_reward_has_the_engines_error(engine):
    scorer = Scorer(engine.url("shop"), extract=True)
    fenced, wrong, broken = scorer.score(None, COUNT, [f"```sql\n{COUNT}\n```", "SELECT nope", 7])
    assert (fenced.match, fenced.error, broken.outcome) == (True, None, "pred_error")
    assert "nope" in wrong.error
    assert "nothing" in scorer.score(None, GOLDS[3], ["SELECT nope"])[0].error
    assert scorer.score(None, COUNT, []) == []


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgresql"])
def test_the_clock_is_pinned_also_in_a_pickled_copy(request, kind):
    is_sqlite = kind == "sqlite"
    db = make_database("shop.sqlite") if is_sqlite else request.getfixturevalue(kind).url("shop")
    today = "SELECT date('now', 'localtime')" if is_sqlite else "SELECT CAST(current_date AS text)"
    scorer = Scorer(db, as_of="2024-02-11T20:00:00Z", timezone="Asia/Tokyo")
    for own in (scorer, scorer, pickle.loads(pickle.dumps(scorer))):
        days = ("SELECT '2024-02-12'", "SELECT '2024-02-11'")
        assert outcomes(own, *days, gold=today) == ["match", "mismatch"]


def test_a_servers_results_are_reused_only_under_a_data_version(server):
    db = server.create("growing", make_database("shop.sqlite"))
    live, versioned = Scorer(db), Scorer(db, data_version="1")
    assert outcomes(live, "SELECT 4") == outcomes(versioned, "SELECT 4") == ["match"]
    server.run("growing", "INSERT INTO item (id) VALUES (5)")
    assert outcomes(live, "SELECT 4", "SELECT 5") == ["mismatch", "match"]
    assert outcomes(versioned, "SELECT 2 + 2") == ["match"]


def test_a_duckdb_file_that_is_replaced_is_read_again(duckdb):
    shutil.copy(duckdb.folder / "shop.duckdb", "own.duckdb")
    shutil.copy("own.duckdb", "new.duckdb")
    with closing(duckdb.driver.connect("new.duckdb")) as connection:
        connection.execute("DELETE FROM item WHERE id = 1")
    scorer = Scorer("own.duckdb")
    assert outcomes(scorer, "SELECT 4") == ["match"]
    shutil.move("new.duckdb", "own.duckdb")
    assert outcomes(scorer, "SELECT 4", "SELECT 3") == ["mismatch", "match"]


def test_a_file_that_a_views_glob_comes_to_match_is_read(duckdb):
    with closing(duckdb.driver.connect("own.duckdb")) as connection:
        connection.execute("COPY (SELECT 1 AS id) TO 'a.parquet'")
        connection.execute("CREATE VIEW item AS FROM '*.parquet'")
    scorer = Scorer("own.duckdb")
    assert outcomes(scorer, "SELECT 1") == ["match"]
    shutil.copy("a.parquet", "b.parquet")
    assert outcomes(scorer, "SELECT 1", "SELECT 2") == ["mismatch", "match"]


def sessions(postgresql, database):
    asked = f"SELECT pid FROM pg_stat_activity WHERE usename = 'reader' AND datname = '{database}'"
    return {pid for (pid,) in postgresql.run(None, asked)}


def test_connections_are_kept_until_the_scorer_is_dropped(postgresql, monkeypatch):
    scorer = Scorer(postgresql.url("shop"), jobs=1)
    opened, connect = [], postgresql.driver.connect
    monkeypatch.setattr(
        postgresql.driver, "connect", lambda **own: opened.append(connect(**own)) or opened[-1]
    )
    assert outcomes(scorer, "SELECT 4") == ["match"]
    at_first = len(opened)
    assert [outcomes(scorer, f"SELECT {n}") for n in (3, 4)] == [["mismatch"], ["match"]]
    assert len(opened) == at_first
    del scorer
    gc.collect()
    assert all(connection.closed for connection in opened)


def test_connections_that_were_killed_while_idle_cost_no_reward(postgresql):
    scorer = Scorer(postgresql.create("killed", make_database("shop.sqlite")), jobs=4)
    rights = [f"SELECT 4 FROM pg_catalog.pg_am LIMIT 1 + 0 * {n}" for n in range(40)]
    assert set(outcomes(scorer, *rights)) == {"match"}
    for pid in sessions(postgresql, "killed"):
        postgresql.run(None, f"SELECT pg_terminate_backend({pid})")
    assert outcomes(scorer, "SELECT 4") == ["match"]


@pytest.mark.filterwarnings("ignore:.*one snapshot of its data")
def test_an_outage_raises_and_the_scorer_outlives_it(server, monkeypatch):
    monkeypatch.setattr(pool, "_RECONNECT_PAUSES", (0.01,))
    scorer = Scorer(server.url("shop"))
    assert outcomes(scorer, "SELECT 4") == ["match"]
    with server.stopped(), pytest.raises(InputError) as caught:
        scorer.score(None, COUNT, ["SELECT 4"])
    assert caught.value.reason == "connection_lost"
    assert outcomes(scorer, "SELECT 4") == ["match"]


def test_a_query_that_timed_out_leaves_nothing_behind(postgresql):
    scorer = Scorer(postgresql.url("shop"), limits=Limits(timeout=1), jobs=1)
    endless = "SELECT count(*) FROM item, (SELECT generate_series(1, 10000000000)) AS n"
    assert outcomes(scorer, endless) == ["pred_timeout"]
    assert outcomes(scorer, "SELECT 4") == ["match"]


def test_threads_and_forks_share_one_scorer(engine):
    scorer = Scorer(engine.url("shop"), jobs=2)

    def is_right(n):
        return outcomes(scorer, f"SELECT {n} - {n} + 4", f"SELECT -{n}") == ["match", "mismatch"]

    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(is_right, range(9)))
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(is_right(9) + 10))
    child.start()
    assert is_right(10)
    child.join(60)
    assert (child.exitcode, is_right(11)) == (11, True)


def test_no_password_is_shown(postgresql):
    scorer = Scorer(postgresql.url("shop", password="wrong-hunter2"))
    with pytest.raises(InputError) as caught:
        scorer.score(None, COUNT, [COUNT])
    assert caught.value.reason == "connection_failed"
    assert "hunter2" not in f"{scorer!r} {caught.value!r} {caught.value.details}"
    copy = pickle.loads(pickle.dumps(Scorer(postgresql.url("shop", password=PASSWORD))))
    assert outcomes(copy, "SELECT 4") == ["match"]


def test_a_missing_database_raises(engine):
    scorer = Scorer(engine.url("{db_id}"))
    with pytest.raises(InputError) as caught:
        scorer.score_batch([("shop", COUNT, [COUNT]), ("absent", COUNT, [COUNT])])
    assert (caught.value.reason, caught.value.details["databases"]) == (
        "missing_database",
        ["absent"],
    )
    assert outcomes(scorer, "SELECT 4", db_id="shop") == ["match"]


def test_the_least_used_results_are_forgotten():
    cache = MemoryCache(25_000)
    for key in (b"a", b"b", b"a", b"c"):
        cache.get_one(key) or cache.put(key, bytes(10_000))
    assert dict(cache.get([b"a", b"b", b"c"])).keys() == {b"a", b"c"}
