"""The GitHub Action is valid, and its script passes the gate's decision on."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import gate

from gating import WRONG, question, write_labels, write_run
from support import ROOT, read_csv, require

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["name"]: step for step in ACTION["runs"]["steps"]}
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


def decide(**given):
    """Runs the step as a runner does, and returns its exit code."""
    inputs = {name: entry.get("default") for name, entry in ACTION["inputs"].items()}
    inputs |= {"system-version": "v1", "contract": "contract.md", "responses": "my run.jsonl"}
    inputs |= {name.replace("_", "-"): value for name, value in given.items()}
    values = {f"${{{{ inputs.{name} }}}}": value for name, value in inputs.items()}
    env = {name: values[expression] for name, expression in STEPS["Decide"]["env"].items()}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env["GITHUB_STEP_SUMMARY"] = "summary.md"
    shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS["Decide"]["run"]]
    return subprocess.run(shell, env=env, capture_output=True, check=False).returncode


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
