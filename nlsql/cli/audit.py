from pathlib import Path
from typing import Any

import click

from nlsql.analysis.audit.archive import audit
from nlsql.cli.execution import clock_options, execution_options
from nlsql.cli.inputs import reading_options
from nlsql.cli.views.audit import audit_blocks
from nlsql.console.command import PATH, REQUIREMENT_FAILED, emit_report, format_option, rule_option
from nlsql.console.progress import progress_bar


@click.command("audit")
@click.argument("archive", type=PATH)
@reading_options
@execution_options
@clock_options
@rule_option(default="bird")
@format_option("markdown")
def command(archive: Path, output_format: str, **options: Any) -> int:
    """Run ARCHIVE again, and list each stored verdict that is not the true one."""
    with progress_bar("Running queries") as progress:
        result = audit(archive, progress=progress, **options)
    emit_report(output_format, result.to_dict, audit_blocks(result))
    return REQUIREMENT_FAILED if result.disagreements else 0
