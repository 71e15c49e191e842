from pathlib import Path

import click

from nlsql.console.command import PATH, emit_report, format_option, rule_option
from nlsql.scoring.comparison import compare
from nlsql.scoring.comparison_view import comparison_blocks


@click.command("compare")
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@rule_option()
@format_option("markdown")
def command(old: Path, new: Path, rule: str | None, output_format: str) -> None:
    """Show what NEW fixed and broke since OLD, and whether that is more than noise."""
    comparison = compare(old, new, rule=rule)
    emit_report(output_format, comparison.to_dict, comparison_blocks(comparison))
