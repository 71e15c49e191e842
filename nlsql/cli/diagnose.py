from collections.abc import Sequence
from pathlib import Path

import click

from nlsql.analysis.diagnosis import diagnose, diagnose_question
from nlsql.cli.views.diagnosis import diagnosis_blocks, question_blocks, question_json
from nlsql.console.command import PATH, count_option, emit_report, format_option, rule_option


@click.command("diagnose")
@click.argument("snapshots", nargs=-1, required=True, type=PATH)
@click.option("--question", metavar="ID", help="Show this question in full.")
@count_option("--top", 12, "The most rows to print in each table.", least=1)
@rule_option()
@format_option("markdown")
def command(
    snapshots: Sequence[Path], question: str | None, top: int, rule: str | None, output_format: str
) -> None:
    """Explain the losses of snapshots, with no database."""
    if question is None:
        diagnosis = diagnose(snapshots, rule=rule)
        emit_report(output_format, diagnosis.to_dict, diagnosis_blocks(diagnosis, top))
    else:
        one = diagnose_question(snapshots, question, rule)
        emit_report(output_format, lambda: question_json(one), question_blocks(one))
