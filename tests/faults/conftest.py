from importlib import import_module

import pytest

from gate.cli import gate

from faults.mutation import refusal_allowed
from support import make_database


@pytest.fixture
def shop():
    return make_database("db/shop.sqlite")


@pytest.fixture
def attempt(capsys):
    """Runs a command line in this process, which is quick. Gives its exit code."""
    programs = {"nlsql": import_module("nlsql.cli").nlsql, "nlsql-gate": gate}

    def attempt(line, subject):
        name, *arguments = line.split()
        try:
            with refusal_allowed((line, subject)):
                return programs[name].main(arguments, name, standalone_mode=False) or 0
            return 2
        finally:
            capsys.readouterr()

    return attempt
