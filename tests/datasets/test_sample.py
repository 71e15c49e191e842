"""Samples are proportional and repeatable, and score as their questions do in the whole run."""

from collections import Counter
from pathlib import Path
from random import Random

import pytest

import nlsql

from support import BIRD, MINI_DEV, make_database, nlsql_cli, read_jsonl, write_jsonl


def questions(size=60):
    draw = Random(1).random
    return [
        {
            "question_id": 100 + n,
            "db_id": "abc"[int(draw() * 3)],
            "difficulty": "hard" if draw() < 0.3 else "easy",
            "tags": [n % 2],
            "SQL": f"SELECT {n}",
        }
        for n in range(size)
    ]


def drawn(records, size=10, seed=1, **options):
    gold = write_jsonl("gold.jsonl", records)
    return nlsql.sample_gold(gold, size=size, seed=seed, out="small.jsonl", **options)


def outcomes(snapshot):
    return {q.question_id: q.outcome for q in nlsql.score(snapshot, per_question=True).per_question}


@pytest.mark.parametrize("size", [1, 7, 30, 59, 60])
def test_the_largest_remainders_get_the_spare_places(size):
    drawn(questions(), size)
    whole, part = (
        Counter((q["db_id"], q["difficulty"]) for q in records)
        for records in (questions(), read_jsonl("small.jsonl"))
    )
    assert part.total() == size
    shares = {key: divmod(members * size, 60) for key, members in whole.items()}
    up = [rest for key, (floor, rest) in shares.items() if part[key] == floor + 1]
    down = [rest for key, (floor, rest) in shares.items() if part[key] == floor]
    assert len(up) + len(down) == len(whole)
    assert min(up, default=60) >= max(down)


def test_a_seed_gives_the_same_sample_in_every_release():
    assert drawn(questions(), 5, seed=7).question_ids == ["101", "114", "115", "122", "130"]


def test_neither_the_order_of_the_file_nor_of_the_fields_matters():
    ids = drawn(questions()).question_ids
    assert drawn(questions()[::-1], by=["db_id", "difficulty"]).question_ids == ids[::-1]


def test_every_question_is_about_as_likely_to_be_drawn():
    records = [{"db_id": "abcd"[n % 4], "SQL": "SELECT 1"} for n in range(8)]
    times = Counter(name for seed in range(120) for name in drawn(records, 2, seed).question_ids)
    assert sorted(times) == list("01234567")
    assert 15 < min(times.values()) <= max(times.values()) < 45


def test_the_command_stratifies_by_any_field():
    write_jsonl("gold.jsonl", questions())
    call = ["data", "sample", "--gold", "gold.jsonl", "--size", 10, "--seed", 0, "--out", "s.jsonl"]
    assert "Wrote 10 of 60 questions" in nlsql_cli(*call, "--by", "tags").out
    assert nlsql_cli(*call, "--by", "tags", "--format", "json").json["strata"] == [
        {"fields": {"tags": [n]}, "questions": 30, "sampled": 5} for n in (0, 1)
    ]


@pytest.mark.parametrize("size", [1, 6])
def test_positional_predictions_keep_their_outcomes(size):
    make_database("shop.sqlite")
    Path("gold.sql").write_text("".join(f"SELECT {n}\tshop\n" for n in range(6)))
    Path("run.json").write_text('["SELECT 0", "SELECT 0", "", 0, "SELEC", "SELECT 5"]')
    sample = nlsql.sample_gold("gold.sql", size=size, seed=1, out="s.jsonl", predictions="run.json")
    assert sample.predictions == [Path("s.run.jsonl")]
    whole = outcomes(*nlsql.freeze("run.json", gold="gold.sql", db=".", out="runs"))
    part = outcomes(*nlsql.freeze(sample.predictions, gold=sample.gold, db=".", out="runs"))
    assert part == {name: whole[name] for name in sample.question_ids}


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_sample_of_mini_dev_scores_as_in_the_whole_run(data, is_frozen):
    gold, run = MINI_DEV / "mini_dev_sqlite.json", MINI_DEV / "sqlite" / "gpt-4.json"
    options = {"db": BIRD / "databases", "out": "runs", "skip_missing_db": True}
    (frozen,) = nlsql.freeze(run, gold=gold, **options)
    given = frozen if is_frozen else run
    sample = nlsql.sample_gold(gold, size=400, seed=3, out="s.jsonl", predictions=given)
    assert any("#" in name for name in sample.question_ids)
    (part,) = nlsql.freeze(sample.predictions, gold=sample.gold, allow_missing=is_frozen, **options)
    assert outcomes(part) == {k: v for k, v in outcomes(frozen).items() if k in sample.question_ids}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"size": 0}, "invalid_option"),
        ({"size": 61}, "invalid_option"),
        ({"by": "dificulty"}, "missing_field"),
        ({"out": "small.csv"}, "invalid_option"),
        ({"out": "gold.jsonl"}, "overwrites_input"),
        ({"predictions": "short.txt"}, "missing_predictions"),
        ({"predictions": ["short.txt", "other/short.json"]}, "duplicate_name"),
    ],
)
def test_a_wrong_call_writes_nothing(options, reason):
    gold = write_jsonl("gold.jsonl", questions())
    Path("short.txt").write_text("SELECT 1\n")
    with pytest.raises(nlsql.InputError) as raised:
        nlsql.sample_gold(gold, **{"size": 5, "seed": 1, "out": "small.jsonl", **options})
    assert raised.value.reason == reason
    assert not list(Path().glob("small*"))
