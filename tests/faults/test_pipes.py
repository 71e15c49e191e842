"""A pipe can be read only once."""

import hashlib
import json

import pytest

from support import ROOT, call, read_jsonl

DEMO = ROOT / "snapshots" / "demo"
RUN = DEMO / "revised.jsonl"
PIPE = "/dev/stdin"


def test_a_snapshot_records_the_digest_of_what_came_through_the_pipe():
    text = json.dumps({"gold_rows": [[1]], "candidates": [{"rows": [[1]]}]})
    assert call("nlsql", "freeze", "--pred", PIPE, "--out", "out", input=text).code == 0
    header, _ = read_jsonl("out/stdin.jsonl")
    assert header["inputs"][0]["sha256"] == hashlib.sha256(text.encode()).hexdigest()


def test_a_snapshot_is_scored_from_a_pipe():
    called = call("nlsql", "score", PIPE, "--format", "json", input=RUN.read_text("utf-8"))
    assert called.json["runs"][0]["matched"] == 27


@pytest.mark.parametrize(
    "arguments",
    [
        ["nlsql", "report", PIPE, "--out", "report.html"],
        ["nlsql", "score", PIPE, "--rule", "bird", "--rule", "bag"],
        [
            *("nlsql-gate", "--responses", PIPE, "--bundle", "bundle", "--system-version", "1"),
            *("--contract", DEMO / "contract.md"),
        ],
    ],
    ids=["report", "two rules", "bundle"],
)
def test_a_command_that_reads_twice_names_the_cause(arguments):
    called = call(*arguments, input=RUN.read_text("utf-8"))
    assert (called.code, "is a pipe" in called.err) == (2, True)
