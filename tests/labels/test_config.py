"""Settings come from `[tool.nlsql-gate]`, and a mistake in them never loosens the gate."""

from pathlib import Path

import pytest

from gating import FILES, WRONG, question, write_labels, write_run
from support import ROOT, gate_cli

TABLE = '[tool.nlsql-gate]\nresponses = "run.jsonl"\nlabels = "labels.csv"\n'


@pytest.fixture(autouse=True)
def _project():
    Path(".git").mkdir()
    write_run(question("q1", WRONG), question("q2", WRONG))
    write_labels(["q1", WRONG["sql"], "allowed", ""])


def configure(settings=""):
    Path("pyproject.toml").write_text(TABLE + settings)


def test_this_repository_passes_its_own_gate():
    assert gate_cli("--require-release-ready", cwd=ROOT).code == 0


def test_paths_are_relative_to_the_nearest_file_that_has_the_table():
    configure()
    Path("inner").mkdir()
    Path("inner/pyproject.toml").write_text('[project]\ndependencies = ["nlsql-gate"]\n')
    assert gate_cli("--format", "json", cwd="inner").json["allowed"] == 1


def test_the_search_stops_at_the_root_of_the_repository():
    configure()
    Path("inner/.git").mkdir(parents=True)
    assert gate_cli("--format", "json", cwd="inner").error["reason"] == "missing_option"


def test_every_budget_can_be_configured_and_a_flag_wins():
    configure(
        'min-allowed = 0.9\nmax_critical = 0\nmin-answered = 1\nrequire-pass = ["q1"]\n'
        'expect-questions = 2\non-mismatch = "rejected"\nbaseline = "run.jsonl"\nmax-drop = 0\n'
    )
    done = gate_cli("--format", "json")
    assert (done.code, len(done.json["requirements"])) == (1, 6)
    assert [r["name"] for r in done.json["requirements"] if not r["passed"]] == ["min-allowed"]
    assert gate_cli("--min-allowed", 0).code == 0


def test_settings_apply_to_any_run_but_labels_only_to_the_configured_one():
    configure("min-allowed = 0.5\n")
    assert gate_cli().code == 0
    Path("other.jsonl").write_bytes(Path("run.jsonl").read_bytes())
    other = gate_cli("--responses", "other.jsonl")
    assert other.code == 1
    assert "are not read" in other.err


def test_a_file_of_another_name_needs_no_table():
    Path("gate.toml").write_text("require-complete = true\n")
    assert gate_cli(*FILES, "--config", "gate.toml").code == 1


def test_a_named_file_that_holds_no_settings_is_refused():
    Path("pyproject.toml").write_text("[tool.gate]\nrequire-complete = true\n")
    assert gate_cli(*FILES, "--config", "pyproject.toml").code == 2


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("min-alowed = 0.9", "unknown_option"),
        ("min-allowed = 90", "invalid_option"),
        ('require-complete = "yes"', "invalid_option"),
        ("baseline = 1", "invalid_option"),
        ('verdicts = { allowed = "ok", rejected = "OK" }', "invalid_option"),
        ('severities = { noncritical = "Critical" }', "invalid_option"),
        ('verdicts = { allowed = "no data" }', "invalid_option"),
        ("min-allowed = ", "invalid_toml"),
    ],
)
def test_a_mistake_is_refused_with_its_line(setting, reason):
    configure(setting + "\n")
    error = gate_cli("--format", "json").error
    assert (error["reason"], error["details"]["line"]) == (reason, 4)


@pytest.mark.parametrize("again", ["max_critical = 9", "[tool.nlsql_gate]"])
def test_a_second_spelling_does_not_silence_the_first(again):
    configure(f"max-critical = 0\n{again}\n")
    assert gate_cli("--format", "json").error["reason"] == "invalid_toml"
