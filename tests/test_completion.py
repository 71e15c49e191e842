"""Both commands complete in a shell, without loading what only their work needs."""

import os
import re
import shutil
import subprocess

import pytest
from click.shell_completion import ShellComplete

from commands import COMMANDS, EXTRA_MODULES, environment
from support import call, require

PATHS = [("file", "")]
HEAVY = {"jinja2", "polars", "rich", "sqlglot", *EXTRA_MODULES}


def offered(line):
    """What a tab at the end of `line` offers, as (kind, text)."""
    program, *words, typed = line.split(" ")
    found = ShellComplete(COMMANDS[program], {}, program, "").get_completions(words, typed)
    return [(item.type, item.value) for item in found]


def variable(program):
    return f"_{program.upper().replace('-', '_')}_COMPLETE"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("nlsql c", ["ceiling", "check-gold", "compare"]),
        ("nlsql data s", ["sample", "stackexchange"]),
        ("nlsql data download bird", ["bird-mini-dev", "bird-train"]),
        ("nlsql freeze --skip", ["--skip-missing-db"]),
        ("nlsql score run.jsonl --rule spi", ["spider", "spider-keep-distinct", "spider2"]),
        ("nlsql ablate --from runs --format m", ["markdown"]),
        ("nlsql-gate --require-r", ["--require-release-ready"]),
        ("nlsql-gate --format j", ["json", "junit"]),
    ],
)
def test_commands_flags_and_choices_complete(line, words):
    assert sorted(offered(line)) == [("plain", word) for word in words]


@pytest.mark.parametrize("line", ["nlsql score ", "nlsql data copy shop.sqlite "])
def test_arguments_complete_as_paths(line):
    assert offered(line) == PATHS


def test_every_flag_that_names_a_file_completes_as_a_path():
    lines = [
        f"{name} {option.opts[0]} "
        for name, command in COMMANDS.items()
        for option in command.params
        if re.search(r"\b(FILE|DIR|CSV|TOML|SNAPSHOT)\b", option.metavar or "")
        and option.param_type_name == "option"
    ]
    assert {"nlsql freeze --db ", "nlsql probe --db ", "nlsql-gate --labels "} <= set(lines)
    assert [line for line in lines if offered(line) != PATHS] == []


@pytest.mark.parametrize("program", ["nlsql", "nlsql-gate"])
@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_each_shell_gets_its_script(program, shell):
    called = call(program, env=os.environ | {variable(program): f"{shell}_source"})
    assert called.code == 0
    assert f"{variable(program)}={shell}_complete" in called.out


def test_bash_completes_both_commands():
    require(shutil.which("bash"), "bash")
    script = """
        eval "$(_NLSQL_COMPLETE=bash_source nlsql)"
        eval "$(_NLSQL_GATE_COMPLETE=bash_source nlsql-gate)"
        compopt() { COMPREPLY=(compopt "$@"); }  # The real one works only at a prompt.
        tab() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
            [[ $(complete -p "$1") =~ -F\\ ([^ ]+) ]] && "${BASH_REMATCH[1]}" "$1"
            echo "${COMPREPLY[*]}"
        }
        tab nlsql fr
        tab nlsql freeze --db ''
        tab nlsql-gate --format j
    """
    printed = subprocess.check_output(["bash", "-ec", script], env=environment(), text=True)
    assert printed.splitlines() == ["freeze", "compopt -o default", "json junit"]


@pytest.mark.parametrize("program", ["nlsql", "nlsql-gate"])
@pytest.mark.parametrize("is_completing", [True, False], ids=["tab", "help"])
def test_listing_the_commands_imports_nothing_heavy(program, is_completing):
    tab = {variable(program): "bash_complete", "COMP_WORDS": f"{program} ", "COMP_CWORD": "1"}
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"} | (tab if is_completing else {})
    called = call(program, "--help", env=env)
    loaded = set(re.findall(r"(?m)\| +(\w+)[\w.]*$", called.err))
    assert (called.code, "click" in loaded) == (0, True)
    assert loaded & HEAVY == set()
