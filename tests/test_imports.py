"""The import contracts in pyproject.toml, which `make lint` checks, can fail."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT, command

# In a copy of the source, the module gets the statement, and the linter must name that import.
PLANTED = [
    ("nlsql.wording", "import nlsql.scoring.score", "only the layers below"),
    ("nlsql.cli.demo", "import gate.policy", "does not import the gate"),
    ("gate.view", "import nlsql.cli.score", "the other command"),
    ("nlsql.cli.label", "import nlsql._compare", "imports the extension"),
    ("nlsql.files.disk", "from nlsql import freeze", "the public names"),
    ("nlsql.analysis.diagnosis", "import nlsql.analysis.probe.probe", "are independent"),
    ("nlsql.console.escape", "import nlsql.console.command", "no circle"),
    ("nlsql.pipeline.models.halt", "import nlsql.importers.gold", "a question cannot reach"),
    ("nlsql.pipeline.configuration", "import nlsql.labels.sheet", "a question cannot reach"),
    ("nlsql.scoring.voting", "import nlsql.importers.spider2", "A vote cannot reach"),
]


@pytest.mark.parametrize(("module", "statement", "contract"), PLANTED)
def test_a_forbidden_import_is_found_even_inside_a_function(module, statement, contract):
    for package in ("nlsql", "gate"):
        shutil.copytree(ROOT / package, package, ignore=shutil.ignore_patterns("*.so", "*.pyc"))
    shutil.copy(ROOT / "pyproject.toml", ".")
    with Path(*module.split(".")).with_suffix(".py").open("a", encoding="utf-8") as file:
        file.write(f"\ndef lazily():\n    {statement}\n")

    done = subprocess.run(command("lint-imports", "--no-cache"), capture_output=True, text=True)
    assert done.returncode == 1
    assert any(contract in line and line.endswith("BROKEN") for line in done.stdout.splitlines())
    assert module.rpartition(".")[2] in done.stdout.partition("Broken contracts")[2]
