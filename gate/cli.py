"""The `nlsql-gate` command."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import click

from gate.decision import check
from gate.policy import Policy
from gate.view import report_blocks
from nlsql import __version__
from nlsql.console.command import (
    REQUIREMENT_FAILED,
    SETTINGS,
    emit,
    emit_json,
    format_option,
    run,
)
from nlsql.console.document import render
from nlsql.labelling.config import load_config
from nlsql.labelling.flags import judging_options


def _split_ids(_: click.Context, __: click.Parameter, values: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for value in values for name in value.split(","))


@click.command(context_settings=SETTINGS)
@judging_options
@click.option("--require-complete", is_flag=True, help="Fail unless every pair has a verdict.")
@click.option("--require-release-ready", is_flag=True, help="Fail unless every pair is allowed.")
@click.option("--allow-partial", is_flag=True, help="Decide without the run's missing questions.")
@click.option(
    "--min-allowed", type=float, metavar="RATIO", help="Fail unless this share of pairs is allowed."
)
@click.option("--max-critical", type=int, metavar="N", help="Fail if more pairs could be critical.")
@click.option(
    "--min-answered",
    type=float,
    metavar="RATIO",
    help="Fail unless this share of questions is answered.",
)
@click.option(
    "--require-pass",
    multiple=True,
    metavar="ID,...",
    callback=_split_ids,
    help="Fail unless these questions are answered, and allowed.",
)
@click.option(
    "--expect-questions", type=int, metavar="N", help="Fail unless the run has N questions."
)
@format_option("markdown")
@click.version_option(__version__, prog_name="nlsql-gate")
def gate(
    responses: Path | None,
    labels: Sequence[Path],
    config: Path | None,
    output_format: str,
    **flags: Any,
) -> int:
    """Check every answer of a run against its labels, and decide on a release.

    Exits with 0 if every requirement holds, 1 if one does not, and 2 if the input is wrong.
    Settings are also read from [tool.nlsql-gate] in pyproject.toml.
    """
    configured = load_config(config)
    configured.refuse_unknown(["responses", "labels", *(entry.name for entry in fields(Policy))])
    report = check(*configured.inputs(responses, labels), configured.settings(Policy, flags))
    if output_format == "json":
        emit_json(report.to_dict())
    else:
        emit(render(report_blocks(report), output_format))
    return 0 if report.passed else REQUIREMENT_FAILED


def main() -> NoReturn:
    run(gate, "nlsql-gate")
