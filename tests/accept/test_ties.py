"""`ties` accepts each result that the gold could have given, and no other."""

from itertools import permutations, product
from pathlib import Path
from random import Random

import pytest

import nlsql
from nlsql.labels.judging import Judging
from nlsql.labels.tally import tally

from gating import check, decision, write_run
from support import make_database

# Each is a name and its score.
ROWS = [("a", 1), ("b", 2), ("c", 2), ("b", 2), ("d", 3), ("a", 4), ("e", 4)]
TABLE = " UNION ALL ".join(f"SELECT '{name}' AS name, {score} AS score" for name, score in ROWS)


def giving(*rows):
    return {"sql": "SELECT x FROM t", "rows": [list(row) for row in rows]}


def allowed(*questions, db="t.sqlite", freezing=None, **judging):
    """The ranks of the allowed answers to each question, which is its gold and its answers."""
    if not Path("t.sqlite").exists():
        make_database("t.sqlite", f"CREATE TABLE t AS {TABLE}")
    write_run(*({"gold_sql": gold, "candidates": answers} for gold, answers in questions))
    (frozen,) = nlsql.freeze("run.jsonl", db=db, out="out", accept="ties", **freezing or {})
    listed = tally(frozen, [], Judging(**judging), listed=None).listed
    ranks = [set(range(len(answers))) for _, answers in questions]
    for pair in listed:
        ranks[int(pair.question_id)].remove(pair.rank - 1)
    return ranks


@pytest.mark.parametrize("accept", ["row_order", "row_order,extra_columns", "ties"])
def test_ties_agree_with_every_way_to_sort(accept):
    rng = Random(0)
    sortings = {tuple(sorted(way, key=lambda row: row[1])) for way in permutations(ROWS)}
    questions, expected = [], []
    for limit, offset in product(range(1, 5), range(5)):
        rights = {tuple(name for name, _ in way[offset : offset + limit]) for way in sortings}
        size = len(min(rights))
        tries = [*sorted(rights), *(tuple(rng.choices("abcde", k=size)) for _ in range(30))]
        tries += [(*min(rights), "b"), min(rights)[1:]]
        extra = ("x",) * ("extra_columns" in accept)
        answers = [giving(*((*extra, name) for name in names)) for names in tries]
        gold = f"SELECT name FROM t ORDER BY score LIMIT {limit} OFFSET {offset}"
        questions.append((gold, answers))
        seen = sorted if "row_order" in accept else list
        expected.append({at for at, own in enumerate(tries) if seen(own) in map(seen, rights)})
    found = allowed(*questions, accept=accept)
    if "row_order" in accept:
        assert found == expected
    else:  # Rows that tie away from the cut keep the gold's order.
        assert all(own <= right for own, right in zip(found, expected, strict=True))
        assert found[:10] == expected[:10]


def test_ties_on_every_engine(engine):
    gold = f"SELECT name FROM ({TABLE}) AS t ORDER BY score DESC LIMIT 1"
    answers = [giving(name) for name in "aed"]
    assert allowed((gold, answers), db=engine.url("shop")) == [{0, 1}]


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("SELECT name FROM t GROUP BY name ORDER BY COUNT(*) DESC LIMIT 1;", "ab", "c"),
        ("SELECT DISTINCT name FROM t ORDER BY score LIMIT 1, 1", "bc", "ad"),
        ("SELECT name FROM t WHERE score = 4 LIMIT 1", "ae", "b"),
        ("SELECT name FROM (SELECT * FROM t ORDER BY score) LIMIT 1", "a", "bcde"),
        ("SELECT name FROM t WHERE score = 1", "a", "b"),
    ],
)
def test_other_shapes_of_gold(gold, right, wrong):
    assert allowed((gold, [giving(name) for name in right + wrong])) == [set(range(len(right)))]


def test_a_union_ties_on_its_own_columns():
    gold = "SELECT name, score FROM t UNION SELECT 'z', 4 ORDER BY score DESC LIMIT 1"
    assert allowed((gold, [giving(("z", 4)), giving(("e", 4)), giving(("d", 3))])) == [{0, 1}]


def test_ties_combine_with_a_tolerance():
    gold = "SELECT name, score / 3.0 FROM t ORDER BY score DESC LIMIT 1"
    answers = [giving(("a", 1.33)), giving(("e", 1.33)), giving(("e", 1.3))]
    assert allowed((gold, answers), accept="decimals=2") == [{0, 1}]


@pytest.mark.parametrize(
    ("gold", "keep_rows"), [("LIMIT (SELECT 1)", 100), ("LIMIT 1", 0), ("LIMIT 1", 1)]
)
def test_ties_that_cannot_be_told_are_not_accepted(gold, keep_rows):
    asked = f"SELECT name FROM t ORDER BY score DESC {gold}", [giving("a"), giving("e")]
    with pytest.warns(UserWarning, match="cannot tell which rows tie|no record of tied rows"):
        (ranks,) = allowed(asked, freezing={"limits": nlsql.Limits(keep_rows=keep_rows)})
    assert len(ranks) == 1


def test_a_snapshot_with_no_record_of_ties_says_so_and_cannot_be_given_one():
    forged = [{"start": 0, "stop": 1, "rows": [["a"], ["z"]]}]
    gold = {"gold_sql": "SELECT x FROM t LIMIT 1", "gold_rows": [["a"]], "gold_tied_rows": forged}
    write_run(gold | {"candidates": [giving("z")]})
    with pytest.warns(UserWarning, match="no record of tied rows for 1 question.*--accept ties"):
        assert decision(check(labels=[], accept="ties"))[0] == "unlabelled"
