import os
import shlex
import subprocess
import sys
from pathlib import Path

import click

from nlsql.console.command import BAD_INPUT, PATH, REQUIREMENT_FAILED, TOOL_FAILED, emit
from nlsql.console.escape import printable
from nlsql.demo.build import build_demo


@click.command("demo")
@click.argument("directory", type=PATH)
def command(directory: Path) -> int:
    """Build a small example in DIRECTORY, block one run, release one, and report on both."""
    demo = build_demo(directory)
    emit(
        f"Built a forum database with synthetic rows, 30 questions and two runs in "
        f"{printable(str(directory))}.\nThe runs' SQL is model-written and their labels are "
        "model-labelled: they show the tool, and measure no system.\n"
    )
    inputs = ["--gold", demo.gold, "--pred", demo.draft, "--pred", demo.revised]
    gate = ["--labels", demo.labels, "--require-release-ready"]
    draft, revised = demo.runs / demo.draft.name, demo.runs / demo.revised.name
    report = ["--labels", demo.labels, "--out", directory / "report.html"]
    steps: list[tuple[str, list[object], int]] = [
        ("nlsql", ["freeze", *inputs, "--db", demo.database, "--out", demo.runs], 0),
        ("nlsql-gate", ["--responses", draft, *gate], REQUIREMENT_FAILED),
        ("nlsql-gate", ["--responses", revised, *gate], 0),
        ("nlsql", ["report", draft, revised, *report], 0),
    ]
    for program, arguments, expected in steps:
        if (code := _show(program, arguments)) != expected:
            return BAD_INPUT if code == BAD_INPUT else TOOL_FAILED
    return 0


def _show(program: str, arguments: list[object]) -> int:
    """Runs a command as its user would, untouched by any project's configuration."""
    emit(f"\n$ {printable(shlex.join([program, *map(str, arguments)]))}\n")
    module = program.removeprefix("nlsql-")
    environment = {**os.environ, "NLSQL_GATE_CONFIG": os.devnull}
    call = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    code = subprocess.run(call, env=environment, check=False).returncode
    emit(f"[exit code {code}]\n")
    return code
