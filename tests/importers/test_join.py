"""Each prediction meets its own question, or the run is refused."""

import json
from pathlib import Path

import pytest

import nlsql

from support import make_database, read_jsonl, write_jsonl

IDS = (10, 20, 30)
A, B, C = "SELECT 0", "SELECT 1", "SELECT 2"


def freeze(predictions, ids=IDS, name="run.json", **options):
    """Freezes against a gold whose n-th query is `SELECT n`."""
    make_database("db/shop.sqlite", "CREATE TABLE IF NOT EXISTS item(id)")
    gold = [
        {"question_id": name, "db_id": "shop", "question": f"Q{n}?", "SQL": f"SELECT {n}"}
        for n, name in enumerate(ids)
    ]
    is_text = isinstance(predictions, str)
    Path(name).write_text(predictions if is_text else json.dumps(predictions, indent=0))
    return nlsql.freeze(name, gold=write_jsonl("gold.jsonl", gold), db="db", out="out", **options)[
        0
    ]


def records(*pairs):
    return [{"question_id": name, "pred": sql} for name, sql in pairs]


@pytest.mark.parametrize(
    ("predictions", "options"),
    [
        pytest.param({"2": C, "0": A, "1": B}, {}, id="positions out of order"),
        pytest.param({"0": A, "1": B, "2": C}, {"ids": (2, 0, 1)}, id="positions that are ids too"),
        pytest.param({"30": C, "10": A, "20": B}, {}, id="ids as keys"),
        pytest.param({"1": A, "2": B, "3": C}, {"ids": (1, 2, 3)}, id="ids from one"),
        pytest.param(records(("30", C), (10, A), (20.0, B)), {}, id="records out of order"),
        pytest.param(records((7, A), (8, B), (7, C)), {"ids": (7, 8, 7)}, id="a repeated id"),
        pytest.param({30: {"pred": C}, 10: {"pred": A}, 20: B}, {}, id="records keyed by id"),
        pytest.param({2: {"pred": C}, 0: {"pred": A}, 1: {"pred": B}}, {}, id="keyed by position"),
        pytest.param(dict(enumerate(records((30, C), (10, A), (20, B)))), {}, id="own ids win"),
        pytest.param([{"pred": sql} for sql in (A, B, C)], {}, id="records with no id"),
        pytest.param(f"{A}\tshop\n{B}\n{C}\n\n\n", {"name": "run.txt"}, id="lines"),
        pytest.param(f"id,pred\n30.0,{C}\n10.0,{A}\n20.0,{B}", {"name": "run.csv"}, id="float ids"),
    ],
)
def test_predictions_find_their_questions(predictions, options):
    score = nlsql.score(freeze(predictions, **options))
    assert (score.matched, score.questions, score.missing) == (3, 3, 0)


@pytest.mark.parametrize(
    ("predictions", "ids", "reason", "line"),
    [
        ([A, B], IDS, "missing_predictions", None),
        ({"0": A, "2": C}, IDS, "missing_predictions", None),
        ([A, B, C, A], IDS, "count_mismatch", None),
        ({"0": A, "1": B, "2": C, "3": A}, IDS, "count_mismatch", None),
        ([A, C, B], (7, 7, 8, 9), "count_mismatch", None),
        ({"0": A, "1": B, "30": C}, IDS, "unknown_question", 4),
        ({"1": A, "2": B}, (1, 2, 3), "ambiguous_file", None),
        ({n: {"pred": A} for n in range(3)}, (2, 0, 1), "ambiguous_file", None),
        ({"x": {"pred": A}}, IDS, "unknown_question", None),
        ([A, B + "\t----- bird -----\tzoo", C], IDS, "db_mismatch", 3),
        (records((10, A), (21, B)), IDS, "unknown_question", 6),
        (records((10, A), (10, B)), IDS, "duplicate_question", 6),
        (records((10, A), (None, B)), IDS, "missing_field", 6),
        ([{"question": f"Q{n}?", "pred": A} for n in (0, 2, 1)], IDS, "question_mismatch", 6),
    ],
)
def test_predictions_that_do_not_fit_are_refused_and_never_scored(predictions, ids, reason, line):
    with pytest.raises(nlsql.InputError) as raised:
        freeze(predictions, ids)
    error = raised.value
    assert error.reason == reason
    assert (error.details["file"], error.details.get("line")) == ("run.json", line)
    assert not Path("out").exists()


def test_a_reworded_question_still_joins():
    predictions = [{"question": "In other words?", "pred": sql} for sql in (A, B, C)]
    assert nlsql.score(freeze(predictions)).matched == 3


def test_an_allowed_gap_is_missing_and_no_abstention():
    snapshot = freeze({"0": A, "2": ""}, allow_missing=True)
    score = nlsql.score(snapshot)
    assert (score.questions, score.matched, score.outcomes["no_answer"]) == (2, 1, 1)
    assert read_jsonl(snapshot)[0]["missing"] == [
        {"question_id": "20", "db_id": "shop", "reason": "no_prediction"}
    ]


def test_an_allowed_gap_in_a_file_with_no_ids_comes_with_a_warning():
    with pytest.warns(nlsql.InputWarning, match="taken to be the last"):
        assert nlsql.score(freeze([A, B], allow_missing=True)).missing == 1


def test_the_gold_file_wins_over_the_gold_that_predictions_carry():
    predictions = [{"pred": sql, "gold_sql": A} for sql in (A, B, C)]
    with pytest.warns(nlsql.InputWarning, match=r"other gold SQL for 2 questions \(20, 30\)"):
        assert nlsql.score(freeze(predictions)).matched == 3


def test_a_gold_keyed_by_id_joins_predictions_by_that_key_and_never_by_position():
    make_database("shop.sqlite")
    Path("gold.json").write_text(json.dumps({n: {"SQL": f"SELECT {n}"} for n in (2, 0, 1)}))
    Path("bare.json").write_text(json.dumps({0: A, 1: B, 2: C}))
    Path("records.json").write_text(json.dumps({n: {"pred": f"SELECT {n}"} for n in range(3)}))
    runs = nlsql.freeze(["bare.json", "records.json"], gold="gold.json", db="shop.sqlite", out="o")
    assert [nlsql.score(run).matched for run in runs] == [3, 3]
