"""Other harnesses' records: nested, under other names, and with their accidents."""

import json
from pathlib import Path

import polars as pl
import pytest

import nlsql

from support import make_database, nlsql_cli, read_jsonl, write_csv, write_jsonl

FIELDS = {"question_id": "case.uid", "gold_sql": "case.reference", "sql": "replies.0.text"}
NESTED = [
    {"case": {"uid": uid, "reference": "SELECT 1"}, "replies": [{"text": sql}], "sql": "decoy"}
    for uid, sql in [("a", "SELECT 1"), ("b", "SELECT 2")]
]
PLAIN = {"gold_sql": "SELECT 1", "pred_sql": "SELECT 1"}


def freeze(path, **options):
    database = Path("shop.sqlite")
    database = database if database.exists() else make_database(database)
    return nlsql.freeze(path, **{"db": database, "out": "out", **options})[0]


def outcomes(path, **options):
    judged = nlsql.score(freeze(path, **options), per_question=True).per_question
    return {question.question_id: question.outcome for question in judged}


def write_json(document):
    Path("run.json").write_text(json.dumps(document))
    return "run.json"


def refusal(path, **options):
    with pytest.raises(nlsql.InputError) as raised:
        freeze(path, **options)
    return raised.value


def test_one_mapping_reads_every_form_of_records():
    pl.DataFrame(NESTED).write_parquet("run.parquet")
    flat = [["a", "SELECT 1", "SELECT 1"], ["b", "SELECT 1", "SELECT 2"]]
    files = [
        write_json({"model": "m", "report": {"cases": NESTED}, "lanes": [{"name": "x"}]}),
        write_jsonl("run.jsonl", NESTED),
        write_csv("run.csv", [["A title"], [], [*map(str.upper, FIELDS.values())], *flat]),
        "run.parquet",
    ]
    for file in files:
        assert outcomes(file, fields=FIELDS) == {"a": "match", "b": "mismatch"}, file


def test_a_mapping_wins_over_the_names_that_are_known():
    record = {**PLAIN, "candidates": [{"sql": "SELECT 1"}], "final": "SELECT 2"}
    assert outcomes(write_json([record]), fields={"pred_sql": "final"}) == {"0": "mismatch"}


def test_a_record_that_lacks_the_mapped_field_does_not_fall_back_on_another():
    run = write_json([{**PLAIN, "final": "SELECT 1"}, {**PLAIN, "prediction": "SELECT 1"}])
    assert refusal(run, fields={"sql": "final"}).reason == "missing_field"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"sql": "typo"}, "missing_field"),
        ({"typo": "pred_sql"}, "invalid_option"),
        ({"records": "typo"}, "missing_field"),
    ],
)
def test_a_mistyped_mapping_is_refused(fields, reason):
    error = refusal(write_json({"records": [PLAIN]}), fields=fields)
    assert error.reason == reason
    assert "typo" in str(error)


def test_of_two_lists_of_records_the_user_must_choose():
    run = write_json({"old": [PLAIN], "new": [PLAIN, PLAIN]})
    assert refusal(run).reason == "ambiguous_file"
    assert len(outcomes(run, fields={"records": "new"})) == 2


def test_records_inherit_the_database_that_their_report_names():
    make_database("db/shop.sqlite")
    assert outcomes(write_json({"db_id": "shop", "records": [PLAIN]}), db="db") == {"0": "match"}


def test_a_lone_record_is_not_taken_for_a_report_of_its_attempts():
    assert outcomes(write_json({**PLAIN, "tries": [{"sql": "x"}, {"sql": "y"}]})) == {"0": "match"}


def test_the_flags_map_the_predictions_and_the_gold_apart():
    write_jsonl("gold.jsonl", [{"uid": "a", "text": "SELECT 1"}])
    mapping = ["--field", "id=case.uid", "--field", "sql=replies.0.text"]
    mapping += ["--gold-field", "id=uid", "--gold-field", "gold_sql=text"]
    files = ["--gold", "gold.jsonl", "--pred", write_json(NESTED[:1]), "--out", "out"]
    call = ["freeze", *files, "--db", make_database("shop.sqlite"), "--format", "json"]
    assert nlsql_cli(*call, *mapping).json["runs"][0]["matched"] == 1
    assert nlsql_cli(*call, "--field", "sql").error["reason"] == "usage"


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ({"pred_sql": "", "error_message": "rate limit"}, "pred_error"),
        ({"pred_sql": "", "error_kind": "pipeline_exception", "error_message": ""}, "pred_error"),
        ({"pred_sql": "-- none", "Error": {"status": 500}}, "pred_error"),
        ({"pred_sql": "", "outcome": "no_sql"}, "pred_error"),
        ({"pred_sql": None}, "pred_error"),
        ({"error": "crashed"}, "pred_error"),
        ({"candidates": [], "error": "crashed"}, "pred_error"),
        ({"candidates": [{"sql": " "}], "exception": "crashed"}, "pred_error"),
        ({"pred_sql": "", "error_kind": None, "error_message": "", "match": False}, "no_answer"),
        ({"pred_sql": "", "error_kind": "None"}, "no_answer"),
        ({"pred_sql": "SELECT 1", "error_kind": "execution_failed"}, "match"),
    ],
    ids=str,
)
def test_an_accident_never_passes_for_an_abstention(answer, outcome):
    run = write_json([{"gold_sql": "SELECT 1", **answer}])
    assert outcomes(run) == outcomes("out/run.jsonl", out="again") == {"0": outcome}


def test_a_mapped_error_is_an_accident_too():
    run = write_json([{"gold_sql": "SELECT 1", "pred": "", "call": {"failure": "quota"}}])
    assert outcomes(run, fields={"error": "call.failure"}) == {"0": "pred_error"}


def test_an_archive_used_as_gold_lends_no_measurements_to_another_run():
    gold = write_jsonl("gold.jsonl", [{**PLAIN, "latency_ms": 5, "cost": 1, "topic": "kept"}])
    line = read_jsonl(freeze(write_json([{"pred": "SELECT 1", "cost": 2}]), gold=gold))[1]
    assert (line.get("latency_ms"), line["cost"], line["topic"]) == (None, 2, "kept")


def test_ids_that_a_data_frame_wrote_as_floats_are_whole_again():
    run = write_csv("run.csv", [["id", *PLAIN], ["7.0", *PLAIN.values()]])
    assert outcomes(run) == {"7": "match"}


def test_another_revision_of_the_gold_may_differ_only_where_nothing_would_run():
    def records(*keys):
        return [{"id": name, "db_id": db_id, **PLAIN} for name, db_id in keys]

    make_database("db/shop.sqlite")
    kept, skipped = (1, "shop"), (2, "zoo")
    gold = write_jsonl("gold.jsonl", records(kept, skipped, skipped))
    options = {"gold": gold, "db": "db", "skip_missing_db": True}
    run = write_json(records(kept, skipped, (3, "zoo")))
    with pytest.warns(nlsql.InputWarning, match="not in the gold: 3"):
        score = nlsql.score(freeze(run, **options))
    assert (score.questions, score.missing) == (1, 2)
    assert refusal(run, gold=gold, db="db").reason == "unknown_question"
    assert (
        refusal(write_json(records(kept, skipped, (3, "shop"))), **options).reason
        == "unknown_question"
    )
    assert refusal(write_json(records(kept)), **options).reason == "missing_predictions"
