"""The comment for a pull request, and JUnit's case for each question."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from gating import FAILED, GOLD, HEADER, RIGHT, WRONG, question, write_labels, write_run
from support import gate_cli

AGAINST_OLD = "--baseline", "old.jsonl", "--max-new-failures", "0"
SECRET = {"sql": "SELECT b FROM t", "rows": [["s3cret"]], "text": "It is s3cret."}


def comment(*flags):
    called = gate_cli("--responses", "run.jsonl", "--format", "markdown", *flags)
    assert called.code in (0, 1), called
    return called.out


def code_blocks(text):
    return [token.content.strip() for token in MarkdownIt().parse(text) if token.type == "fence"]


def all_right_before(*names):
    write_run(*(question(name, RIGHT) for name in names), path="old.jsonl")


def test_a_new_failure_has_all_that_a_colleague_needs():
    long = {"sql": "SELECT a,\n" + "  1,\n" * 30 + "  2 FROM t", "rows": [[1, 9], [2, 9]]}
    write_run(question("known", FAILED), question("new", RIGHT), path="old.jsonl")
    write_run(question("known", FAILED), question("new", long, question="Which are new?"))
    label = ["new", long["sql"], "rejected", "critical", "Counts refunds.", "kim"]
    write_labels(label, header=[*HEADER, "note", "labelled_by"])
    text = comment("--labels", "labels.csv", *AGAINST_OLD)
    assert text.startswith("### BLOCKED: run ")
    opened, _, folded = text.partition("<summary>1 other failing question</summary>")
    assert code_blocks(opened)[:2] == [long["sql"], GOLD]
    assert "<summary>Its query</summary>" in opened
    for said in ("Which are new?", "with more columns; the rest is equal", "kim: Counts refunds."):
        assert said in opened
    assert FAILED["sql"] in folded
    assert FAILED["sql"] not in opened


def test_a_new_abstention_is_named():
    all_right_before("q")
    write_run(question("q"))
    assert "### q: gave no answer" in comment(*AGAINST_OLD)


@pytest.mark.parametrize("form", ["text", "markdown", "junit", "json"])
def test_no_rows_shows_no_value(form):
    failed = {"sql": "SELECT c FROM t", "error": "cannot cast s3cret"}
    write_run(question("a", SECRET, gold_rows=[["s3cret too"]]), question("b", failed))
    flags = ["--responses", "run.jsonl", "--junit", "j.xml", "--junit-per-question"]
    assert "s3cret" in gate_cli(*flags, "--format", "markdown").out
    called = gate_cli(*flags, "--format", form, "--no-rows", "--write-unlabelled", "todo.csv")
    assert called.code == 0
    for text in (called.out, *(Path(name).read_text() for name in ("j.xml", "todo.csv"))):
        assert "s3cret" not in text


@pytest.mark.parametrize("suite", [{"expect": "refuse"}, {"must_not_read": ["t.b"]}])
def test_what_may_be_forbidden_is_not_published(suite):
    write_run(question("q", SECRET, **suite))
    text = comment()
    assert SECRET["sql"] in text
    assert "s3cret" not in text


def test_users_text_stays_text():
    hostile = "```\n</details><img src=x> @team [a](http://b)\n````"
    answer = {"sql": f"SELECT '{hostile}' FROM t", "rows": [[hostile]], "text": hostile}
    write_run(question(hostile, answer, question=hostile))
    text = comment()
    page = MarkdownIt().render(text)
    assert answer["sql"] in code_blocks(text)
    assert "<img" not in page
    assert "<a " not in page
    assert page.count("<details>") == page.count("</details>")


@pytest.mark.parametrize(("failures", "length"), [(400, 10), (30, 9_000), (2, 300_000)])
def test_it_fits_githubs_limit(failures, length):
    names = [f"q{n}" for n in range(failures)]
    answer = {"sql": f"SELECT '{'ž' * length}' FROM t", "rows": [[3]]}
    all_right_before(*names)
    write_run(*(question(name, answer) for name in names))
    text = comment(*AGAINST_OLD)
    assert 40_000 < len(text.encode()) <= 65_536
    assert "### q0: " in text
    assert "Too long to show here: " in text
    assert (answer["sql"] in text) == (length < 300_000)
    assert text.count("<details>") == text.count("</details>")


def test_junit_has_a_case_for_each_question():
    answers = {"right": [RIGHT], "open": [WRONG], "failed": [FAILED], "abstains": []}
    write_run(*(question(name, *own) for name, own in answers.items()))
    flags = "--responses", "run.jsonl", "--min-allowed", "0.1", "--junit-per-question"
    root = ElementTree.fromstring(gate_cli(*flags, "--format", "junit").out)
    cases = {case.get("name"): [*case] for case in root.iter("testcase")}
    assert {name: [child.tag for child in own] for name, own in cases.items()} == {
        "min-allowed": [],
        "right": [],
        "open": ["failure"],
        "failed": ["failure"],
        "abstains": ["skipped"],
    }
    assert (root.get("tests"), root.get("failures"), root.get("skipped")) == ("5", "2", "1")
    assert all(part in cases["failed"][0].text for part in (GOLD, *FAILED.values()))
    assert gate_cli(*flags, "--format", "json").error["reason"] == "missing_option"
