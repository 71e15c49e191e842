"""The GitHub Action is valid, and its steps do their work when run as a runner would run them."""

import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

import gate

from commands import environment
from gating import WRONG, question, write_labels, write_run
from support import ROOT, make_database, read_csv, require, write_jsonl

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["name"]: step for step in ACTION["runs"]["steps"] if "run" in step}
INSTALLED = environment()["PATH"]
WORKFLOW = """
on: push
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: ./gate
        with:
          system-version: ${{ github.sha }}
          contract: contract.md
"""


@pytest.fixture(autouse=True)
def _run():
    write_run(question("q1", WRONG), question("q2", WRONG), path="my run.jsonl")
    write_labels(["q1", WRONG["sql"], "allowed", ""], path="first labels.csv")
    write_labels(["q2", WRONG["sql"], "allowed", ""], path="second.csv")
    Path("contract.md").write_text("Right answers only.")


class Runner:
    """Runs the action's shell steps, with their conditions left to each test."""

    def __init__(self, path=INSTALLED, **inputs):
        given = {name: entry.get("default") for name, entry in ACTION["inputs"].items()}
        given |= {"system-version": "v1", "contract": "contract.md", "responses": "my run.jsonl"}
        given |= {name.replace("_", "-"): value for name, value in inputs.items()}
        self.context = {f"inputs.{name}": value for name, value in given.items()}
        self.context |= {"github.token": "a-token", "github.event.pull_request.number": "7"}
        self.printed = ""
        self.env = {
            **os.environ,
            "PATH": path,
            "RUNNER_OS": "Linux",
            "RUNNER_ARCH": "X64",
            "RUNNER_TEMP": str(Path("temp").resolve()),
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_OUTPUT": str(Path("outputs").resolve()),
            "GITHUB_PATH": "added to the path",
            "GITHUB_STEP_SUMMARY": "summary.md",
            "GITHUB_REPOSITORY": "team/shop",
            "GITHUB_WORKFLOW": "release",
            "GITHUB_JOB": "gate",
            "no_proxy": "127.0.0.1",
        }

    def step(self, name):
        """Returns its exit code."""
        step = STEPS[name]
        env = {key: self.context.get(text[4:-3], "") for key, text in step.get("env", {}).items()}
        Path("outputs").write_text("")
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(shell, env=self.env | env, capture_output=True, text=True)
        self.printed = done.stdout + done.stderr
        for key, value in (line.split("=", 1) for line in Path("outputs").read_text().splitlines()):
            self.context[f"steps.{step['id']}.outputs.{key}"] = value
        assert not Path("added to the path").exists()
        return done.returncode

    def decide(self):
        assert self.step("Find nlsql-gate") == 0
        return self.step("Decide")


def decide(**given):
    return Runner(**given).decide()


@pytest.fixture
def bare_path():
    """A job's path with Python on it, and no nlsql-gate."""
    Path("bin").mkdir()
    Path("bin/python3").symlink_to(Path(sys.executable).resolve())
    return f"{Path('bin').resolve()}{os.pathsep}{os.defpath}"


def test_windows_is_refused_with_a_reason(bare_path):
    runner = Runner(bare_path)
    runner.env["RUNNER_OS"] = "Windows"
    assert runner.step("Find nlsql-gate") == 2
    assert "Use a Linux or macOS runner" in runner.printed


def test_the_wheels_key_changes_with_the_sources_alone(bare_path):
    for name in (".cargo", "gate", "nlsql", "pytest_nlsql", "rust_compare"):
        Path("source", name).mkdir(parents=True)
    keys = []
    for name in ("Cargo.lock", "pyproject.toml", "nlsql/new.py", "nlsql/new.pyc", "README.md"):
        Path("source", name).write_text(name)
        runner = Runner(bare_path)
        runner.env["GITHUB_ACTION_PATH"] = "source"
        if runner.step("Find nlsql-gate") == 0:
            keys.append(runner.context["steps.find.outputs.key"])
    assert keys[0] != keys[1] == keys[2] == keys[3]


def test_a_cached_wheel_is_installed_with_nothing_compiled(bare_path):
    folder = Path("temp/nlsql-gate-wheel")
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "stand_in-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("stand_in.py", "")
        information = {
            "METADATA": "Metadata-Version: 2.1\nName: stand_in\nVersion: 1\nProvides-Extra: a\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        for name, text in information.items():
            wheel.writestr(f"stand_in-1.dist-info/{name}", text)
    runner = Runner(bare_path, extras="a")
    runner.env |= {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    assert (runner.step("Find nlsql-gate"), runner.step("Install nlsql-gate")) == (0, 0)
    assert "Compiling" not in runner.printed
    python = Path(runner.context["steps.find.outputs.bin"], "python")
    subprocess.run([python, "-c", "import stand_in"], check=True)


def test_it_can_ask_the_system_first():
    make_database("shop.sqlite")
    write_jsonl("suite.jsonl", [{"question": "How many?", "gold_sql": "SELECT count(*) FROM item"}])
    Path("nlsql.toml").write_text(
        'gold = "suite.jsonl"\ndb = "shop.sqlite"\nout = "runs"\n'
        "system-command = \"echo 'SELECT count(id) FROM item'\"\n[gate]\nmax-critical = 0\n"
    )
    runner = Runner(responses="", arguments="")
    assert [runner.step(name) for name in ("Find nlsql-gate", "Ask the system", "Decide")] == [
        0
    ] * 3
    assert "PASSED: run (v1)" in Path("summary.md").read_text()


class GitHub(BaseHTTPRequestHandler):
    """The three calls on a pull request's comments, as GitHub's REST reference describes them."""

    def answer(self):
        comments, url = self.server.comments, urlsplit(self.path)
        path = url.path.removeprefix("/repos/team/shop/issues/")
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, found = 200, {}
        if self.headers["Authorization"] != "Bearer a-token":
            status = 403
        elif (self.command, path) == ("GET", "7/comments"):
            query = {key: int(value) for key, value in parse_qsl(url.query)}
            found = comments[(query["page"] - 1) * query["per_page"] :][: query["per_page"]]
        elif (self.command, path) == ("POST", "7/comments"):
            comments.append({"id": len(comments), "user": {"login": "github-actions[bot]"}} | sent)
        else:
            assert self.command == "PATCH"
            comments[int(path.removeprefix("comments/"))] |= sent
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(found).encode())

    do_GET = do_POST = do_PATCH = answer  # noqa: N815


@pytest.fixture
def github():
    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.comments = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def comment(github, token="a-token", **inputs):
    runner = Runner(**inputs)
    runner.env["GITHUB_API_URL"] = f"http://127.0.0.1:{github.server_port}"
    runner.context["github.token"] = token
    shutil.rmtree("nlsql-gate/bundle", ignore_errors=True)
    runner.decide()
    assert runner.step("Comment") == 0
    return runner.printed


def test_one_comment_is_kept_up_to_date(github):
    comment(github, labels="first labels.csv")
    (ours,) = github.comments
    assert "BLOCKED" in ours["body"]
    # A page of other comments, some by a deleted account, that copy ours.
    others = [ours | {"id": at, "user": [None, {"login": "someone"}][at % 2]} for at in range(100)]
    github.comments[:] = [*others, ours | {"id": 100}]
    comment(github, labels="first labels.csv\nsecond.csv")
    assert ["PASSED" in own["body"] for own in github.comments] == [False] * 100 + [True]
    comment(github, labels="no.csv")
    assert (len(github.comments), "NO DECISION" in github.comments[-1]["body"]) == (101, True)
    comment(github, output="another suite")
    assert len(github.comments) == 102


def test_a_token_that_cannot_write_gives_a_warning(github):
    printed = comment(github, token="read-only")
    assert printed.startswith("::warning::")
    assert ("read-only" in printed, github.comments) == (False, [])


def test_only_the_comment_gets_the_token():
    assert [name for name, step in STEPS.items() if "github.token" in str(step)] == ["Comment"]


def test_a_ready_run_passes_with_its_evidence():
    assert decide(labels="first labels.csv\nsecond.csv\n") == 0
    assert gate.verify_bundle("nlsql-gate/bundle", system_version="v1").passed
    assert "PASSED" in Path("summary.md").read_text()
    assert Path("nlsql-gate/junit.xml").is_file()


def test_a_blocked_run_fails_with_its_summary_and_the_pairs_to_label():
    assert decide(labels="first labels.csv") == 1
    assert "BLOCKED" in Path("summary.md").read_text()
    assert [row["question_id"] for row in read_csv("nlsql-gate/todo.csv")] == ["q2"]


def test_arguments_may_span_lines():
    assert decide(labels="second.csv", arguments="--min-allowed 0.5\n--max-critical 0\n") == 1
    assert "max-critical" in Path("summary.md").read_text()


def test_files_can_come_from_the_configuration():
    Path("pyproject.toml").write_text(
        '[tool.nlsql-gate]\nresponses = "my run.jsonl"\ncontract = "contract.md"\n'
        'labels = ["first labels.csv", "second.csv"]\n'
    )
    assert decide(responses="", contract="") == 0


@pytest.mark.parametrize("given", [{"system_version": ""}, {"contract": ""}, {"labels": "no.csv"}])
def test_a_wrong_input_fails_with_no_summary(given):
    assert decide(**given) == 2
    assert not Path("summary.md").exists()


def test_no_input_is_run_as_code():
    decide(system_version='"$(touch ran)"', arguments="--require-pass $(touch${IFS}ran)")
    assert not Path("ran").exists()
    assert not any("${{" in step["run"] for step in STEPS.values())


def test_actionlint_accepts_its_steps():
    """It reads no action's steps, so they are given to it as a workflow's."""
    require(shutil.which("actionlint"), "actionlint")
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"gate": job}}
    subprocess.run(["actionlint", "-"], input=yaml.safe_dump(workflow).encode(), check=True)


def test_actionlint_accepts_a_workflow_that_uses_it():
    require(shutil.which("actionlint"), "actionlint")
    for folder in (".git", ".github/workflows", "gate"):
        Path(folder).mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", "gate")
    for text, code in [(WORKFLOW, 0), (WORKFLOW.replace("contract:", "contact:"), 1)]:
        Path(".github/workflows/release.yml").write_text(text)
        assert subprocess.run(["actionlint"], check=False).returncode == code


@pytest.mark.parametrize("name", STEPS)
def test_shellcheck_accepts_each_step(name):
    require(shutil.which("shellcheck"), "shellcheck")
    subprocess.run(["shellcheck", "-s", "bash", "-"], input=STEPS[name]["run"].encode(), check=True)
