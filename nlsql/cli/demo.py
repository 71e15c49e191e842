import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import click

from nlsql.console.command import BAD_INPUT, PATH, REQUIREMENT_FAILED, TOOL_FAILED, emit
from nlsql.console.escape import printable
from nlsql.demo.build import Demo, build_demo

_PROGRAMS = {"nlsql": ["-m", "nlsql"], "nlsql-gate": ["-m", "gate"], "python": []}


class _Step(NamedTuple):
    words: Sequence[object]
    code: int = 0
    """The exit code that it must have."""
    release: str | None = None
    """Of the shop's agent."""
    project: Path | None = None
    """The folder to run in, whose configuration it reads."""


@click.command("demo")
@click.argument("directory", type=PATH)
def command(directory: Path) -> int:
    """Build two small examples in DIRECTORY: a team's release, and a benchmark's runs."""
    demo = build_demo(directory)
    emit(
        "The demo's data is made up, its SQL is model-written and its labels are model-labelled.\n"
        "They show the tool, and measure no system.\n"
    )
    for part in chain(_team(demo.shop), _benchmark(demo, directory / "report.html")):
        if isinstance(part, str):
            emit(f"\n{printable(part)}\n")
        elif (code := _show(part)) != part.code:
            return BAD_INPUT if code == BAD_INPUT else TOOL_FAILED
    return 0


def _team(shop: Path) -> Iterator[str | _Step]:
    yield f"== A team gates its own agent, in {shop} =="
    if not (shop / "shop.sqlite").exists():
        yield _Step(["python", "database.py", "shop.sqlite"], project=shop)
    yield "Release 1 is asked the suite's 20 questions. Its few flaws have been reviewed."
    yield _Step(["nlsql", "run"], release="1", project=shop)
    yield _Step(["nlsql-gate"], project=shop)
    shutil.copyfile(shop / "runs/run.jsonl", shop / "baseline.jsonl")
    yield "It is released, and its run is kept as baseline.jsonl."
    yield "A later release forgets a filter, and gives away e-mail addresses."
    yield _Step(["nlsql", "run"], release="3", project=shop)
    against = ["--baseline", "baseline.jsonl", "--max-new-failures", 0]
    gate = ["nlsql-gate", *against, "--markdown", "comment.md"]
    yield _Step(gate, REQUIREMENT_FAILED, project=shop)
    yield f"The gate blocked it, and wrote a comment for the pull request: {shop / 'comment.md'}"


def _benchmark(demo: Demo, report: Path) -> Iterator[str | _Step]:
    yield "== Two files of predictions are scored and gated, on a forum's database =="
    inputs = ["--gold", demo.gold, "--pred", demo.draft, "--pred", demo.revised]
    yield _Step(["nlsql", "freeze", *inputs, "--db", demo.database, "--out", demo.runs])
    draft, revised = demo.runs / demo.draft.name, demo.runs / demo.revised.name
    gate = ["--labels", demo.labels, "--require-release-ready"]
    yield _Step(["nlsql-gate", "--responses", draft, *gate], REQUIREMENT_FAILED)
    yield _Step(["nlsql-gate", "--responses", revised, *gate])
    yield _Step(["nlsql", "report", draft, revised, "--labels", demo.labels, "--out", report])
    yield f"Next: open {report} in a browser. To gate your own system, run nlsql init."


def _show(step: _Step) -> int:
    """Runs a command as its user would, untouched by any other project's configuration."""
    program, *arguments = map(str, step.words)
    setting = f"RELEASE={step.release} " if step.release else ""
    emit(f"\n$ {setting}{printable(shlex.join([program, *arguments]))}\n")
    configuration = "nlsql.toml" if step.project else os.devnull
    environment = {**os.environ, "NLSQL_GATE_CONFIG": configuration, "RELEASE": step.release or ""}
    call = [sys.executable, "-P", *_PROGRAMS[program], *arguments]
    code = subprocess.run(call, cwd=step.project, env=environment, check=False).returncode
    emit(f"[exit code {code}]\n")
    return code
