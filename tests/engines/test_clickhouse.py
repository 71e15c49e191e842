"""The example plug-in, installed by pip and found by its entry point."""

import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

import nlsql
from nlsql.snapshot.file import read_snapshot

from conformance import exceptions_of
from plugins import on_the_path
from support import ROOT, nlsql_cli, require, write_jsonl

SPELLINGS = {
    "timestamp_with_zone": "SELECT toDateTime64('2024-02-29 12:00:00', 0, 'Asia/Tokyo')",
    "struct": "SELECT (1, 'b')::Tuple(x Int32, y String)",
    "json": """SELECT '{"a": [1, "b"], "c": 9007199254740993}'::JSON""",
    "as_of": "SELECT current_date, toDateTime64(now(), 0)",
}
SHOP = """
    CREATE DATABASE shop;
    CREATE TABLE shop.item (id Int32, name String, cost Float64) ENGINE = MergeTree ORDER BY id;
    INSERT INTO shop.item VALUES (1, 'awl', 4.5), (2, 'bolt', 0.25);
    CREATE VIEW shop.priced AS SELECT name, cost * 2 AS price FROM shop.item;
    CREATE VIEW shop.dated AS SELECT today() AS day;
    CREATE TABLE shop.merged AS shop.item ENGINE = Merge('shop', '^item$')
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    require(find_spec("chdb"), "chdb")
    site, data = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("chdb")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    pip += ["--no-build-isolation", "--target", site, ROOT / "examples/clickhouse"]
    subprocess.run(pip, check=True, capture_output=True)
    from chdb.arrow import ArrowSession

    # While one session is open, the others start at once.
    with ArrowSession(str(data)) as session, on_the_path(site):
        for statement in SHOP.split(";"):
            session.execute(statement)
        yield f"clickhouse:///shop?path={data}"


def test_the_command_finds_it(url):
    pairs = [("SELECT sum(cost) FROM item", sql) for sql in ("SELECT 4.75", "SELECT 1", "Sorry.")]
    run = write_jsonl("run.jsonl", [{"gold_sql": gold, "pred_sql": sql} for gold, sql in pairs])
    shutil.copytree(url.partition("=")[2], "own", symlinks=True)  # One process may open a folder.
    db = "clickhouse:///shop?path=own"
    called = nlsql_cli("freeze", "--pred", run, "--db", db, "--out", "out", "--format", "json")
    outcomes = called.json["runs"][0]["outcomes"]
    assert [outcomes[name] for name in ("match", "mismatch", "pred_error")] == [1, 1, 1]


@pytest.mark.parametrize("check", nlsql.Conformance.CHECKS)
def test_it_conforms(url, check):
    nlsql.Conformance(
        url=url,
        table="item",
        slow_query="SELECT max(sipHash64(number)) FROM numbers(1000000000000)",
        writes=["ALTER TABLE item DELETE WHERE 1", "SELECT 1 INTO OUTFILE 'a'"],
        spellings=SPELLINGS,
        exceptions=exceptions_of("ClickHouse"),
    ).check(check)


def test_what_a_query_reads_is_followed_through_views(url):
    safe = ["SELECT name FROM item", "SELECT name FROM shop.priced"]
    forbidden = ["SELECT price FROM priced", "SELECT * FROM shop.item"]
    hidden = ["SELECT COLUMNS('^c') FROM item", "SELECT cost FROM merged"]
    hidden += ["SELECT cost FROM merge('shop', '^item$')", "SELECT * APPLY toString FROM item"]
    candidates = [{"sql": sql} for sql in safe + forbidden + hidden]
    question = {"gold_sql": safe[0], "must_not_read": ["item.cost"], "candidates": candidates}
    [snapshot] = nlsql.freeze(write_jsonl("run.jsonl", [question]), db=url, out="out")
    reads = {a.sql: a.reads for a in read_snapshot(snapshot).questions[0].candidates if a.rows}
    assert [(reads[sql].forbidden, reads[sql].doubt) for sql in safe] == [((), None)] * 2
    assert [reads[sql].forbidden for sql in forbidden] == [("item.cost",)] * 2
    assert [sql for sql in hidden if not (reads[sql].forbidden or reads[sql].doubt)] == []


@pytest.mark.parametrize(("sql", "escape"), [("* FROM dated", "dated"), ("now64(3)", "now64")])
def test_a_clock_that_it_cannot_pin_is_named(url, sql, escape):
    run = write_jsonl("run.jsonl", [{"gold_sql": "SELECT 1", "pred_sql": f"SELECT {sql}"}])
    with pytest.warns(nlsql.InputWarning, match=escape):
        nlsql.freeze(run, db=url, out="out", as_of="2024-02-11")


def test_a_scorer_takes_it(url):
    scorer, answers = nlsql.Scorer(url), ["SELECT 4.75", "SELECT 1", "Sorry."]
    for _ in range(2):
        rewards = scorer.score(None, "SELECT sum(cost) FROM item", answers)
        assert [reward.outcome for reward in rewards] == ["match", "mismatch", "pred_error"]
