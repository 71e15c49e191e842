from collections.abc import Iterator
from typing import Any

import click

from nlsql.cli.execution import db_option
from nlsql.cli.system import header_option, system_options
from nlsql.configuration.run import RunSettings
from nlsql.console.command import emit
from nlsql.console.escape import printable
from nlsql.starter.project import Project, plan, write


@click.command("init")
@db_option
@system_options
@header_option
def command(**flags: Any) -> None:
    """Write a suite, a configuration, a labels file and a CI workflow. It overwrites nothing."""
    settings = RunSettings(**flags)
    if settings.headers and not settings.system_url:
        raise click.UsageError("--header needs --system-url.")
    project = plan(settings)
    write(project)
    lines = [
        *(f"Wrote {path}" for path in project.files),
        "\nNext:",
        *(f"  {number}. {step}" for number, step in enumerate(_steps(project), 1)),
        "\nCommit those files. Add runs/ and .*.lock to .gitignore.",
        "The baseline holds rows of your data. If they are private, do not commit it.",
    ]
    emit(printable("\n".join(lines)) + "\n")


def _steps(project: Project) -> Iterator[str]:
    yield "In suite.yaml, replace the examples with your own questions and gold SQL."
    if not project.has_system:
        yield "In nlsql.toml, set one of system-command, system-python and system-url."
    if project.variables:
        names = ", ".join(project.variables)
        yield f"Set {names} in your environment, and among the repository's secrets."
    yield "Run: nlsql run && nlsql-gate"
    yield "If answers need a verdict, run: nlsql label"
    yield "Once it passes: cp runs/run.jsonl baseline.jsonl, and turn on baseline in nlsql.toml."
    yield f"For CI, follow the comments in {project.workflow}."
