"""Every class of settings is checked in the same way, and its errors say what is allowed."""

from pathlib import Path

import numpy as np
import pytest

import gate
import nlsql
from nlsql.files.toml import TomlFile
from nlsql.pipeline.configuration import Configuration

REQUIRED = {nlsql.Model: {"id": "a/b"}, Configuration: {"name": "mine"}}


@pytest.mark.parametrize(
    ("kind", "setting", "value", "said"),
    [
        (gate.Policy, "top_k", True, "top-k must be a whole number above 0"),
        (gate.Policy, "top_k", 2**63, "top-k must be a whole number above 0"),
        (gate.Policy, "max_critical", 1.0, "max-critical must be a whole number, 0 or more"),
        (gate.Policy, "max_drop", 10**400, "max-drop must be percentage points, from 0 to 100"),
        (gate.Policy, "min_allowed", float("nan"), "min-allowed must be a ratio from 0 to 1"),
        (gate.Policy, "min_allowed", "0.9", "min-allowed must be a ratio from 0 to 1"),
        (gate.Policy, "rule", "bird\n", "rule must be one of "),
        (gate.Policy, "carry_over", 0, "carry-over must be true or false"),
        (gate.Policy, "carry_over", None, "carry-over must be true or false"),
        (gate.Policy, "require_pass", None, "require-pass must be a string or a list"),
        (gate.Policy, "columns", {"sqll": "q"}, "columns must be a table from any of question_id"),
        (nlsql.Model, "timeout", float("inf"), "timeout must be a number above 0"),
        (nlsql.Model, "timeout", None, "timeout must be a number above 0"),
        (nlsql.Model, "id", 7, "id must be a model's id"),
        (nlsql.Model, "id", "http://host/v1", "id must be a model's id"),
        (nlsql.Model, "parameters", {"seed": object()}, "parameters must be a table"),
        (nlsql.Calling, "retries", -1, "retries must be a whole number, 0 or more"),
        (Configuration, "directives", [1], "directives must be a list, each item text"),
        (Configuration, "tables", 0, "tables must be a whole number from 1 to 10,000"),
    ],
)
def test_a_value_that_is_not_allowed_is_refused(kind, setting, value, said):
    with pytest.raises(nlsql.InputError) as raised:
        kind(**REQUIRED.get(kind, {}) | {setting: value})
    error = raised.value
    assert (error.reason, error.details) == ("invalid_option", {"option": said.split()[0]})
    assert str(error).startswith(said)


def test_values_take_their_usual_form():
    policy = gate.Policy(
        min_allowed=1, max_drop=np.float64(2), require_pass=[7, " a ", "7"], fields={"sql": "q"}
    )
    assert repr([policy.min_allowed, policy.max_drop]) == "[1.0, 2.0]"
    assert (policy.require_pass, policy.fields) == (("7", "a"), {"sql": ("q",)})


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("[a.other]\nmax-n = 1\n[a.mine]\n\nmax_n = 1", 5),
        ("[a.other]\nmine = 1\nmax-n = 1\n[a.'mine']\nmax-n = 1", 5),
        ("[a.mine]\n[a.other]\nmax-n = 1", 1),
        ("[a.mine]\n[a.mine.max-n]", 2),
        ("[a]\nother = {}\nmine = { max-n = 1 }", 3),
        ("x = 1\nmax-n = 1", 2),
        ("x = 1", None),
    ],
)
def test_an_error_gets_the_line_of_its_option_or_else_of_its_table(text, line):
    Path("a.toml").write_text(text)
    with (
        pytest.raises(nlsql.InputError) as raised,
        TomlFile(Path("a.toml")).locating_errors("mine"),
    ):
        raise nlsql.InputError("invalid_option", "is wrong", option="max_n")
    assert (raised.value.details["file"], raised.value.details.get("line")) == ("a.toml", line)
