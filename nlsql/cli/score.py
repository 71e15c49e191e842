from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from nlsql.cli.views.score import rules_blocks, score_blocks, score_sheet, slice_table
from nlsql.console.command import (
    PATH,
    emit,
    emit_jsonl,
    emit_report,
    format_option,
    repeatable_option,
    rule_option,
)
from nlsql.console.document import Block, Table, printable_csv
from nlsql.scoring.rules import rule_dependent
from nlsql.scoring.score import SLICES, Score, score_all

score_format_option = format_option("jsonl", "markdown", "csv")


@click.command("score")
@click.argument("snapshots", nargs=-1, required=True, type=PATH)
@rule_option(multiple=True)
@repeatable_option(
    "--by", None, "Also show the accuracy for each value of this.", type=click.Choice(SLICES)
)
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
        _print_side_by_side(snapshots, dict.fromkeys(rules), output_format, by)
        return
    if not (with_metrics or parquet):
        if recall_at:
            raise click.UsageError("--recall-at needs --metrics or --parquet.")
        scores = score_all(snapshots, rule=rule, per_question=output_format == "jsonl")
        print_scores(scores, output_format, by)
        return
    # Imported late, since polars and sqlglot take half a second to load.
    from nlsql.analysis.metrics.summary import metrics
    from nlsql.cli.views.metrics import metrics_blocks, metrics_sheet

    measured = metrics(snapshots, rule=rule, recall_at=recall_at)
    if parquet:
        measured.write_parquet(parquet)
    scores = [run.score for run in measured.runs]
    if not with_metrics:
        print_scores(scores, output_format, by)
        return
    rows = measured.questions.iter_rows(named=True)
    lines = ({key: value for key, value in row.items() if value is not None} for row in rows)
    blocks = [*score_blocks(scores, by), *metrics_blocks(measured.runs)]
    _print(output_format, measured.to_dict(), lines, metrics_sheet(measured.runs, by), blocks)


def print_scores(scores: Sequence[Score], output_format: str, by: Sequence[str] = ()) -> None:
    data = {"runs": [run.to_dict() for run in scores]}
    _print(output_format, data, _lines(scores), score_sheet(scores, by), score_blocks(scores, by))


def _print_side_by_side(
    snapshots: Sequence[Path], rules: Iterable[str], output_format: str, by: Sequence[str]
) -> None:
    by_rule = [score_all(snapshots, rule=rule, per_question=True) for rule in rules]
    runs = list(zip(*by_rule, strict=True))
    scores, dependent = [score for run in runs for score in run], list(rule_dependent(runs))
    data = {
        "runs": [score.to_dict() for score in scores],
        "rule_dependent": [question._asdict() for question in dependent],
    }
    named = [score.named(f"{score.name} ({score.rule})") for score in scores]
    blocks = [*rules_blocks(runs, dependent), *(slice_table(named, kind) for kind in by)]
    _print(output_format, data, _lines(scores, with_rule=True), score_sheet(named, by), blocks)


def _lines(scores: Sequence[Score], *, with_rule: bool = False) -> Iterator[object]:
    return (
        {"run": run.name, "question_id": question.question_id, "outcome": question.outcome}
        | ({"rule": run.rule} if with_rule else {})
        | ({} if run.score is None else {"score": question.score})
        | ({"repeats": question.repeats} if question.repeats else {})
        for run in scores
        for question in run.per_question
    )


def _print(
    output_format: str, data: object, lines: Iterable[object], sheet: Table, blocks: Iterable[Block]
) -> None:
    """Prints `data` as JSON, `lines` as JSON Lines, `sheet` as CSV, or `blocks` as text."""
    if output_format == "jsonl":
        emit_jsonl(lines)
    elif output_format == "csv":
        emit(printable_csv(sheet))
    else:
        emit_report(output_format, lambda: data, blocks)
