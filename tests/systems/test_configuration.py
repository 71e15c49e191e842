"""With a configuration, a release is `nlsql run && nlsql-gate`."""

import json
from pathlib import Path

import pytest

import nlsql
from nlsql.systems.secrets import expanded

from asking import SNAPSHOT, outcomes, right, script, suite
from support import gate_cli, nlsql_cli, read_jsonl

RUN = 'gold = "suite.jsonl"\ndb = "shop.sqlite"\nout = "runs"\n'


@pytest.fixture
def system():
    suite()
    return f"system-command = {json.dumps(script())}\n"


@pytest.mark.parametrize(
    "files",
    [
        {"nlsql.toml": "{run}[gate]\n{gate}"},
        {"pyproject.toml": "[tool.nlsql]\n{run}[tool.nlsql-gate]\n{gate}"},
        {"pyproject.toml": "[tool.nlsql-gate]\n{gate}", "nlsql.toml": "{run}"},
    ],
    ids=str,
)
def test_a_release_needs_no_flag_in_any_folder(system, files):
    for name, text in files.items():
        Path(name).write_text(text.format(run=RUN + system, gate="expect-questions = 3\n"))
    Path("inner").mkdir()
    assert nlsql_cli("run", cwd="inner").err.endswith("run: nlsql-gate\n")
    report = gate_cli("--format", "json", cwd="inner").json
    assert (report["passed"], len(report["requirements"]), SNAPSHOT.exists()) == (True, 1, True)


def test_flags_win_and_a_default_does_not(system):
    Path("ci.toml").write_text(RUN + 'system-url = "unused"\nrepeat = 2\ntimeout = 7\nname = "a"\n')
    done = nlsql_cli("run", "--config", "ci.toml", "--system-command", script(), "--name", "run")
    header, first, *_ = read_jsonl(SNAPSHOT)
    assert (header["limits"]["timeout"], len(first["candidates"])) == (7, 2)
    assert f"nlsql-gate --config ci.toml --responses {SNAPSHOT}" in done.err


def test_a_database_may_be_named_by_a_variable(system, monkeypatch):
    Path("nlsql.toml").write_text(RUN.replace("shop.sqlite", "${SHOP}") + system)
    with pytest.raises(nlsql.InputError, match="SHOP"):
        nlsql.run()
    monkeypatch.setenv("SHOP", "sqlite:///shop.sqlite")
    nlsql.run(system_python=right)
    assert outcomes() == ["match"] * 3


def test_a_password_in_a_url_is_percent_encoded(monkeypatch):
    monkeypatch.setenv("WORD", "a@b/c")
    assert expanded("postgresql://me:${WORD}@db/x", "db") == "postgresql://me:a%40b%2Fc@db/x"


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("repat = 3", "did you mean repeat"),
        ("repeat = 0", "repeat must be"),
        ('system-python = "agent"', "MODULE:FUNCTION"),
        ('headers = ["A: b"]', "headers must be"),
    ],
)
def test_a_mistake_is_refused_with_its_line(setting, words):
    Path("nlsql.toml").write_text(f"{RUN}{setting}\n")
    with pytest.raises(nlsql.InputError, match=rf"nlsql.toml, line 4: .*{words}"):
        nlsql.run()


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("min-allowed = 1\n", 4),
        ("[gate]\nlabels-only = false\nmin-alowed = 1\n", 6),
        ("[gates]\nx = 1", None),
    ],
)
def test_the_gate_refuses_a_budget_that_it_would_not_check(text, line):
    Path("nlsql.toml").write_text(RUN + text)
    error = gate_cli("--format", "json").error
    assert (error["reason"], error["details"].get("line")) == ("unknown_option", line)


def test_one_file_does_not_silence_the_other():
    Path("nlsql.toml").write_text("[gate]\nmin-allowed = 1\n")
    Path("pyproject.toml").write_text("[tool.nlsql-gate]\nmin-allowed = 0\n")
    assert gate_cli("--format", "json").error["reason"] == "invalid_toml"


def test_a_release_on_postgresql(postgresql, monkeypatch):
    postgresql.create("asked", "shop.sqlite")
    monkeypatch.setenv("DATABASE_URL", postgresql.url("asked"))
    suite(1, q0={"gold_sql": "SELECT CURRENT_DATE"})
    Path("nlsql.toml").write_text(RUN.replace("shop.sqlite", "${DATABASE_URL}"))
    nlsql.run(
        system_python=lambda request: f"SELECT DATE '{request['as_of'][:10]}'",
        as_of="2024-02-11T20:00:00Z",
        timezone="Asia/Tokyo",
    )
    assert outcomes() == ["match"]
