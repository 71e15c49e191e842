"""A run in which every gold fails is a fault of the set-up, and never a score."""

from pathlib import Path

import pytest

import nlsql

from support import make_database, write_jsonl

BROKEN = ["SELEC 1", *(f"SELECT * FROM absent_{n}" for n in range(9))]


def run(golds):
    records = [
        {"gold_sql": sql, "pred": "SELECT 1", "question": "One?", "match": 0} for sql in golds
    ]
    return write_jsonl("run.jsonl", records)


@pytest.fixture(autouse=True)
def _shop():
    make_database("shop.sqlite")


def test_nothing_is_written_and_the_commonest_cause_is_named():
    fine = write_jsonl("fine.jsonl", [{"gold_sql": "SELECT 1", "pred": "SELECT 1"}])
    with pytest.raises(nlsql.InputError, match=r"all 10 questions.*\(9 of them\).*no such table"):
        nlsql.freeze([fine, run(BROKEN)], db="shop.sqlite", out="runs")
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize("golds", [BROKEN[:9], [*BROKEN, [BROKEN[0], "SELECT 2"]]])
def test_a_few_questions_or_one_gold_that_runs_are_scored(golds):
    [snapshot] = nlsql.freeze(run(golds), db="shop.sqlite", out="runs")
    assert nlsql.score(snapshot).outcomes["gold_error"] == len(golds)


def test_shards_too_small_to_tell_are_refused_together():
    shards = [nlsql.freeze(run(BROKEN), db="shop.sqlite", out="s", shard=(n, 2))[0] for n in (1, 2)]
    with pytest.raises(nlsql.InputError, match="all 10 questions"):
        nlsql.merge_shards(shards, out="runs")
    assert not Path("runs").exists()


def test_an_audit_is_refused_and_a_check_of_the_gold_lists_each_failure():
    with pytest.raises(nlsql.InputError, match="all 10 questions"):
        nlsql.audit(run(BROKEN), db="shop.sqlite")
    assert len(nlsql.check_gold(run(BROKEN), db="shop.sqlite").findings) >= 10
