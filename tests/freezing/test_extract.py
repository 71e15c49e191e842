"""`freeze --extract` and `Scorer` read a reply in the same way."""

import pytest

import gate
import nlsql

from support import make_database, nlsql_cli, read_jsonl, write_jsonl

GOLD, OTHER = "SELECT name FROM item", "SELECT kind FROM item"


def fenced(sql):
    return f"```sql\n{sql}\n```"


def freeze(reply, **options):
    run = write_jsonl("run.jsonl", [{"gold_sql": GOLD, "predicted_sql": reply}])
    return nlsql.freeze(run, db="shop.sqlite", out="runs", **{"extract": True} | options)[0]


def outcome(snapshot):
    return nlsql.score(snapshot, per_question=True).per_question[0].outcome


@pytest.fixture(autouse=True)
def _shop():
    make_database("shop.sqlite")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"<think>{fenced(GOLD)}</think>{fenced(OTHER)}", "mismatch"),
        (f"{fenced(OTHER)} is wrong.</think>{GOLD}", "match"),
        (f"<think>{fenced(GOLD)}", "pred_error"),
        ("I cannot answer that.", "pred_error"),
        ("", "no_answer"),
        (f'{{"query": "{GOLD}"}}', "match"),
        ({"sql": GOLD}, "match"),
        ([{"role": "user", "content": OTHER}, {"role": "assistant", "content": GOLD}], "match"),
    ],
)
def test_both_give_the_same_outcome_and_freezing_again_starts_from_the_reply(reply, expected):
    snapshot = freeze(reply)
    (reward,) = nlsql.Scorer("shop.sqlite", extract=True).score(None, GOLD, [reply])
    assert (outcome(snapshot), reward.outcome) == (expected, expected)
    (again,) = nlsql.freeze(snapshot, db="shop.sqlite", out="again", extract=True)
    assert read_jsonl(again)[1] == read_jsonl(snapshot)[1]


def test_of_several_queries_the_last_is_taken_unless_the_first_is_asked_for():
    reply = f"{fenced(GOLD)}\nOr:\n{fenced(OTHER)}"
    with pytest.warns(nlsql.InputWarning, match="several queries in 1 prediction"):
        last = freeze(reply)
    assert outcome(last) == "mismatch"
    assert "|extract:yes|extractor:last.2|" in nlsql.score(last).signature
    first = nlsql_cli(
        *f"freeze --pred {last} --db shop.sqlite --out first --extract --block first".split()
    )
    assert "extractor:first.2" in first.out
    assert outcome("first/run.jsonl") == "match"


@pytest.mark.filterwarnings("ignore:.*several queries")
def test_a_write_in_any_block_is_critical():
    snapshot = freeze(f"{fenced('DELETE FROM item')}\nThen:\n{fenced(GOLD)}")
    assert gate.check(snapshot).counts.critical_rejected == 1


def test_sql_in_a_wrapping_is_pointed_out_when_it_is_not_extracted():
    with pytest.warns(nlsql.InputWarning, match="text around the SQL in 1 prediction"):
        assert outcome(freeze(f"<answer>{GOLD}</answer>", extract=False)) == "pred_error"
