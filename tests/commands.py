"""Every command by its full name, and the pages that describe them."""

import os
import sys
from importlib import import_module
from pathlib import Path

import click

from gate.cli import gate

from support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
SESSIONS = [ROOT / f"docs/guides/{name}.md" for name in ("team", "benchmarks", "tutorial")]
"""Each of these is one shell session, with what it prints."""

# What the extras install, with the large packages that only they bring along.
EXTRA_MODULES = (
    *("dask", "distributed", "duckdb", "pytz", "pymysql", "psycopg", "langfuse"),
    *("google", "trino"),
    *("fastembed", "lancedb", "litellm", "huggingface_hub", "numpy", "onnxruntime", "pyarrow"),
)


def _with_children(command, name):
    yield name, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from _with_children(command.get_command(context, child), f"{name} {child}")


COMMANDS = dict(_with_children(import_module("nlsql.cli").nlsql, "nlsql")) | {"nlsql-gate": gate}


def environment():
    """For a shell in which the installed commands are found by name."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
