"""Metrics as tables."""

from collections.abc import Iterator, Sequence

from nlsql.analysis.metrics.summary import METRICS, RunMetrics, footnotes
from nlsql.cli.views.score import score_sheet
from nlsql.console.document import Block, Cell, Lines, Table

_RUNS_ACROSS = 4


def metrics_blocks(runs: Sequence[RunMetrics]) -> Iterator[Block]:
    """One row a metric, with a few runs to a table so that it fits a terminal."""
    for start in range(0, len(runs), _RUNS_ACROSS):
        group = runs[start : start + _RUNS_ACROSS]
        rows = [[METRICS[key].label, *(run.shown(key) for run in group)] for key in _keys(group)]
        yield Table(["metric", *(run.score.name for run in group)], rows, "<" + ">" * len(group))
    yield Lines(list(footnotes(runs)))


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
