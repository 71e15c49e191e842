from pathlib import Path
from typing import Any

import click

from nlsql.cli.execution import clock_options, execution_options
from nlsql.cli.inputs import gold_options
from nlsql.console.command import PATH, count_option, emit_report, format_option, repeatable_option
from nlsql.console.progress import progress_bar


@click.command("check-gold")
@click.argument("snapshots", nargs=-1, type=PATH)
@gold_options
@repeatable_option(
    "--kind kinds", "KIND", "Look only for this, such as tie_at_limit.", default="every kind"
)
@click.option(
    "--slow",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    default=5.0,
    show_default=True,
    help="A gold that takes longer is slow.",
)
@count_option("--top", 20, "Questions to show in full. JSON has all.")
@execution_options
@clock_options
@format_option("markdown")
def command(gold: Path, top: int, output_format: str, **rest: Any) -> None:
    """List the gold queries that the data puts in doubt, the likeliest errors first.

    Two or more SNAPSHOTS add the questions on which most systems agree with each other, and not
    with the gold.
    """
    # These load sqlglot, which --help need not.
    from nlsql.analysis.gold.examine import check_gold
    from nlsql.cli.views.gold import gold_blocks

    with progress_bar("Running queries") as progress:
        check = check_gold(gold, progress=progress, **rest)
    emit_report(output_format, check.to_dict, gold_blocks(check, top))
