"""What is shipped is whole, works with no extra, and is built by scripts that linters accept."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from commands import COMMANDS, EXTRA_MODULES
from support import ROOT, call, command, require

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
TO_BUILD = ["Cargo.toml", "Cargo.lock", ".cargo", "pyproject.toml", "README.md", "LICENSE"]
SHIPPED = ["nlsql", "gate", "pytest_nlsql", "rust_compare"]

DB = "--db demo/forum.sqlite"
GOLD = "--gold demo/questions.jsonl"
RUNS = "demo/runs/draft.jsonl demo/runs/revised.jsonl"
FREEZE = f"nlsql freeze {GOLD} --pred demo/draft.jsonl --out runs"
# The address is never called: there is nothing to call it with.
MODEL = "--model m --api-base http://127.0.0.1:1/v1"

# Each with its exit code, in order.
BASE = {
    "nlsql demo demo": 0,
    f"{FREEZE} {DB}": 0,
    f"nlsql run {GOLD} {DB} --system-command pwd --out runs": 0,
    f"nlsql score {RUNS} --metrics --parquet questions.parquet": 0,
    f"nlsql compare {RUNS}": 0,
    f"nlsql diagnose {RUNS}": 0,
    f"nlsql ceiling {RUNS} {DB}": 0,
    f"nlsql check-gold {GOLD} {DB}": 0,
    f"nlsql probe demo/runs/draft.jsonl {DB} --variants 2": 0,
    f"nlsql audit archive.json {DB}": 0,
    f"nlsql merge {RUNS} --by vote --out vote.jsonl": 0,
    f"nlsql report {RUNS} --out report.html": 0,
    "nlsql label --merge demo/labels.csv --out labels.csv": 0,
    f"nlsql data sample {GOLD} --size 5 --seed 1 --out small.jsonl": 0,
    "nlsql-gate --responses runs/draft.jsonl --require-release-ready --junit junit.xml "
    "--bundle evidence --bundle-report --system-version 1 --contract labels.csv": 1,
}
# These get as far as their input, which is missing or wrong.
REFUSED = {
    "nlsql data download no-such-name --out data": 2,
    "nlsql data verify nowhere": 2,
    "nlsql data stackexchange nowhere --out forum.sqlite": 2,
    "nlsql ablate --from nowhere": 2,
    f"nlsql init {DB}": 2,  # There is a labels.csv.
}
WITH_EXTRA = {
    f"{FREEZE} --db postgresql:///shop?host=/nowhere": "postgres",
    f"{FREEZE} --db mysql:///shop?unix_socket=/nowhere": "mysql",
    f"{FREEZE} {DB} --scheduler tcp://127.0.0.1:1": "cluster",
    "nlsql data copy demo/forum.sqlite forum.duckdb": "duckdb",
    f"nlsql generate {GOLD} {DB} {MODEL} --out runs": "pipeline",
    f"nlsql generate {GOLD} {DB} {MODEL} --out runs --config B": "pipeline",
    f"nlsql ablate {GOLD} {DB} {MODEL} --out runs --config C": "pipeline",
    f"nlsql judge --responses runs/draft.jsonl {MODEL} --out judged.csv": "pipeline",
    f"nlsql ask Who? {DB} {MODEL}": "pipeline",
}

HIDE = "import sys\nsys.modules.update(dict.fromkeys({names!r}))\n"
RUN_EACH = """
import contextlib, io, json, sys
import gate.cli, nlsql.cli

results = {}
for line in sys.argv[1:]:
    sys.argv = line.split()
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            (nlsql if sys.argv[0] == "nlsql" else gate).cli.main()
        except SystemExit as end:
            results[line] = end.code, errors.getvalue()
with open("results.json", "w") as file:
    json.dump(results, file)
"""


def test_the_sdist_holds_all_that_a_build_needs_and_nothing_foreign():
    require(shutil.which("cargo") and (ROOT / ".git").exists(), "cargo, and a clone")
    subprocess.run(command("maturin", "sdist", "--out", Path.cwd()), cwd=ROOT, check=True)
    [sdist] = Path().glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        held = {entry.name.partition("/")[2] for entry in archive if not entry.isdir()}

    def listed(*arguments):
        names = subprocess.check_output(["git", "ls-files", "-z", *arguments], cwd=ROOT, text=True)
        return set(filter(None, names.split("\0")))

    needed = listed("--", *TO_BUILD, *SHIPPED) - listed("--deleted")
    assert {".cargo/config.toml", "gate/cli.py", "nlsql/demo/labels.csv"} <= needed
    assert "nlsql/__init__.pyi" in needed  # The package reads it as it is imported.
    assert needed - held == set()
    assert held - listed("--cached", "--others", "--exclude-standard") == {"PKG-INFO"}


def base_distributions():
    """Those that an install with no extra brings."""
    found, waiting = {"nlsql-gate"}, list(PROJECT["dependencies"])
    while waiting:
        needed = Requirement(waiting.pop())
        name = canonicalize_name(needed.name)
        if name not in found and (not needed.marker or needed.marker.evaluate({"extra": ""})):
            found.add(name)
            waiting += requires(name) or []
    return found


@pytest.fixture(scope="module")
def without_extras(tmp_path_factory):
    """Each line's exit code and stderr, where only the base dependencies can be imported."""
    folder, base = tmp_path_factory.mktemp("base"), base_distributions()
    hidden = [
        module
        for module, owners in packages_distributions().items()
        if base.isdisjoint(map(canonicalize_name, owners)) and module not in sys.stdlib_module_names
    ]
    # As a start-up hook, it holds for the processes that a command starts too.
    (folder / "sitecustomize.py").write_text(HIDE.format(names=[*hidden, *EXTRA_MODULES]))
    answer = {"db_id": "forum", "gold_sql": "SELECT 1", "pred_sql": "SELECT 1", "match": True}
    (folder / "archive.json").write_text(json.dumps({"records": [answer]}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.setenv("NLSQL_CACHE_DIR", str(folder / "cache"))
        lines = [*BASE, *REFUSED, *WITH_EXTRA]
        subprocess.run([sys.executable, "-c", RUN_EACH, *lines], cwd=folder, check=True)
    return json.loads((folder / "results.json").read_text())


def test_every_command_is_tried_without_the_extras():
    lines = [*BASE, *REFUSED, *WITH_EXTRA]
    assert [name for name in COMMANDS if not any(x.startswith(f"{name} ") for x in lines)] == []


@pytest.mark.parametrize(("line", "expected"), (BASE | REFUSED).items())
def test_a_base_command_needs_no_extra(without_extras, line, expected):
    code, errors = without_extras[line]
    assert code == expected, errors
    assert "pip install" not in errors


@pytest.mark.parametrize(("line", "extra"), WITH_EXTRA.items())
def test_a_command_that_needs_an_extra_says_how_to_install_it(without_extras, line, extra):
    code, errors = without_extras[line]
    assert code == 2, errors
    assert f"pip install '.[{extra}]'" in errors


def test_every_extra_is_documented():
    page = (ROOT / "docs/guides/install.md").read_text(encoding="utf-8")
    assert set(PROJECT["optional-dependencies"]) <= set(re.findall(r"`(\w+)`", page))


@pytest.mark.parametrize(
    ("linter", "pattern"), [("actionlint", ".github/workflows/*"), ("shellcheck", ".ci/*")]
)
def test_linters_accept_every_workflow_and_script(linter, pattern):
    require(shutil.which(linter), linter)
    files = sorted(ROOT.glob(pattern))
    assert files
    subprocess.run([linter, *files], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    ("program", "script", "advice"),
    [
        ("python3", "exit 1", "Install Python 3.11 or later"),
        ("cargo", "exit 127", "Install Rust 1.89 or later"),
        ("cargo", "echo cargo 1.88.0", "Install Rust 1.89 or later"),
        ("cc", "exit 127", "Install a C compiler"),
    ],
)
def test_a_missing_or_old_tool_gets_one_line(program, script, advice):
    require(shutil.which("make") and shutil.which("cargo"), "make and cargo")
    Path(program).write_text(f"#!/bin/sh\n{script}\n")
    Path(program).chmod(0o755)
    env = {"PATH": f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}", "HOME": os.environ["HOME"]}
    env |= {name: value for name, value in os.environ.items() if name.startswith("RUSTUP")}
    make = ["make", "--directory", ROOT, "--silent", "demo", f"VENV={Path('venv').resolve()}"]
    done = subprocess.run(make, env=env, capture_output=True, text=True, check=False)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert (advice in line, done.returncode, Path("venv").exists()) == (True, 2, False)


@pytest.mark.parametrize("name", [name for name in COMMANDS if hasattr(COMMANDS[name], "commands")])
def test_help_lists_every_command_with_its_whole_summary(name):
    printed = call(*name.split(), "--help").out
    inner = [own.split()[-1] for own in COMMANDS if own.rpartition(" ")[0] == name]
    assert [own for own in inner if not re.search(rf"(?m)^  {own} +\w.*\w\.$", printed)] == []
