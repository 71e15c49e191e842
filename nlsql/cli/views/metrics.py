"""Metrics as tables."""

from collections.abc import Iterator, Sequence

from nlsql.analysis.metrics.summary import METRICS, RunMetrics
from nlsql.cli.views.score import score_sheet
from nlsql.console.document import Block, Cell, Lines, Table
from nlsql.wording import count

_RUNS_ACROSS = 4


def metrics_blocks(runs: Sequence[RunMetrics]) -> Iterator[Block]:
    """One row a metric, with a few runs to a table so that it fits a terminal."""
    for start in range(0, len(runs), _RUNS_ACROSS):
        group = runs[start : start + _RUNS_ACROSS]
        rows = [[METRICS[key].label, *(_cell(run, key) for run in group)] for key in _keys(group)]
        yield Table(["metric", *(run.score.name for run in group)], rows, "<" + ">" * len(group))
    if notes := list(_notes(runs)):
        yield Lines(notes)


def metrics_sheet(runs: Sequence[RunMetrics], by: Sequence[str]) -> Table:
    """The score's sheet, with a column for each metric that any run has."""
    keys = _keys(runs)
    rows: list[list[Cell]] = []
    for run in runs:
        sheet = score_sheet([run.score], by)
        whole, *slices = sheet.rows
        claims = run.first_pass_claims if "first_pass_accuracy" in run.metrics else None
        rows.append([*whole, *map(run.metrics.get, keys), claims])
        rows.extend([*part, *[None] * (len(keys) + 1)] for part in slices)
    return Table([*sheet.columns, *keys, "first_pass_claims"], rows)


def _keys(runs: Sequence[RunMetrics]) -> list[str]:
    return [key for key in METRICS if any(key in run.metrics for run in runs)]


def _cell(run: RunMetrics, key: str) -> Cell:
    if key not in run.metrics:
        return None
    text = METRICS[key].show(run.metrics[key])
    if key == "schema_recall":
        text += f" @{run.recall_at}"
    if key == "first_pass_accuracy" and run.first_pass_claims:
        text += " (claimed)"
    size = run.measured_on[key]
    return text if size == run.score.questions else f"{text} (n={size:,})"


def _notes(runs: Sequence[RunMetrics]) -> Iterator[str]:
    if any(size < run.score.questions for run in runs for size in run.measured_on.values()):
        yield "n is the number of questions that a metric rests on, where that is not all."
    for run in runs:
        if run.first_pass_claims and "first_pass_accuracy" in run.metrics:
            yield (
                f"{run.score.name}: first-pass accuracy rests on the archive's stored claim, and "
                f"not on an execution, for {count(run.first_pass_claims, 'question')}."
            )
