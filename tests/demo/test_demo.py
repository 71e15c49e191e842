"""The demo, end to end."""

import re
from pathlib import Path

from support import ROOT, nlsql_cli, read_jsonl

KEPT = ROOT / "snapshots" / "demo"


def portable(snapshot):
    """A database's bytes depend on the SQLite that wrote it; its rows do not."""
    header, *questions = read_jsonl(snapshot)
    del header["databases"]["forum"]["sha256"], header["checksum"]
    return [header, *questions]


def test_the_demo_leads_with_a_teams_release_and_freezes_what_is_kept():
    called = nlsql_cli("demo", "my demo")
    assert called.code == 0
    decisions = re.findall(r"(?m)^(PASSED|BLOCKED): (\w+)", called.out)
    assert [" ".join(own) for own in decisions] == [
        *("PASSED run", "BLOCKED run", "BLOCKED draft", "PASSED revised")
    ]
    assert "2 new failures (revenue, emails)" in Path("my demo/shop/comment.md").read_text()
    assert "model-written" in called.out
    assert "model-labelled" in called.out
    assert "warning" not in called.err
    for name in ("draft.jsonl", "revised.jsonl"):
        assert portable(Path("my demo/runs", name)) == portable(KEPT / name), "run make snapshots"
    assert Path("my demo/labels.csv").read_bytes() == (KEPT / "labels.csv").read_bytes()
    report = Path("my demo/report.html").read_bytes()
    assert b"<h1>draft</h1>" in report
    again = nlsql_cli("demo", "my demo").out
    assert again.partition("Release 1")[2] == called.out.partition("Release 1")[2] != ""
    assert Path("my demo/report.html").read_bytes() == report


def test_the_demo_never_overwrites_a_file_that_was_changed():
    Path("labels.csv").write_text("my own labels")
    called = nlsql_cli("demo", ".")
    assert called.code == 2
    assert "labels.csv" in called.err
    assert [path.read_text() for path in Path().iterdir()] == ["my own labels"]


def test_a_step_that_refuses_its_input_is_no_failure_of_the_tool():
    Path("forum.sqlite").write_text("no database")
    assert nlsql_cli("demo", ".").code == 2
