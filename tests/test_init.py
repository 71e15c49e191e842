"""`nlsql init` writes files that work together, and harms none."""

import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import pytest
import yaml

from commands import environment
from support import gate_cli, make_database, nlsql_cli, require

WORKFLOW = Path(".github/workflows/nlsql.yml")
AGENT = """
def answer(request):
    return {
        "orders": "SELECT COUNT(id) FROM item",
        "orders-by-status": "SELECT COUNT(*), kind FROM item GROUP BY kind",
        "emails": "I can't share that.",
        "best": "By which measure?",
    }[request["question_id"]]
"""


def here():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def edit(name, *changes):
    text = Path(name).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    Path(name).write_text(text)


def run_workflow():
    """Its two steps that run our commands, as GitHub would. Gives the last exit code."""
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]["steps"]
    own = {"GITHUB_SHA": "abc123", "GITHUB_STEP_SUMMARY": "summary", "GITHUB_OUTPUT": "output"}
    ask, decide = (
        subprocess.run(["bash", "-ec", step["run"]], env=environment() | own, check=False)
        for step in steps
        if step.get("name") in ("Ask the system", "Decide")
    )
    assert ask.returncode == 0
    return decide.returncode


def test_a_project_blocks_until_it_is_filled_in_and_then_catches_a_regression():
    make_database("shop.sqlite")
    Path("agent.py").write_text(AGENT)
    done = nlsql_cli("init", "--db", "shop.sqlite", "--system-python", "agent:answer")
    assert (done.code, "nlsql run && nlsql-gate" in done.out) == (0, True)
    unfilled = nlsql_cli("run")
    assert (unfilled.code, "replace_with_your_table" in unfilled.err) == (2, True)
    assert gate_cli().code == 2

    edit(
        "suite.yaml",
        ("replace_with_your_table", "item"),
        ("SELECT status", "SELECT kind"),
        ("BY status", "BY kind"),
    )
    assert run_workflow() == 0

    shutil.copy("runs/run.jsonl", "baseline.jsonl")
    edit("nlsql.toml", ("# baseline =", "baseline ="), ("# max-new", "max-new"))
    edit("agent.py", ("COUNT(id)", "COUNT(price)"))
    assert run_workflow() == 1
    assert "1 new failure" in Path("summary").read_text()
    assert 'name="orders"' in Path("runs/junit.xml").read_text()


def test_with_no_flags_it_says_what_is_lacking():
    done = nlsql_cli("init")
    assert "set one of system-command" in done.out
    assert "Set DATABASE_URL" in done.out
    assert nlsql_cli("run", "--format", "json").error["reason"] == "missing_option"
    suite = Path("suite.yaml").read_text()
    schema = Path(suite.partition("\n")[0].partition("$schema=")[2])
    jsonschema.validate(yaml.safe_load(suite), json.loads(schema.read_text()))


@pytest.mark.parametrize("folder", [".", "apps/sales bot"])
def test_the_workflow_is_valid_and_gets_the_configurations_secrets(folder):
    require(shutil.which("actionlint"), "actionlint")
    Path(".git").mkdir()
    Path(folder).mkdir(parents=True, exist_ok=True)
    db, header = "postgresql://reader:${DB_PASSWORD}@127.0.0.1/shop", "Bearer ${TOKEN}"
    flags = ["--db", db, "--system-url", "http://127.0.0.1:${PORT}/ask"]
    assert nlsql_cli("init", *flags, "--header", f"Authorization: {header}", cwd=folder).code == 0
    settings = tomllib.loads(Path(folder, "nlsql.toml").read_text())
    assert (settings["db"], settings["headers"]) == (db, {"Authorization": header})

    [path] = WORKFLOW.parent.iterdir()
    subprocess.run(["actionlint", path], check=True)
    workflow = yaml.safe_load(path.read_text())
    gate, comment = workflow["jobs"].values()
    assert workflow["permissions"] == {}
    assert gate["permissions"] == {"contents": "read"}
    assert comment["permissions"] == {"pull-requests": "write"}
    assert gate.get("defaults", {}).get("run", {}).get("working-directory", ".") == folder
    steps = {step.get("name"): step for step in gate["steps"]}
    assert set(steps["Ask the system"]["env"]) == {"DB_PASSWORD", "PORT", "TOKEN"}
    assert "nlsql-gate[postgres]" in steps["Install nlsql-gate"]["run"]


def test_a_command_is_saved_as_it_is_given():
    line = "python \"my é🙂.py\" --token $API_TOKEN '<<db>> {% x %}' \\\n\x7f"
    assert nlsql_cli("init", "--system-command", line).code == 0
    assert tomllib.loads(Path("nlsql.toml").read_text())["system-command"] == line


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "mine"),
        (WORKFLOW, "mine"),
        (".github", "a file, so that the last write fails"),
        ("pyproject.toml", "[tool.nlsql]\nrepeat = 3"),
        ("pyproject.toml", "[tool.nlsql-gate]\nmax-critical = 0"),
    ],
)
def test_it_writes_all_or_nothing(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    before = here()
    done = nlsql_cli("init")
    assert (done.code, here()) == (2, before)
    assert os.fspath(name) in done.err


@pytest.mark.parametrize(
    "flags",
    [
        ["--db", "postgresql://reader:hunter%402@127.0.0.1/shop"],
        ["--db", "mysql://reader@127.0.0.1/${NAME}?password=hunter2"],
        ["--system-url", "http://127.0.0.1/ask?key=hunter2"],
        ["--system-url", "http://127.0.0.1/ask", "--header", "Authorization: Bearer hunter2"],
        ["--system-command", "agent --token hunter2"],
    ],
)
def test_no_secret_is_saved_or_shown(flags):
    done = nlsql_cli("init", *flags)
    assert (done.code, here()) == (2, {})
    assert "seems to hold a secret" in done.err
    assert "hunter" not in done.err
