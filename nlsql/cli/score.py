from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nlsql.cli.views.score import score_blocks, score_sheet, slice_table
from nlsql.console.command import (
    PATH,
    emit,
    emit_json,
    emit_jsonl,
    format_option,
    repeatable_option,
    rule_option,
)
from nlsql.console.document import render, to_csv
from nlsql.scoring.score import SLICES, Score, score_all

if TYPE_CHECKING:
    from nlsql.analysis.metrics.summary import Metrics

score_format_option = format_option("jsonl", "markdown", "csv")


@click.command("score")
@click.argument("snapshots", nargs=-1, required=True, type=PATH)
@rule_option(multiple=True)
@repeatable_option("--by", None, "Slice the accuracy.", type=click.Choice(SLICES))
@click.option(
    "--metrics",
    "with_metrics",
    is_flag=True,
    help="Add validity, repair, schema recall, latency, tokens and cost.",
)
@click.option(
    "--recall-at",
    type=click.IntRange(1),
    metavar="K",
    help="Take schema recall over the first K retrieved tables.  [default: all]",
)
@click.option("--parquet", type=PATH, metavar="FILE", help="Export each question's metrics.")
@score_format_option
def command(
    snapshots: Sequence[Path],
    rules: Sequence[str],
    by: Sequence[str],
    with_metrics: bool,
    recall_at: int | None,
    parquet: Path | None,
    output_format: str,
) -> None:
    """Score snapshots, with no database."""
    rule, *others = dict.fromkeys(rules) or [None]
    if others:
        if with_metrics or parquet or recall_at:
            raise click.UsageError("Metrics are measured under one --rule.")
        _print_side_by_side(snapshots, list(dict.fromkeys(rules)), output_format, by)
        return
    if not (with_metrics or parquet):
        if recall_at:
            raise click.UsageError("--recall-at needs --metrics or --parquet.")
        scores = score_all(snapshots, rule=rule, per_question=output_format == "jsonl")
        print_scores(scores, output_format, by)
        return
    # Imported late, since polars and sqlglot take half a second to load.
    from nlsql.analysis.metrics.summary import metrics

    measured = metrics(snapshots, rule=rule, recall_at=recall_at)
    if parquet:
        measured.write_parquet(parquet)
    if with_metrics:
        _print_metrics(measured, output_format, by)
    else:
        print_scores([run.score for run in measured.runs], output_format, by)


def print_scores(scores: Sequence[Score], output_format: str, by: Sequence[str] = ()) -> None:
    if output_format == "json":
        emit_json({"runs": [run.to_dict() for run in scores]})
    elif output_format == "jsonl":
        _print_outcomes(scores)
    elif output_format == "csv":
        emit(to_csv(score_sheet(scores, by)))
    else:
        emit(render(score_blocks(scores, by), output_format))


def _print_outcomes(scores: Sequence[Score], *, with_rule: bool = False) -> None:
    for run in scores:
        emit_jsonl(
            {"run": run.name, "question_id": q.question_id, "outcome": q.outcome}
            | ({"rule": run.rule} if with_rule else {})
            | ({} if run.score is None else {"score": q.score})
            for q in run.per_question
        )


def _print_side_by_side(
    snapshots: Sequence[Path], rules: Sequence[str], output_format: str, by: Sequence[str]
) -> None:
    from nlsql.scoring.rules import side_by_side

    compared = side_by_side(snapshots, rules)
    if output_format == "json":
        emit_json(compared.to_dict())
    elif output_format == "jsonl":
        _print_outcomes(compared.scores, with_rule=True)
    elif output_format == "csv":
        print_scores(compared.named_by_rule(), output_format, by)
    else:
        slices = [slice_table(compared.named_by_rule(), kind) for kind in by]
        emit(render([*compared.blocks(), *slices], output_format))


def _print_metrics(measured: "Metrics", output_format: str, by: Sequence[str]) -> None:
    from nlsql.cli.views.metrics import metrics_blocks, metrics_sheet

    if output_format == "json":
        emit_json(measured.to_dict())
    elif output_format == "jsonl":
        rows = measured.questions.iter_rows(named=True)
        emit_jsonl({key: value for key, value in row.items() if value is not None} for row in rows)
    elif output_format == "csv":
        emit(to_csv(metrics_sheet(measured.runs, by)))
    else:
        scores = [run.score for run in measured.runs]
        emit(render([*score_blocks(scores, by), *metrics_blocks(measured.runs)], output_format))
