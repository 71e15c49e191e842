from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from nlsql.cli.execution import execution_options
from nlsql.cli.views.ceiling import ceiling_blocks
from nlsql.console.command import (
    PATH,
    count_option,
    emit_report,
    format_option,
    out_option,
    repeatable_option,
    rule_option,
    tell,
)
from nlsql.console.progress import progress_bar
from nlsql.engines.execution import Limits
from nlsql.wording import count


@click.command("ceiling")
@click.argument("snapshots", nargs=-1, required=True, type=PATH)
@repeatable_option(
    "--rewrite rewrites",
    "NAME",
    "A built-in, module:function or file.py:function.",
    default="every built-in",
)
@repeatable_option("--edits", None, "A file of edited SQL, by question id.", type=PATH)
@out_option("DIR", "Keep the rewritten runs, as snapshots.", required=False)
@count_option("--examples", 1, "Fixed and broken queries to show for each rewrite.")
@execution_options
@rule_option()
@format_option("markdown")
def command(
    snapshots: Sequence[Path], limits: Limits, examples: int, output_format: str, **options: Any
) -> None:
    """Rewrite a run's predictions, run them again, and count what that fixes and breaks.

    A limit that is not given is the snapshot's own, whatever default is shown below.
    """
    from nlsql.analysis.ceiling.measure import ceiling  # It loads sqlglot, which --help need not.

    source_of = click.get_current_context().get_parameter_source
    given = {
        name: value
        for name, value in vars(limits).items()
        if source_of(name) is ParameterSource.COMMANDLINE
    }
    with progress_bar("Running queries") as progress:
        result = ceiling(snapshots, limits=given, progress=progress, **options)
    if options["out"]:
        tell(f"Wrote {count(len(result.snapshots), 'snapshot')} to {options['out']}")
    emit_report(output_format, result.to_dict, ceiling_blocks(result, examples))
