"""A run's metrics beyond its accuracy."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple, cast

import polars as pl

from nlsql.analysis.metrics.rows import question_rows
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths, refuse_to_overwrite, replacing
from nlsql.scoring.score import Score, run_names, score_all
from nlsql.snapshot.file import read_snapshot
from nlsql.snapshot.model import Snapshot
from nlsql.wording import count, percent


class Metric(NamedTuple):
    label: str
    values: pl.Expr
    """A value for each question, null where there is none."""
    show: Callable[[float], str] = percent
    quantile: float | None = None
    """Which one to take, if not the mean."""

    def summary(self, known: pl.Series) -> float:
        if self.quantile is None:
            # This mean is exact. The last digits of polars' depend on how it splits the sum.
            return float(statistics.mean(known.to_list()))
        return cast(float, known.quantile(self.quantile, interpolation="linear"))


def _percentiles(key: str, label: str, column: str, unit: str = "") -> dict[str, Metric]:
    def show(value: float) -> str:
        return f"{value:,.0f}{unit}"

    return {key.format(p): Metric(f"{label} P{p}", pl.col(column), show, p / 100) for p in (50, 95)}


_MATCH, _FIRST, _RECALL = pl.col("match"), pl.col("first_pass_match"), pl.col("schema_recall")

METRICS = {
    "final_accuracy": Metric("final accuracy", _MATCH),
    # The unknown first attempts are the repaired ones, so the rest would flatter the run.
    "first_pass_accuracy": Metric(
        "first-pass accuracy", pl.when(_FIRST.is_not_null().all()).then(_FIRST)
    ),
    "repair_success_rate": Metric("repair success", pl.when("repaired").then(_MATCH)),
    "validity_rate": Metric("valid SQL", pl.col("valid")),
    "empty_result_rate": Metric("empty results", pl.col("row_count") == 0),
    "component_f1": Metric("component F1", pl.col("component_f1"), "{:.3f}".format),
    "schema_recall": Metric("schema recall", _RECALL),
    "schema_complete_rate": Metric("all gold tables retrieved", _RECALL == 1),
    **_percentiles("latency_p{}_ms", "latency", "latency_ms", " ms"),
    **_percentiles("tokens_p{}", "tokens", "tokens"),
    **_percentiles("input_tokens_p{}", "input tokens", "input_tokens"),
    **_percentiles("output_tokens_p{}", "output tokens", "output_tokens"),
    "cost_per_query": Metric("cost per query", pl.col("cost"), "{:,.6f}".format),
}


@dataclass(frozen=True)
class RunMetrics:
    score: Score
    metrics: Mapping[str, float]
    """A metric that has no data is absent."""
    measured_on: Mapping[str, int]
    """How many questions each metric rests on."""
    recall_at: int | None
    """The k of schema recall@k: the one asked for, or else the most tables retrieved."""
    first_pass_claims: int
    """Questions whose first-pass verdict is the archive's word, and was not executed."""

    @property
    def rests_on_claims(self) -> bool:
        return "first_pass_accuracy" in self.metrics and self.first_pass_claims > 0

    def shown(self, key: str) -> str | None:
        """A metric as a table's cell, as in `82.5% @5 (n=40)`. `footnotes` explains the marks."""
        if key not in self.metrics:
            return None
        text = METRICS[key].show(self.metrics[key])
        if key == "schema_recall":
            text += f" @{self.recall_at}"
        if key == "first_pass_accuracy" and self.rests_on_claims:
            text += " (claimed)"
        size = self.measured_on[key]
        return text if size == self.score.questions else f"{text} (n={size:,})"

    def to_dict(self) -> dict[str, Any]:
        data = self.score.to_dict()
        data.update(metrics=dict(self.metrics), measured_on=dict(self.measured_on))
        if "schema_recall" in self.metrics:
            data["recall_at"] = self.recall_at
        if "first_pass_accuracy" in self.metrics:
            data["first_pass_claims"] = self.first_pass_claims
        return data


def footnotes(runs: Sequence[RunMetrics]) -> Iterator[str]:
    if any(size < run.score.questions for run in runs for size in run.measured_on.values()):
        yield "n is the number of questions that a metric rests on, where that is not all."
    if any(run.score.repeats for run in runs):
        yield "Final accuracy is the mean over repeats. Figures on SQL are of the worst repeat."
    for run in runs:
        if run.rests_on_claims:
            yield (
                f"{run.score.name}: first-pass accuracy rests on the archive's stored claim, and "
                f"not on an execution, for {count(run.first_pass_claims, 'question')}."
            )


@dataclass(frozen=True, eq=False)
class Metrics:
    runs: Sequence[RunMetrics]
    questions: pl.DataFrame
    """One row for each question of each run."""
    snapshots: Sequence[Path]

    def to_dict(self) -> dict[str, Any]:
        return {"runs": [run.to_dict() for run in self.runs]}

    def write_parquet(self, file: StrPath) -> None:
        """Writes `questions`, whole or not at all, and never over one of the snapshots."""
        refuse_to_overwrite(Path(file), self.snapshots)
        # polars would report a full disk as an error of its own.
        self.questions.write_parquet(encoded := BytesIO())
        with replacing(Path(file)) as output:
            output.write(encoded.getbuffer())


def metrics(
    snapshots: StrPath | Iterable[StrPath], *, rule: str | None = None, recall_at: int | None = None
) -> Metrics:
    """Measures each snapshot's first candidates, with no database.

    Schema recall looks at the first `recall_at` retrieved tables, or at them all.
    """
    if recall_at is not None and recall_at < 1:
        raise InputError("invalid_option", "recall_at must be at least 1", option="recall_at")
    if not (paths := as_paths(snapshots)):
        raise InputError("missing_option", "name at least one snapshot", option="snapshots")
    runs, frames = [], []
    for path, name in zip(paths, run_names(paths), strict=True):
        snapshot = read_snapshot(path)
        (scored,) = score_all([snapshot], rule=rule, per_question=True)
        run, rows = measure(snapshot, scored.named(name), recall_at)
        runs.append(run)
        frames.append(rows)
    return Metrics(runs, pl.concat(frames), paths)


def measure(
    snapshot: Snapshot, run: Score, recall_at: int | None = None
) -> tuple[RunMetrics, pl.DataFrame]:
    """The metrics of a snapshot that is already read and scored, and each question's row."""
    rows = question_rows(snapshot, run, recall_at)
    columns = rows.select(**{key: metric.values for key, metric in METRICS.items()})
    known = {column.name: column.drop_nulls() for column in columns if column.count()}
    most_tables, claims = rows.select(
        pl.col("tables_retrieved").max(), (pl.col("first_pass_basis") == "stored").sum()
    ).row(0)
    figures = {key: METRICS[key].summary(values) for key, values in known.items()}
    if run.repeats:
        figures["final_accuracy"] = run.accuracy
    sizes = {key: len(values) for key, values in known.items()}
    return RunMetrics(run, figures, sizes, recall_at or most_tables, claims), rows
