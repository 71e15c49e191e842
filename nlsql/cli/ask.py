from typing import Any

import click

from nlsql.cli.execution import execution_options
from nlsql.cli.pipeline import one_run_options
from nlsql.console.command import REQUIREMENT_FAILED, count_option, emit_report, format_option, tell


@click.command("ask")
@click.argument("question")
@click.option("--db-id", metavar="NAME", help="Which database, where --db has several.")
@click.option("--evidence", default="", metavar="TEXT", help="A hint for this question.")
@click.option(
    "--difficulty",
    default="",
    metavar="NAME",
    help="The question's difficulty, if a stronger model takes hard ones.",
)
@count_option("--rows", 50, "Rows to show. JSON has all that are kept.")
@one_run_options
@execution_options
@format_option("markdown")
def command(rows: int, output_format: str, **settings: Any) -> int:
    """Answer one question: print the SQL and its rows. Exit 1 if there is no result."""
    from nlsql.cli.views.ask import asked_blocks
    from nlsql.pipeline.runs.ask import ask

    asked = ask(on_estimate=lambda estimate: tell(estimate.summary()), **settings)
    emit_report(output_format, asked.to_dict, asked_blocks(asked, rows))
    return REQUIREMENT_FAILED if asked.rows is None else 0
