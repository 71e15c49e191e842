"""Each distinct query runs once, and the cache only ever saves time."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import nlsql
from nlsql.engines import files, sweep

from support import ENDLESS, command, make_database, write_jsonl

COUNT = "SELECT count(*) FROM item"
CACHE = Path("cache/cache.sqlite")


def test_a_query_shared_by_gold_and_runs_is_run_once(shop):
    question = {"gold_sql": "SELECT random()", "candidates": [{"sql": "SELECT random()"}]}
    runs = [write_jsonl(f"{name}.jsonl", [question] * 3) for name in "ab"]
    seen = []
    snapshots = nlsql.freeze(runs, db=shop, out="out", progress=lambda *at: seen.append(at))
    assert seen[-1] == (1, 1)
    assert [nlsql.score(snapshot).matched for snapshot in snapshots] == [3, 3]


def test_one_text_on_two_databases_is_two_queries(shop):
    make_database("db/bare.sqlite", "CREATE TABLE item(id)")
    questions = [
        {"db_id": name, "gold_rows": [[rows]], "candidates": [{"sql": COUNT}]}
        for name, rows in [("shop", 4), ("bare", 0)]
    ]
    [snapshot] = nlsql.freeze(write_jsonl("run.jsonl", questions), db="db", out="out")
    assert nlsql.score(snapshot).matched == 2


def test_a_repeated_sweep_runs_nothing_and_writes_the_same_bytes(execute):
    queries = COUNT, "SELECT nope", "SELECT 'a' || char(10)", "SELECT date('2020-01-31', '+1 day')"
    execute(*queries)
    first, ran = Path("out/run.jsonl").read_bytes(), execute.ran
    execute(*queries)
    assert (ran, execute.ran) == (4, 0)
    assert Path("out/run.jsonl").read_bytes() == first


def test_the_key_is_the_databases_content_and_not_its_name(execute, shop, monkeypatch):
    monkeypatch.setattr(files, "_SETTLED_NANOSECONDS", -1)  # so that its digest is cached too
    execute(COUNT)
    execute(COUNT, db=shutil.copy(shop, "copy.sqlite"))
    assert execute.ran == 0
    make_database(shop, "DELETE FROM item WHERE id = 1")
    assert execute(COUNT)[0]["rows"] == [[3]]


@pytest.mark.parametrize(
    "limits",
    [{"timeout": 5}, {"max_rows": 9}, {"max_memory": 1 << 25}, {"keep_rows": 0}, {"keep_bytes": 1}],
)
def test_other_limits_run_the_query_again(execute, limits):
    execute(COUNT)
    execute(COUNT, **limits)
    assert execute.ran == 1


@pytest.mark.parametrize(
    "sql",
    [
        ENDLESS,
        "SELECT RANDOM()",
        "SELECT randomblob(4)",
        "SELECT name FROM item ORDER BY random() LIMIT 1",
        "SELECT CURRENT_TIMESTAMP",
        "SELECT date()",
        "SELECT strftime('%Y', 'n' || 'ow')",
        "SELECT datetime(0, 'unixepoch', 'localtime')",
        "SELECT * FROM today",
        "SELECT * FROM dice",
        "SELECT count(*) FROM (SELECT * FROM dice) WHERE roll > 0",
    ],
)
def test_what_may_end_otherwise_next_time_is_never_stored(execute, shop, sql):
    views = "CREATE VIEW today AS SELECT date('now'); CREATE VIEW dice AS SELECT random() AS roll"
    make_database(shop, views)
    for _ in range(2):
        execute(sql, COUNT, timeout=0.3)
    assert execute.ran == 1


def test_without_the_cache_nothing_is_read_or_written(execute):
    execute(COUNT, cache=False)
    assert not CACHE.parent.exists()
    execute(COUNT)
    execute(COUNT, cache=False)
    assert execute.ran == 1


def test_a_cache_that_cannot_be_written_costs_one_warning(execute):
    CACHE.parent.touch()
    with pytest.warns(nlsql.InputWarning, match="going on without it") as warned:
        assert execute(COUNT)[0]["rows"] == [[4]]
    assert len(warned) == 1


def test_a_cache_that_another_process_is_writing_stops_nothing(execute):
    execute(COUNT)
    with closing(sqlite3.connect(CACHE)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert execute("SELECT 7")[0]["rows"] == [[7]]


def test_two_processes_share_one_cache(execute, shop):
    queries = [f"SELECT {n}" for n in range(1200)]
    processes = []
    for name, own in [("a", queries[:800]), ("b", queries[400:])]:
        run = write_jsonl(
            f"{name}.jsonl", [{"gold_sql": q, "candidates": [{"sql": q}]} for q in own]
        )
        call = command("nlsql", "freeze", "--pred", run, "--db", shop, "--out", "out")
        processes.append(subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
    for process in processes:
        output = process.communicate()[0]
        assert process.returncode == 0
        assert b"800 of 800" in output
        assert b"warning" not in output
    assert [answer["rows"] for answer in execute(*queries)] == [[[n]] for n in range(1200)]
    assert execute.ran == 0


def test_rows_that_wait_on_disk_come_back_the_same(execute, monkeypatch):
    queries = [f"SELECT *, {n} FROM item" for n in range(5)] + ["SELECT nope"]
    in_memory = execute(*queries, cache=False)
    monkeypatch.setattr(sweep, "_ROWS_IN_MEMORY_BYTES", 500)
    assert execute(*queries, cache=False) == in_memory
