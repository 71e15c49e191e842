"""What a release stored opens in every later one. The fixtures are never made again."""

import json
import re
from importlib.resources import files

import jsonschema
import pytest

import gate
import nlsql

from support import ROOT, read_jsonl, write_jsonl

FIXTURES = ROOT / "snapshots" / "formats"
SNAPSHOT = FIXTURES / "snapshot-v1.jsonl"
SCHEMA = json.loads(files("nlsql.snapshot").joinpath("snapshot.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def test_a_version_1_snapshot_keeps_its_outcomes():
    run = nlsql.score(SNAPSHOT, per_question=True)
    assert {q.question_id: q.outcome for q in run.per_question} == {
        "typed": "match",
        "given": "match",
        "capped": "mismatch",
        "fenced": "match",
        "write": "pred_error",
        "not-text": "pred_error",
        "abstains": "no_answer",
        "bad-gold": "gold_error",
        "ranked": "undecided",
    }
    assert run.missing == 1
    assert run.signature == (
        "rule:bird.1|engine:sqlite-3.55.0|timeout:30|extract:yes|data:0073cb98|gold:4c04666c"
    )


def test_version_1_digests_are_still_what_the_same_rows_give():
    stored = [line for line in read_jsonl(SNAPSHOT)[1:] if "gold_rows" in line]
    plain = [{"gold_rows": line["gold_rows"], "candidates": []} for line in stored]
    (again,) = nlsql.freeze(write_jsonl("plain.jsonl", plain), db=".", out="runs")
    assert len(stored) > 3
    for before, now in zip(stored, read_jsonl(again)[1:], strict=True):
        assert now["gold_frozen"]["digests"] == before["gold_frozen"]["digests"]


def test_version_1_labels_still_apply_and_are_not_stale():
    policy = gate.Policy(stale_on_result_change=True)
    report = gate.check(SNAPSHOT, FIXTURES / "labels-v1.csv", policy)
    assert (report.sources["labels"], report.counts.unlabelled) == (4, 0)


def test_a_version_1_bundle_still_verifies():
    assert gate.verify_bundle(FIXTURES / "bundle-v1", system_version="1.0").passed


def test_a_version_2_snapshot_keeps_its_verdicts_and_its_labels():
    snapshot = FIXTURES / "snapshot-v2.jsonl"
    run = nlsql.score(snapshot, per_question=True)
    assert {q.question_id: q.outcome for q in run.per_question} == {
        "names": "match",
        "follow-up": "mismatch",
        "refused": "match",
        "leaked": "mismatch",
        "asked-back": "match",
        "unknown": "undecided",
        "silent": "no_answer",
        "crashed": "pred_error",
    }
    report = gate.check(snapshot, FIXTURES / "labels-v2.csv", gate.Policy())
    counts = report.counts
    assert (report.sources["labels"], counts.allowed, counts.rejected) == (2, 5, 3)
    assert all(map(VALIDATOR.is_valid, read_jsonl(snapshot)))


def test_what_freeze_writes_follows_the_schema(mini_dev_runs):
    VALIDATOR.check_schema(SCHEMA)
    for snapshot in (SNAPSHOT, ROOT / "snapshots/demo/draft.jsonl", mini_dev_runs["gpt-4"]):
        for line in read_jsonl(snapshot):
            VALIDATOR.validate(line)


def test_the_documented_plain_form_follows_the_schema_and_scores_as_described():
    page = (ROOT / "docs/reference/snapshots.md").read_text(encoding="utf-8")
    lines = [json.loads(line) for line in re.findall(r'(?m)^\{"question_id.*', page)]
    assert all(map(VALIDATOR.is_valid, lines))
    outcomes = nlsql.score(write_jsonl("plain.jsonl", lines), per_question=True).per_question
    assert [q.outcome for q in outcomes] == ["undecided", "match", "undecided", "no_answer"]


@pytest.mark.parametrize(
    "line",
    [
        {"question_id": "q"},
        {"question_id": 1.5, "candidates": []},
        {"candidates": ["SELECT 1"]},
        {"candidates": [{}]},
        {"expect": "maybe", "candidates": []},
        {"must_read": [1], "candidates": []},
        {"gold_rows": [1], "candidates": []},
    ],
)
def test_the_schema_and_the_reader_refuse_the_same_lines(line):
    assert not VALIDATOR.is_valid(line)
    with pytest.raises(nlsql.InputError):
        nlsql.score(write_jsonl("plain.jsonl", [line]))


def test_a_version_2_bundle_still_verifies_with_its_repeats():
    verified = gate.verify_bundle(FIXTURES / "bundle-v2", system_version="2.0")
    assert verified.passed
    assert verified.to_dict()["flaky"] == ["flaky"]
