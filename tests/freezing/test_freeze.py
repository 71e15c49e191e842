"""What `freeze` checks first, what it records, and what it makes of a snapshot."""

import hashlib
import json
from pathlib import Path

import pytest

import nlsql

from support import SHOP, make_database, nlsql_cli, read_jsonl, write_jsonl

COUNT = "SELECT count(*) FROM item"
NAMES = "SELECT name FROM item"


@pytest.fixture(autouse=True)
def shop():
    return make_database("db/shop/shop.sqlite")


def question(sql=COUNT, **fields):
    return {"db_id": "shop", "gold_sql": COUNT, "candidates": [{"sql": sql}]} | fields


def freeze(*questions, db="db", out="out", **options):
    return nlsql.freeze(write_jsonl("run.jsonl", questions), db=db, out=out, **options)[0]


def refreeze(snapshot, out="again", **options):
    return nlsql.freeze(snapshot, db="db", out=out, **options)[0]


def outcomes(snapshot):
    return [q.outcome for q in nlsql.score(snapshot, per_question=True).per_question]


def candidate(snapshot):
    return read_jsonl(snapshot)[1]["candidates"][0]


def refusal(*questions, **options):
    def progress(*_):
        pytest.fail("a query ran before the fault was found")

    with pytest.raises(nlsql.InputError) as raised:
        freeze(*questions, progress=progress, **options)
    assert not Path("out").exists()
    return raised.value


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        (question("SELECT 4.0"), "match"),
        (question(" -- no idea"), "no_answer"),
        (question(candidates=[]), "no_answer"),
        (question(0), "pred_error"),
        (question(None), "pred_error"),
        (question("SELECT 4 -- \ud800"), "pred_error"),
        ({"db_id": "shop", "gold_sql": COUNT, "pred": "", "error": "rate limited"}, "pred_error"),
        (question(candidates=[{"sql": COUNT, "error": "rate limited"}]), "pred_error"),
        (question(candidates=[{"sql": COUNT, "error": 0}]), "match"),
        (question(candidates=[{"sql": COUNT, "raw": "Sure! Here it is."}]), "match"),
        (question(candidates=[{"id": "part-4", "raw": 0.7}]), "undecided"),
        (question(gold_sql="SELECT nope"), "gold_error"),
        (question("SELECT 1 WHERE 0", gold_sql="-- to do"), "gold_error"),
    ],
)
def test_an_answer_has_its_outcome_however_often_it_is_frozen(fields, outcome):
    snapshot = freeze(fields)
    assert outcomes(snapshot) == outcomes(refreeze(snapshot)) == [outcome]


def test_the_command_writes_each_run_and_prints_as_score_does():
    runs = [
        write_jsonl(f"{name}.jsonl", [question(sql)]) for name, sql in [("a", COUNT), ("b", NAMES)]
    ]
    options = ["--db", "db", "--out", "out", "--rule", "bag", "--format", "json"]
    called = nlsql_cli("freeze", "--pred", runs[0], "--pred", runs[1], *options)
    assert (called.code, [run["matched"] for run in called.json["runs"]]) == (0, [1, 0])
    assert called.out == nlsql_cli("score", "out/a.jsonl", "out/b.jsonl", "--format", "json").out
    assert "rule:bag" in called.out


def test_the_command_refuses_a_url_without_repeating_it():
    run = write_jsonl("run.jsonl", [question()])
    url = "oracle://me:secret@example.invalid/shop"
    called = nlsql_cli("freeze", "--pred", run, "--db", url, "--out", "out", "--format", "json")
    assert (called.error["code"], called.error["reason"]) == (
        "validation.unclassified",
        "unknown_engine",
    )
    assert "secret" not in called.out + called.err


@pytest.mark.parametrize("db_id", ["zoo", "../db/shop/shop"])
@pytest.mark.parametrize("db", ["db", "db/shop/shop.sqlite"])
def test_a_missing_database_is_refused_or_its_questions_are_missing(db, db_id):
    questions = question(), question(db_id=db_id, candidates=[{"sql": COUNT, "frozen": False}])
    error = refusal(*questions, db=db)
    assert (error.reason, error.details["databases"]) == ("missing_database", [db_id])
    score = nlsql.score(freeze(*questions, db=db, skip_missing_db=True))
    assert (score.matched, score.questions, score.missing) == (1, 1, 1)


@pytest.mark.parametrize(
    ("fields", "options", "reason"),
    [
        (question(), {"db": "nowhere"}, "missing_database"),
        (question(db_id="zoo"), {"skip_missing_db": True}, "missing_database"),
        (question(db_id=None), {}, "missing_field"),
        (question(gold_sql=None), {}, "missing_gold"),
        (question(gold_rows=[[1], [1, 2]]), {}, "invalid_rows"),
        (question(gold_rows=[[{"$date": "soon"}]]), {}, "invalid_rows"),
        (question(), {"out": "."}, "overwrites_input"),
        (question(), {"out": "run.jsonl/inside"}, "unwritable_file"),
        (question(), {"rule": "birb"}, "unknown_rule"),
    ],
)
def test_a_fault_is_found_before_anything_runs(fields, options, reason):
    assert refusal(fields, **options).reason == reason


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda _: b"", id="empty"),
        pytest.param(lambda _: b"version https://git-lfs.github.com/spec/v1\n", id="pointer"),
        pytest.param(lambda whole: whole[:4096], id="cut at a page"),
        pytest.param(lambda whole: whole[:-40], id="cut in the last page"),
        pytest.param(lambda whole: whole[:4096] + b"\xff" * 4096, id="bad page"),
    ],
)
def test_a_corrupt_database_is_never_a_low_score(shop, damage):
    shop.write_bytes(damage(shop.read_bytes()))
    error = refusal(question("SELECT 1"), skip_missing_db=True)
    assert (error.reason, error.details["file"]) == ("corrupt_database", str(shop))


def test_two_runs_of_one_name_are_refused():
    runs = [write_jsonl(name, [question()]) for name in ("run.jsonl", "RUN.json")]
    with pytest.raises(nlsql.InputError) as raised:
        nlsql.freeze(runs, db="db", out="out")
    assert raised.value.reason == "duplicate_name"


@pytest.mark.parametrize(
    "reply",
    [
        f"```sql\n{COUNT}\n```",
        f"It's this:\n```\n{COUNT}\n```\nDone.",
        f"```sql {COUNT}",
        f"{COUNT}\n```",
    ],
)
def test_fenced_sql_fails_unless_it_is_extracted(reply):
    extracted = freeze(question(reply), extract=True)
    assert outcomes(extracted) == ["match"]
    assert (candidate(extracted)["sql"], candidate(extracted)["raw"]) == (COUNT, reply)
    with pytest.warns(nlsql.InputWarning, match="--extract"):
        assert outcomes(refreeze(extracted)) == ["pred_error"]


def test_extracting_makes_no_abstention_and_spares_a_string():
    snapshot = freeze(question("```sql\n```"), question("SELECT length('```') + 1"), extract=True)
    assert outcomes(snapshot) == ["pred_error", "match"]


def test_with_no_rows_no_value_reaches_the_snapshot_or_the_cache():
    questions = [
        question(NAMES + " ORDER BY price", gold_sql=NAMES),
        question("SELECT json_extract('{}', name) FROM item WHERE id = 3"),
        question(gold_rows=[["clamp"]], candidates=[{"rows": [["clamp"]]}]),
    ]
    run = write_jsonl("run.jsonl", questions)
    assert nlsql_cli("freeze", "--pred", run, "--db", "db", "--out", "out", "--no-rows").code == 0
    assert outcomes("out/run.jsonl") == ["match", "pred_error", "match"]
    for path in [Path("out/run.jsonl"), *Path("cache").iterdir()]:
        assert b"clamp" not in path.read_bytes()
    assert all("clamp" in json.dumps(line) for line in read_jsonl(freeze(*questions))[1:])


@pytest.mark.parametrize("cap", [{"keep_rows": 2}, {"keep_bytes": 20}])
def test_past_the_cap_rows_are_dropped_and_still_judged(cap):
    all_but_last = "SELECT replace(name, 'dowel', 'nail') FROM item"
    questions = (question(sql, gold_sql=NAMES) for sql in (NAMES + " WHERE 1", all_but_last))
    snapshot = freeze(*questions, limits=nlsql.Limits(**cap))
    assert outcomes(snapshot) == ["match", "mismatch"]
    answer = candidate(snapshot)
    assert "rows" not in answer
    assert (answer["frozen"]["row_count"], answer["frozen"]["first_rows"]) == (
        4,
        [["awl"], ["bolt"]],
    )


def test_a_result_as_long_as_the_cap_is_kept_whole():
    assert len(candidate(freeze(question(NAMES), limits=nlsql.Limits(keep_rows=4)))["rows"]) == 4


def test_rows_executed_elsewhere_are_never_run_here():
    theirs = [{"sql": "SELECT TOP 1 n FROM t", "rows": [[7.0]]}]
    snapshot = freeze(question(db_id="warehouse", gold_rows=[[7]], candidates=theirs))
    assert "dialect" not in read_jsonl(snapshot)[1]
    private = refreeze(snapshot, limits=nlsql.Limits(keep_rows=0))
    assert "rows" not in candidate(private)
    assert outcomes(snapshot) == outcomes(refreeze(private, "third")) == ["match"]


def test_refreezing_runs_the_sql_again_and_names_its_parent(shop):
    first = freeze(question("SELECT 4"), question(db_id="zoo"), skip_missing_db=True)
    make_database(shop, "DELETE FROM item")
    make_database("db/zoo.sqlite", SHOP)
    second = refreeze(first)
    assert (outcomes(first), outcomes(second)) == (["match"], ["mismatch"])
    header = read_jsonl(second)[0]
    assert header["parents"] == [
        {"name": "run", "sha256": hashlib.sha256(first.read_bytes()).hexdigest()}
    ]
    assert [missing["question_id"] for missing in header["missing"]] == ["1"]


def test_a_snapshot_can_be_judged_against_corrected_gold():
    first = freeze(question(NAMES), question())
    gold = write_jsonl("gold.jsonl", [{"question_id": 0, "db_id": "shop", "SQL": NAMES}])
    with pytest.warns(nlsql.InputWarning, match="left out|other gold"):
        assert outcomes(refreeze(first, gold=gold)) == ["match"]


@pytest.mark.parametrize(
    "fields",
    [{"gold_on_suite": [1]}, {"candidates": [{"sql": "SELECT 1", "on_suite": [{"error": "x"}]}]}],
)
def test_a_field_that_would_pass_for_a_test_suite_is_refused_before_any_write(fields):
    line = {"gold_sql": "SELECT 1", "candidates": [{"sql": "SELECT 1"}], **fields}
    with pytest.raises(nlsql.InputError) as raised:
        nlsql.freeze(write_jsonl("own.jsonl", [line]), db=make_database("own.sqlite"), out="own")
    assert (raised.value.reason, Path("own").exists()) == ("reserved_field", False)
