from pathlib import Path

import click

from nlsql.analysis.diagnosis import moved_buckets
from nlsql.cli.views.comparison import comparison_blocks
from nlsql.console.command import PATH, emit_report, format_option, rule_option
from nlsql.scoring.comparison import compare


@click.command("compare")
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@rule_option()
@format_option("markdown")
def command(old: Path, new: Path, rule: str | None, output_format: str) -> None:
    """Show what NEW fixed and broke since OLD, and whether that is more than noise."""
    comparison = compare(old, new, rule=rule)
    moved = moved_buckets(old, new, rule)
    data = comparison.to_dict() | {"buckets": [bucket._asdict() for bucket in moved]}
    emit_report(output_format, lambda: data, comparison_blocks(comparison, moved))
