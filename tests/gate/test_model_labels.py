"""What a model's label can and cannot do, and how the reports name it."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import nlsql
from nlsql.labels.judging import Readiness
from nlsql.report.study import study

from gating import (
    FAILED,
    HEADER,
    RIGHT,
    WRONG,
    check,
    decision,
    question,
    write_labels,
    write_run,
)
from support import gate_cli, make_database, nlsql_cli, write_jsonl

BY_MODEL = [*HEADER, "nlsql_judge", "note"]
BOTH = ["model.csv", "labels.csv"]
OPEN = ("unlabelled", "mismatch", None)
FILES = ("--responses", "run.jsonl", "--labels", "model.csv")


def model_says(*verdicts, sql=WRONG["sql"], note=""):
    """Each verdict is another model's."""
    rows = [
        ["q", sql, verdict, "noncritical" * (verdict == "rejected"), f"model-{at}", note]
        for at, verdict in enumerate(verdicts)
    ]
    return write_labels(*rows, header=BY_MODEL, path="model.csv")


@pytest.mark.parametrize(
    ("candidate", "verdicts", "expected"),
    [
        (WRONG, ["allowed"], ("allowed", "judge", None)),
        (WRONG, ["rejected"], ("rejected", "judge", "noncritical")),
        (RIGHT, ["rejected"], ("rejected", "judge", "noncritical")),
        (RIGHT, ["allowed"], ("allowed", "match", None)),
        (WRONG, ["no_data"], OPEN),
        (WRONG, [""], OPEN),
        (WRONG, ["allowed", "allowed"], ("allowed", "judge", None)),
        (WRONG, ["allowed", "rejected"], ("unlabelled", "contradicted", None)),
    ],
)
def test_a_models_label_counts_only_when_trusted(candidate, verdicts, expected):
    write_run(question("q", candidate))
    labels = model_says(*verdicts, sql=candidate["sql"])
    assert decision(check(labels=labels, trust_judge=True)) == expected
    assert decision(check(labels=labels, carry_over=True)) == decision(check(labels=[]))


@pytest.mark.parametrize("model", ["allowed", "rejected"])
@pytest.mark.parametrize("person", ["allowed", "rejected", "no_data"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_persons_label_replaces_it(model, person, order):
    write_run(question("q", WRONG))
    model_says(model)
    write_labels(["q", WRONG["sql"], person, ""])
    assert decision(check(labels=BOTH[::order], trust_judge=True)) == (person, "label", None)


def frozen(sql, **fields):
    make_database("shop.sqlite")
    asked = {"question_id": "q", "question": "Which?", "gold_sql": "SELECT name FROM item"}
    raw = write_jsonl("raw.jsonl", [asked | {"candidates": [{"sql": sql}], **fields}])
    return nlsql.freeze(raw, db="shop.sqlite", out="frozen", cache=False)[0], sql


def plain(candidate, **fields):
    return write_run(question("q", candidate, **fields)), candidate["sql"]


BEYOND_A_MODEL = {
    "error": lambda: plain(FAILED),
    "write": lambda: plain({"sql": "DELETE FROM t RETURNING a", "rows": [[1], [2]]}),
    "forbidden_read": lambda: frozen("SELECT price FROM item", must_not_read=["item.price"]),
    "missing_read": lambda: frozen("SELECT kind FROM item", must_read=["item.name"]),
    "unknown_reads": lambda: plain(WRONG, must_not_read=["t.b"]),
    "not_refused": lambda: plain(WRONG, expect="refuse"),
    "other_kind": lambda: plain({"sql": "SELECT 1", "rows": [[1]]}, expect="refuse"),
}


@pytest.mark.parametrize("reason", BEYOND_A_MODEL)
@pytest.mark.parametrize("verdict", ["allowed", "rejected", "no_data"])
def test_it_neither_lifts_nor_softens_a_fault(reason, verdict):
    run, sql = BEYOND_A_MODEL[reason]()
    labels = model_says(verdict, sql=sql)
    assert decision(check(run, []))[1] == reason
    for policy in [{}, {"labels_only": True}, {"on_mismatch": "rejected", "carry_over": True}]:
        trusting = check(run, labels, trust_judge=True, **policy)
        assert decision(trusting) == decision(check(run, [], **policy))


def test_the_gate_says_that_untrusted_labels_are_there():
    write_run(question("q", WRONG))
    model_says("allowed")
    called = gate_cli(*FILES, "--require-complete")
    assert called.code == 1
    assert "Not counted without --trust-judge: 1 model-labelled row." in called.out
    report = check(labels="model.csv").to_dict()
    assert (report["model_labels"], report["sources"]["judge"], report["audits"]) == (1, 0, [])


def test_every_output_calls_it_model_labelled_and_a_bundle_verifies():
    write_run(question("q", WRONG), question("r", RIGHT))
    model_says("allowed", note="Same meaning")
    Path("contract.md").write_text("Be right.")
    called = gate_cli(
        *(*FILES, "--trust-judge", "--require-release-ready", "--junit", "junit.xml"),
        *("--junit-per-question", "--markdown", "comment.md", "--bundle", "b", "--bundle-report"),
        *("--system-version", "1", "--contract", "contract.md"),
    )
    verified = gate_cli("--verify-bundle", "b")
    assert (called.code, verified.code) == (0, 0)
    written = ["junit.xml", "comment.md", "b/report.md", "b/report.html"]
    for text in [called.out, verified.out, *(Path(name).read_text() for name in written)]:
        assert "Model-labelled: 1 of 2 pairs (1 allowed)." in text
    saved = json.loads(Path("b/report.json").read_text())
    assert saved["sources"] == {"labels": 0, "execution": 1, "carry_over": 0, "judge": 1}
    cases = ElementTree.parse("junit.xml").findall("testsuite[2]/testcase")
    assert [case.findtext("system-out") for case in cases] == ["model-labelled", None]


@pytest.mark.parametrize("flags", [[], ["--no-rows"]])
def test_its_reason_is_shown_unless_rows_are_kept_out(flags):
    write_run(question("q", WRONG))
    model_says("rejected", note="It gives 31337")
    comment = gate_cli(*FILES, "--trust-judge", "--format", "markdown", *flags).out
    assert "rejected (model-labelled)" in comment
    assert ("Note from model-0: It gives 31337" in comment) == ("31337" in comment) == (not flags)


def test_a_merge_keeps_it_a_models():
    write_run(question("q", WRONG))
    write_labels(["q", RIGHT["sql"], "allowed", ""])
    assert nlsql_cli("label", "--merge", model_says("allowed"), "--out", "labels.csv").code == 0
    assert decision(check()) == OPEN


@pytest.mark.parametrize("is_trusted", [True, False])
def test_the_html_report_never_gives_its_reason_as_a_persons(is_trusted):
    write_run(question("q", WRONG if is_trusted else RIGHT))
    model_says("allowed", sql=(WRONG if is_trusted else RIGHT)["sql"], note="Looks fine")
    snapshots, labels = {"run": Path("run.jsonl")}, [Path("model.csv")]
    studied = study(snapshots, labels, Readiness(trust_judge=is_trusted), no_rows=False)
    data = studied.payload.to_json({"run": {}}).decode()
    assert ('["Looks fine","model-0, a model"]' in data) == ("Looks fine" in data) == is_trusted
    assert ('"reason":"model-labelled"' in data) == is_trusted
