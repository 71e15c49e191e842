"""Nothing that was given is left out in silence."""

import json
from pathlib import Path

import click
import pytest

import nlsql
from nlsql.console.command import run
from nlsql.console.escape import inert
from nlsql.snapshot.file import read_snapshot

from commands import COMMANDS
from gating import RIGHT, check, freeze_run, question, verdicts, write_labels, write_run
from support import gate_cli, nlsql_cli, write_jsonl

SINGLE = [
    (name, option.opts[0])
    for name, command in COMMANDS.items()
    for option in command.params
    if isinstance(option, click.Option) and not (option.multiple or option.is_flag)
]


def test_every_option_that_takes_one_value_refuses_two(monkeypatch, capsys):
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    for name, flag in SINGLE:
        program, *words = name.split()
        monkeypatch.setattr("sys.argv", [program, *words, flag, "1", f"{flag}=2"])
        with pytest.raises(SystemExit, match="2"):
            run(COMMANDS[program], program)
        assert f"{flag} takes one value" in capsys.readouterr().err


def test_the_same_value_may_be_repeated():
    write_run(question("q", RIGHT))
    assert gate_cli("--responses", "run.jsonl", "--top-k", "1", "--top-k", "1").code == 0


@pytest.mark.parametrize("responses", ['responses = "run.jsonl"', ""])
def test_the_configured_labels_are_read_for_the_configured_snapshot(responses):
    write_run(question("q", RIGHT))
    write_labels(["q", RIGHT["sql"], "rejected", "critical"])
    Path("pyproject.toml").write_text(f'[tool.nlsql-gate]\nlabels = "labels.csv"\n{responses}')
    called = gate_cli("--responses", Path("run.jsonl").resolve(), "--require-release-ready")
    assert (called.code, called.err) == (1, "")


def version_of(snapshot):
    return read_snapshot(Path(snapshot)).header.system_version


def test_a_snapshot_that_is_frozen_again_keeps_its_version_and_its_rule():
    old = freeze_run("SELECT name FROM item", system_version="1.0", rule="ordered")
    assert nlsql_cli("freeze", "--pred", old, "--db", "shop.sqlite", "--out", "again").code == 0
    assert (version_of("again/raw.jsonl"), nlsql.score("again/raw.jsonl").rule) == (
        "1.0",
        "ordered",
    )
    with pytest.warns(nlsql.InputWarning, match="answers of system version 1.0"):
        nlsql.freeze(old, db="shop.sqlite", out="again", system_version="2.0")


@pytest.mark.parametrize(
    ("second", "given", "merged"),
    [("1", None, "1"), (None, None, "1"), ("2", None, "1+2"), ("2", "3", "3")],
)
def test_a_merge_keeps_its_parents_versions(second, given, merged):
    first = freeze_run("SELECT name FROM item", system_version="1").rename("first.jsonl")
    other = freeze_run("SELECT kind FROM item", system_version=second)
    nlsql.merge([first, other], out="merged.jsonl", system_version=given)
    assert version_of("merged.jsonl") == merged


def test_a_suspect_match_stays_suspect_until_its_gold_changes():
    gold, lucky = "SELECT name FROM item WHERE id = 1", "SELECT name FROM item WHERE price = 4.5"
    nlsql.probe(freeze_run(lucky, gold=gold), db="shop.sqlite", out="probed.jsonl")
    (again,) = nlsql.freeze("probed.jsonl", db="shop.sqlite", out="again")
    assert verdicts(check(again, ())) == (0, 0, 0, 1)

    corrected = write_jsonl("gold.jsonl", [{"gold_sql": lucky}])
    with pytest.warns(nlsql.InputWarning, match="other gold SQL"):
        (again,) = nlsql.freeze("probed.jsonl", gold=corrected, db="shop.sqlite", out="again")
    assert verdicts(check(again, ())) == (1, 0, 0, 0)


FORGED = ["x\n::error::forged", "::error file=a::forged", "a ##[error]forged", "\x1b[2J\r::stop::x"]


@pytest.mark.parametrize("name", FORGED)
def test_an_id_cannot_command_a_terminal_or_a_ci_runner(name):
    write_run(question(name, {"sql": name, "error": name}, tags=[name]))
    write_labels([f"{name}!", "SELECT 1", "allowed", ""])
    calls = [
        gate_cli("--responses", "run.jsonl", "--labels", "labels.csv", "--require-pass", name),
        nlsql_cli("score", "run.jsonl", "--by", "tag", "--format", "csv"),
        nlsql_cli("diagnose", "run.jsonl", "--question", name),
    ]
    for called in calls:
        text = called.out + called.err
        assert json.dumps(name[-6:])[1:-1].lstrip(":") in text
        assert not any(line.lstrip().startswith("::") for line in text.splitlines())
        assert "##[" not in text
        assert "\x1b" not in text


def test_a_cast_at_the_start_of_a_line_is_left_alone():
    assert inert("SELECT a\n  ::numeric") == "SELECT a\n  ::numeric"
