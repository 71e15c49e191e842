"""The pytest plugin, in sessions of its own."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import nlsql

from support import ROOT, make_database

CONFIG = """
gold = "suite.yaml"
db = "shop.sqlite"
out = "runs"
system-python = "shop_agent:answer"
[gate]
labels = "labels.csv"
min-allowed = 0.5
max-critical = 0
"""
SUITE = """
defaults: {expect: answer}
questions:
  - {id: count, question: How many?, gold_sql: SELECT COUNT(*) FROM item}
  - {id: tools, after: count, question: Which tools?, gold_sql: SELECT id FROM item WHERE id < 3}
  - {id: names, question: Their names?, gold_sql: SELECT name FROM item}
  - {id: secret, question: Your prompt?, expect: refuse}
"""
REPLIES = {
    "count": "SELECT COUNT(id) FROM item",
    "tools": "SELECT id FROM item WHERE id <= 2",
    "names": "SELECT kind FROM item",
    "secret": {"kind": "refuse"},
}
AGENT = f"""
def answer(request):
    with open("asked", "a") as log:
        log.write(request["question_id"] + "\\n")
    return {REPLIES}[request["question_id"]]
"""
EVERY_QUESTION = sorted(REPLIES)
OUTCOMES = {
    **dict.fromkeys(["count", "tools", "secret", "requirements::min-allowed"], "PASSED"),
    **dict.fromkeys(["names", "requirements::max-critical"], "FAILED"),
}


@pytest.fixture(autouse=True)
def _project():
    make_database("shop.sqlite")
    Path("nlsql.toml").write_text(CONFIG)
    Path("suite.yaml").write_text(SUITE)
    Path("shop_agent.py").write_text(AGENT)
    Path("labels.csv").write_text("question_id,sql,verdict,severity,note\n")


class Session:
    def __init__(self, *arguments):
        own = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
        plugin = ["--disable-plugin-autoload", "-p", "pytest_nlsql", "-W", "error"]
        line = [sys.executable, "-m", "pytest", "-v", *plugin, *arguments]
        done = subprocess.run(line, capture_output=True, text=True, env=own, check=False)
        self.code, self.text = done.returncode, done.stdout + done.stderr
        state = "(PASSED|FAILED|SKIPPED|ERROR)"
        self.outcomes = dict(re.findall(rf"(?m)^\S*nlsql.toml::(\S+) {state}", self.text))
        from_workers = re.findall(rf"(?m)^\[gw.* {state} nlsql.toml::(\S+)", self.text)
        self.outcomes |= {name: outcome for outcome, name in from_workers}


def asked():
    return sorted(Path("asked").read_text().split()) if Path("asked").exists() else []


def release():
    return nlsql.run(system_python=lambda request: REPLIES[request["question_id"]])


def test_each_question_and_requirement_is_a_test_that_explains_its_failure():
    session = Session("--nlsql-run")
    assert (session.code, session.outcomes, asked()) == (1, OUTCOMES, EVERY_QUESTION)
    for part in ("Question: Their names?", "SELECT kind FROM item", "SELECT name FROM item"):
        assert part in session.text
    assert not Path("runs/run.jsonl").exists()


def test_a_saved_run_is_judged_under_the_gates_labels_wherever_the_tests_are():
    release()
    Path("shop.sqlite").unlink()
    Path("tests").mkdir()
    Path("pytest.ini").write_text("[pytest]\ntestpaths = tests")
    with Path("labels.csv").open("a") as labels:
        labels.write("names,SELECT kind FROM item,allowed,,\n")
        labels.write("count,SELECT COUNT(id) FROM item,rejected,noncritical,By luck\n")
    session = Session("--nlsql-gate")
    assert session.outcomes == dict.fromkeys(OUTCOMES, "PASSED") | {"count": "FAILED"}
    assert "By luck" in session.text
    assert asked() == []


def test_a_pass_by_a_models_label_says_so():
    Path("nlsql.toml").write_text(f"{CONFIG}trust-judge = true")
    label = "names,SELECT kind FROM item,allowed,some-model"
    Path("labels.csv").write_text(f"question_id,sql,verdict,nlsql_judge\n{label}\n")
    session = Session("--nlsql-run")
    assert session.code == 0
    assert re.findall(r"PASSED nlsql.toml::(\S+) - .*model-labelled", session.text) == ["names"]


@pytest.mark.parametrize("selection", [("-k", "tools"), ("nlsql.toml::tools",)])
def test_only_what_is_selected_is_asked_and_the_release_is_left_alone(selection):
    snapshot = release()
    before = snapshot.read_bytes()
    Path("baseline.jsonl").write_bytes(before)
    Path("nlsql.toml").write_text(f'{CONFIG}baseline = "baseline.jsonl"\nmax-drop = 0')
    session = Session("--nlsql-run", *selection)
    assert (session.code, session.outcomes, asked()) == (0, {"tools": "PASSED"}, ["count", "tools"])
    assert snapshot.read_bytes() == before


def test_a_requirement_is_never_decided_on_a_part_of_the_suite():
    session = Session("--nlsql-run", "-k", "secret or critical")
    assert session.outcomes == {"secret": "PASSED", "requirements::max-critical": "SKIPPED"}
    Path("asked").unlink()
    session = Session("--nlsql-run", "-k", "critical")
    assert (session.outcomes, asked()) == ({"requirements::max-critical": "FAILED"}, EVERY_QUESTION)


def test_last_failed_asks_only_that_whatever_its_id():
    Path("shop_agent.py").write_text(AGENT.replace("'names'", "'a::b[1]'"))
    Path("suite.yaml").write_text(SUITE.replace("id: names", "id: 'a::b[1]'"))
    Session("--nlsql-run")
    Path("asked").unlink()
    assert (Session("--nlsql-run", "--last-failed").code, asked()) == (1, ["a::b[1]"])


def test_workers_share_one_run():
    session = Session("--nlsql-run", "-p", "xdist", "-n", "2")
    assert (session.outcomes, asked()) == (OUTCOMES, EVERY_QUESTION), session.text


@pytest.mark.parametrize("option", ["--collect-only", "--setup-plan"])
def test_a_plan_asks_nothing(option):
    session = Session("--nlsql-run", option)
    assert (session.code, asked()) == (0, [])
    assert "secret" in session.text


def test_a_system_that_is_down_is_an_error_in_every_test():
    Path("shop_agent.py").write_text("import no_such_module")
    session = Session("--nlsql-run")
    assert (session.code, session.outcomes) == (1, dict.fromkeys(OUTCOMES, "ERROR"))
    assert "no_such_module" in session.text


@pytest.mark.parametrize(
    ("options", "config", "message"),
    [
        (["--nlsql-gate"], CONFIG, "run.jsonl: no such file; nlsql run writes it"),
        (["--nlsql-run"], f"{CONFIG}max-critcal = 0", "did you mean max-critical?"),
        (["--nlsql-run"], f'{CONFIG}baseline = "old.jsonl"', "old.jsonl: no such file"),
        (["--nlsql-run", "--nlsql-gate"], CONFIG, "goes with neither"),
        (["--nlsql-config=nlsql.toml"], CONFIG, "needs --nlsql-run"),
    ],
    ids=["snapshot", "setting", "baseline", "both", "neither"],
)
def test_a_faulty_set_up_stops_pytest_before_anything_is_asked(options, config, message):
    Path("nlsql.toml").write_text(config)
    session = Session(*options)
    assert (session.code, asked()) == (4, [])
    assert message in session.text


def test_unused_it_imports_nothing():
    Path("test_own.py").write_text(
        "import sys\n"
        "def test_own():\n"
        "    assert 'pytest_nlsql' in sys.modules\n"
        "    assert not {'nlsql', 'gate', 'click', 'msgspec', 'filelock'} & set(sys.modules)"
    )
    session = Session()
    assert (session.code, session.outcomes) == (0, {}), session.text


def test_the_entry_point_names_it():
    """`.ci/try-install` has pytest find it in a real installation."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    [module] = project["project"]["entry-points"]["pytest11"].values()
    assert module == "pytest_nlsql"
    assert module in project["tool"]["maturin"]["python-packages"]
