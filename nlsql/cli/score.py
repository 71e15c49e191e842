import json
from collections.abc import Sequence
from pathlib import Path

import click

from nlsql.console.command import PATH, emit, emit_json, format_option, rule_option
from nlsql.console.document import render, to_csv
from nlsql.scoring.score import SLICES, score_all
from nlsql.scoring.view import score_blocks, score_sheet

score_format_option = format_option("jsonl", "markdown", "csv")


@click.command("score")
@click.argument("snapshots", nargs=-1, required=True, type=PATH)
@rule_option()
@click.option(
    "--by", multiple=True, type=click.Choice(SLICES), help="Slice the accuracy. Repeatable."
)
@score_format_option
def command(
    snapshots: Sequence[Path], rule: str | None, by: Sequence[str], output_format: str
) -> None:
    """Score snapshots, with no database."""
    print_scores(snapshots, output_format, rule=rule, by=by)


def print_scores(
    snapshots: Sequence[Path],
    output_format: str,
    *,
    rule: str | None = None,
    by: Sequence[str] = (),
) -> None:
    scores = score_all(snapshots, rule=rule, per_question=output_format == "jsonl")
    if output_format == "json":
        emit_json({"runs": [run.to_dict() for run in scores]})
    elif output_format == "jsonl":
        for run in scores:
            rows = (
                {"run": run.name, "question_id": q.question_id, "outcome": q.outcome}
                for q in run.per_question
            )
            emit("".join(json.dumps(row) + "\n" for row in rows))
    elif output_format == "csv":
        emit(to_csv(score_sheet(scores, by)))
    else:
        emit(render(score_blocks(scores, by), output_format))
