"""Published BIRD runs, against the verdicts of BIRD's own script."""

import warnings

import pytest

import nlsql
from nlsql.importers.gold import read_gold
from nlsql.importers.predictions import read_predictions

from support import BIRD, DATA, MINI_DEV, make_database, read_csv, read_jsonl, write_jsonl

DEV = BIRD / "dev"
CASES = read_jsonl(DATA / "cases.jsonl") if DATA.is_dir() else []

pytestmark = pytest.mark.usefixtures("data")


def freeze(predictions, gold, **options):
    return nlsql.freeze(
        predictions, gold=gold, db=BIRD / "databases", out="runs", skip_missing_db=True, **options
    )


def verdicts(snapshots):
    return {
        (snapshot.stem, question.question_id): question.outcome == "match"
        for snapshot in snapshots
        for question in nlsql.score(snapshot, per_question=True).per_question
    }


def differences(ours, name):
    rows = read_csv(DATA / "expected" / name)
    official = {(row["run"], row["question_id"]): row["ex"] == "1" for row in rows}
    assert ours.keys() == official.keys()
    return {key for key in official if ours[key] != official[key]}


def test_every_mini_dev_verdict_is_the_official_one(mini_dev_runs):
    ours = verdicts(mini_dev_runs.values())
    assert len(ours) == 1400
    assert differences(ours, "bird_mini_dev_sqlite.csv") == set()


def test_every_dev_verdict_is_the_official_one():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Markdown fences", nlsql.InputWarning)
        ours = verdicts(freeze(sorted((DEV / "predictions").iterdir()), DEV / "dev.json"))
    assert len(ours) == 3456
    assert differences(ours, "bird_dev.csv") == set()


def test_gpt_4_scores_83_of_140_with_360_missing(mini_dev_runs):
    score = nlsql.score(mini_dev_runs["gpt-4"])
    assert (score.matched, score.questions, score.missing) == (83, 140, 360)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_hard_case_has_its_outcome(case):
    database = make_database("case.sqlite", case["setup"])
    before = database.read_bytes()
    run = {"gold_sql": case["gold"], "candidates": [{"sql": case["pred"]}]}
    limits = nlsql.Limits(timeout=0.5)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Markdown fences", nlsql.InputWarning)
        [snapshot] = nlsql.freeze(
            write_jsonl("run.jsonl", [run]), db=database, out="runs", limits=limits
        )
    assert nlsql.score(snapshot, per_question=True).per_question[0].outcome in case["expect"]
    assert database.read_bytes() == before


@pytest.mark.parametrize(
    ("gold", "questions"),
    [
        (DEV / "dev.json", 432),
        (MINI_DEV / "mini_dev_sqlite.json", 140),
        (MINI_DEV / "mini_dev_sqlite_corrected.json", 140),
        (MINI_DEV / "mini_dev_sqlite_gold.sql", 140),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_gold_as_its_own_prediction_always_matches(gold, questions):
    # The comment makes each prediction a query of its own, which must really run.
    records = [
        {"question_id": q.id, "predicted_sql": "/* again */ " + q.gold.sql}
        for q in read_gold(gold).questions
    ]
    score = nlsql.score(*freeze(write_jsonl("own.jsonl", records), gold), rule="ordered")
    assert score.matched == score.questions == questions


@pytest.mark.parametrize(
    ("name", "questions"),
    [
        ("dev/dev.json", 1534),
        ("mini_dev/mini_dev_mysql.json", 500),
        ("mini_dev/mini_dev_postgresql.json", 500),
        ("mini_dev/mini_dev_sqlite.json", 500),
        ("mini_dev/mini_dev_sqlite_corrected.json", 498),
        ("mini_dev/mini_dev_sqlite_gold.sql", 500),
        ("train.parquet", 9428),
    ],
)
def test_every_gold_file_is_recognised(name, questions):
    gold = read_gold(BIRD / name).questions
    assert len({question.id for question in gold}) == len(gold) == questions
    assert all(q.db_id.isidentifier() and "select" in q.gold.sql.lower() for q in gold)


def test_every_prediction_file_is_recognised():
    files = [*MINI_DEV.glob("*/*.json"), *(DEV / "predictions").iterdir()]
    assert len(files) == 24
    for file in files:
        entries = read_predictions(file).entries
        assert len(entries) == (500 if MINI_DEV in file.parents else 1534), file
        assert not any("----- bird" in str(entry.candidates) for entry in entries), file


@pytest.mark.parametrize(
    ("gold", "predictions", "reason"),
    [
        ("dev/dev_tables.json", "dev/predictions/chatgpt.json", "missing_field"),
        ("dev/dev.json", "dev/dev_tables.json", "missing_field"),
        ("dev/predictions/chatgpt.json", "dev/dev.json", "unknown_format"),
        ("dev/dev.json", "mini_dev/sqlite/gpt-4.json", "db_mismatch"),
        ("mini_dev/mini_dev_sqlite.json", "dev/predictions/chatgpt.json", "count_mismatch"),
        ("mini_dev/mini_dev_sqlite_corrected.json", "mini_dev/sqlite/gpt-4.json", "count_mismatch"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(gold, predictions, reason):
    with pytest.raises(nlsql.InputError) as raised:
        freeze(BIRD / predictions, BIRD / gold)
    assert raised.value.reason == reason
