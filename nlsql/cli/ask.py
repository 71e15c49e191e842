from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from nlsql.cli.execution import execution_options
from nlsql.cli.models import model_options
from nlsql.cli.pipeline import config_option, one_model, pipeline_options
from nlsql.console.command import REQUIREMENT_FAILED, emit_report, format_option, tell

if TYPE_CHECKING:
    from nlsql.pipeline.configuration import Configuration
    from nlsql.pipeline.models.model import Model


@click.command("ask")
@click.argument("question")
@click.option("--db-id", metavar="NAME", help="Which database, where --db has several.")
@click.option("--evidence", default="", metavar="TEXT", help="A hint for this question.")
@click.option("--difficulty", default="", metavar="NAME", help="For the option stronger_for.")
@click.option(
    "--rows",
    type=click.IntRange(0),
    metavar="N",
    default=50,
    show_default=True,
    help="Rows to show. JSON has all that are kept.",
)
@config_option
@pipeline_options
@model_options
@execution_options
@format_option("markdown")
def command(
    question: str,
    config: str,
    configurations: "Mapping[str, Configuration]",
    models: "Sequence[Model]",
    rows: int,
    output_format: str,
    **settings: Any,
) -> int:
    """Answer one question: print the SQL and its rows. Exit 1 if there is no result."""
    from nlsql.cli.views.ask import asked_blocks
    from nlsql.pipeline.configuration import choose
    from nlsql.pipeline.runs.ask import ask

    asked = ask(
        question,
        config=choose(config, configurations),
        model=one_model(models),
        on_estimate=lambda estimate: tell(estimate.summary()),
        **settings,
    )
    emit_report(output_format, asked.to_dict, asked_blocks(asked, rows))
    return REQUIREMENT_FAILED if asked.rows is None else 0
