from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from nlsql.cli.execution import execution_options
from nlsql.cli.score import print_scores, score_format_option
from nlsql.console.command import PATH, rule_option, tell
from nlsql.console.progress import progress_bar
from nlsql.engines.execution import Limits
from nlsql.freezing.freeze import freeze
from nlsql.wording import count


@click.command("freeze")
@click.option(
    "--gold", type=PATH, help="Questions and gold SQL, unless the predictions carry them."
)
@click.option(
    "--pred", type=PATH, multiple=True, required=True, help="A run's predictions. Repeatable."
)
@click.option(
    "--out", type=PATH, required=True, metavar="DIR", help="The folder for the snapshots."
)
@execution_options
@rule_option(default="bird")
@click.option(
    "--skip-missing-db", is_flag=True, help="Leave out questions whose database is absent."
)
@click.option("--allow-missing", is_flag=True, help="Leave out questions that have no prediction.")
@click.option("--extract", is_flag=True, help="Take the SQL out of Markdown fences.")
@click.option(
    "--keep-rows",
    type=click.IntRange(0),
    metavar="N",
    default=Limits().keep_rows,
    show_default=True,
    help="Rows of each result to keep. Verdicts use every row.",
)
@click.option("--no-rows", is_flag=True, help="Keep digests and no rows, for private data.")
@click.option("--system-version", metavar="V", help="Record the version of the system under test.")
@score_format_option
def command(
    pred: Sequence[Path],
    limits: Limits,
    keep_rows: int,
    no_rows: bool,
    output_format: str,
    **options: Any,
) -> None:
    """Run gold and predicted SQL once, into a snapshot for each prediction file."""
    limits = replace(limits, keep_rows=0 if no_rows else keep_rows)
    with progress_bar("Running queries") as progress:
        snapshots = freeze(pred, limits=limits, progress=progress, **options)
    many = f"{count(len(snapshots), 'snapshot')} to {options['out']}"
    tell(f"Wrote {snapshots[0] if len(snapshots) == 1 else many}")
    print_scores(snapshots, output_format)
