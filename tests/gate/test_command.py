"""`nlsql-gate` as CI sees it: exit codes, reports, errors and what it leaves alone."""

import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gating import FILES, RIGHT, WRONG, freeze_run, question, write_labels, write_run
from support import command, gate_cli


@pytest.fixture(autouse=True)
def _run():
    write_run(question("q1", RIGHT), question("q2", WRONG))
    write_labels()


def label(verdict, severity=""):
    write_labels(["q2", WRONG["sql"], verdict, severity])


@pytest.mark.parametrize(
    ("verdict", "codes"),
    [("", [0, 1, 1]), ("rejected", [0, 0, 1]), ("no_data", [0, 0, 1]), ("allowed", [0, 0, 0])],
)
def test_only_a_requirement_that_was_asked_for_fails_a_run(verdict, codes):
    label(verdict, verdict and "noncritical")
    asked = [[], ["--require-complete"], ["--require-release-ready"]]
    assert [gate_cli(*FILES, *flags).code for flags in asked] == codes


def test_a_release_needs_the_severity_column_and_a_report_does_not():
    write_labels(header=["question_id", "sql", "verdict"])
    done = gate_cli(*FILES, "--require-release-ready", "--format", "json")
    assert done.err == f"error: {done.error['message']}\n"
    assert done.error["code"] == "validation.unclassified"
    assert done.error["reason"] == "missing_column"
    assert done.error["details"] == {"file": "labels.csv", "line": 1, "column": "severity"}
    assert gate_cli(*FILES).code == 0


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (["q2", "SELECT 'secret'", "secret", ""], "invalid_verdict"),
        (["q2", "SELECT 'secret'", "rejected", "secret"], "invalid_severity"),
        (["q2", "SELECT 'secret'", "rejected", ""], "missing_severity"),
        (["", "SELECT 'secret'", "allowed", ""], "missing_value"),
        (["q2", "SELECT 'secret'", "allowed", "", "secret"], "ragged_row"),
    ],
)
def test_an_error_names_the_place_and_no_cell(row, reason):
    write_labels(row)
    done = gate_cli(*FILES, "--require-release-ready", "--format=json")
    assert (done.error["reason"], done.error["details"]["line"]) == (reason, 2)
    assert "secret" not in done.out + done.err


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ([], "missing_option"),
        (["--responses", "absent.jsonl"], "missing_file"),
        ([*FILES, "--labels", "absent.csv"], "missing_file"),
        ([*FILES, "--require-ready"], "usage"),
        ([*FILES, "--junit", "labels.csv"], "overwrites_input"),
        ([*FILES, "--write-unlabelled", "./run.jsonl"], "overwrites_input"),
    ],
)
def test_a_wrong_call_is_an_input_error(flags, reason):
    assert gate_cli("--format", "json", *flags).error["reason"] == reason


def test_the_report_says_why_and_what_to_label_next():
    done = gate_cli(*FILES, "--require-release-ready", "--min-allowed", 1, "--min-answered", 1)
    first, *lines = done.out.splitlines()
    assert (done.code, first, done.err) == (1, "BLOCKED: run is not release-ready", "")
    assert [line.split()[:2] for line in lines[:3]] == [
        ["FAIL", "require-release-ready"],
        ["FAIL", "min-allowed"],
        ["pass", "min-answered"],
    ]
    assert "1 unlabelled pair" in lines[0]
    assert "it passes once 1 unlabelled pair is found allowed" in lines[1]
    assert WRONG["sql"] in done.out.partition("Label next")[2]


@pytest.mark.parametrize(
    ("flags", "first", "last"),
    [
        ("", "NO DECISION: nothing was required of run", "add a requirement"),
        ("--min-allowed 0", "PASSED: run meets its requirement (despite 1 unl", "release it"),
        ("--min-allowed 0 --max-critical 1", "PASSED: run meets both requirements", "release it"),
        ("--max-critical 0", "BLOCKED: run fails its requirement", "review 1 unlabelled pair"),
        ("--max-critical 1 --expect-questions 9", "BLOCKED: run fails 1 of 2", "all its questions"),
        ("--min-allowed 1 --on-mismatch rejected", "BLOCKED: run fails its", "fix the rejected"),
        ("--require-bundle", "BLOCKED: run fails its requirement", "add --bundle"),
    ],
)
def test_the_first_line_says_whether_to_ship_and_the_last_what_to_do(flags, first, last):
    for form in ("text", "markdown"):
        lines = gate_cli(*FILES, *flags.split(), "--format", form).out.splitlines()
        assert lines[0].removeprefix("### ").startswith(first)
        assert " but " not in lines[0]
        assert lines[-1].startswith("Next: ")
        assert last in lines[-1]


@pytest.mark.parametrize("form", ["text", "json", "markdown", "junit"])
def test_an_incomplete_run_has_no_precision_or_accuracy(form):
    out = gate_cli(*FILES, "--top-k", 1, "--format", form).out.lower()
    assert "unlabelled" in out
    assert "precision" not in out
    assert "accuracy" not in out


def test_a_ready_run_says_how_little_it_answered_and_that_no_evidence_is_saved():
    write_run(question("q1"), question("q2"))
    done = gate_cli(*FILES, "--require-release-ready")
    assert done.code == 0
    assert "Answered 0 of 2 questions" in done.out
    assert "No evidence is saved" in done.out


def test_junit_has_a_case_for_each_requirement():
    gate_cli(*FILES, "--require-complete", "--max-critical", 1, "--junit", "out/junit.xml")
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    failed = {case.get("name"): case.find("failure") is not None for case in suite.iter("testcase")}
    assert failed == {"require-complete": True, "max-critical": False}
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")


@pytest.mark.parametrize(
    ("flag", "code"), [("--labels-only", 0), ("--require-complete", 1), ("--nope", 2)]
)
def test_a_closed_pipe_keeps_the_exit_code(flag, code):
    reader, writer = os.pipe()
    os.close(reader)
    call = command("nlsql-gate", *FILES, "--format", "json", flag)
    done = subprocess.run(call, stdout=writer, stderr=writer, check=False)
    os.close(writer)
    assert done.returncode == code


def test_a_plain_decision_loads_nothing_for_bundles_comments_or_whole_snapshots():
    done = gate_cli(*FILES, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert (done.code, "gate.view" in loaded) == (0, True)
    assert not loaded & {"gate.bundle", "gate.comment", "nlsql.snapshot.model", "orjson"}


def test_it_loads_no_driver_or_heavy_library_and_changes_no_input():
    def files():
        found = (path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "out")
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}

    run = freeze_run("SELECT 1")
    Path("shop.sqlite").unlink()
    Path("contract.md").write_text("Right answers only.")
    before = files()
    done = gate_cli(
        *("--responses", run, "--labels", "labels.csv", "--baseline", run),
        *("--bundle", "out/bundle", "--contract", "contract.md", "--system-version", "v1"),
        *("--junit", "out/junit.xml", "--write-unlabelled", "out/todo.csv"),
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"},
    )
    loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in done.err.splitlines()}
    assert (done.code, "click" in loaded) == (0, True)
    assert not loaded & {
        *("sqlite3", "_sqlite3", "psycopg", "pymysql", "duckdb", "sqlalchemy", "sqlglot", "polars"),
        *("pyarrow", "rich", "litellm", "openai", "anthropic", "httpx", "requests", "socket"),
    }
    assert files() == before


def test_an_old_rejection_is_not_blamed_for_a_new_failure():
    write_labels(["q1", WRONG["sql"], "rejected", "noncritical"])
    write_run(question("q1", WRONG), question("q2", RIGHT), path="old.jsonl")
    write_run(question("q1", WRONG), question("q2", WRONG))
    done = gate_cli(*FILES, "--baseline", "old.jsonl", "--max-new-failures", 0)
    assert done.out.splitlines()[-1].startswith("Next: review 1 unlabelled pair")
