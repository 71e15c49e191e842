"""What the overview's figures show, where that takes more than a loop in a template."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from nlsql.analysis.diagnosis import Bucket
from nlsql.labels.judging import Readiness
from nlsql.labels.tally import VERDICTS
from nlsql.report.runs import ReportedRun
from nlsql.scoring.score import SLICES, Accuracy, slice_order
from nlsql.wording import count

if TYPE_CHECKING:
    from nlsql.analysis.metrics.summary import RunMetrics

_SHOWN_SLICES = 20
_SCALES = {
    "latency_p50_ms": "latency_p95_ms",
    "latency_p95_ms": "latency_p95_ms",
    "tokens_p50": "tokens_p50",
    "cost_per_query": "cost_per_query",
}
"""The metrics that are drawn, each with the one whose largest value fills the bar."""


class Grid(NamedTuple):
    """Runs by questions, with the questions that most runs match first."""

    question_ids: Sequence[str]
    paths: Sequence[tuple[ReportedRun, str]]
    """Each run's matches, as an SVG path in which a question is one unit wide."""
    by_all: int
    by_none: int


def grid(runs: Sequence[ReportedRun]) -> Grid:
    won = [{q.question_id for q in run.score.per_question if q.outcome == "match"} for run in runs]
    wins = {
        q.question_id: [q.question_id in own for own in won] for q in runs[0].score.per_question
    }
    order = sorted(wins, key=lambda name: (sum(wins[name]), wins[name]), reverse=True)

    def path(own: set[str]) -> Iterator[str]:
        start = 0
        for is_match, stretch in groupby(name in own for name in order):
            width = len(list(stretch))
            if is_match:
                yield f"M{start} 0h{width}v1h-{width}z"
            start += width

    paths = [(run, "".join(path(own))) for run, own in zip(runs, won, strict=True)]
    return Grid(order, paths, sum(map(all, wins.values())), sum(not any(w) for w in wins.values()))


def verdict_parts(run: ReportedRun) -> list[tuple[str, int]]:
    return [(verdict, getattr(run.counts, verdict)) for verdict in VERDICTS]


def longest_bar(buckets: Sequence[Bucket]) -> int:
    """The gold gets a bar only for a pattern. For a clause such as WHERE, it would dwarf all."""
    return max(max(b.losses, b.wins, b.gold if b.kind == "pattern" else 0) for b in buckets)


def largest_slices(parts: Mapping[str, Accuracy]) -> dict[str, Accuracy]:
    """The slices with the most questions, in the order that they had."""
    largest = sorted(parts, key=lambda value: -parts[value].questions)[:_SHOWN_SLICES]
    return {value: part for value, part in parts.items() if value in largest}


def slice_columns(runs: Sequence[ReportedRun]) -> dict[str, list[str]]:
    """The slices that tell the runs' questions apart, by kind."""
    values = {
        kind: {value for run in runs for value in largest_slices(run.score.slices[kind])}
        for kind in SLICES
        if kind != "tag"
    }
    return {kind: sorted(own, key=slice_order) for kind, own in values.items() if len(own) > 1}


class Measure(NamedTuple):
    label: str
    cells: Sequence[str | None]
    """One a run, as `nlsql score --metrics` prints it."""
    lengths: Sequence[float] | None
    """Each run's share of the largest, if it is plotted."""


def measures(usage: Sequence["RunMetrics"]) -> list[Measure]:
    from nlsql.analysis.metrics.summary import METRICS

    found = []
    for key, metric in METRICS.items():
        if key != "final_accuracy" and any(key in run.metrics for run in usage):
            lengths = _lengths(usage, key) if key in _SCALES else None
            found.append(Measure(metric.label, [run.shown(key) for run in usage], lengths))
    return found


def _lengths(usage: Sequence["RunMetrics"], key: str) -> list[float]:
    longest = max(run.metrics.get(_SCALES[key], 0.0) for run in usage) or 1.0
    return [run.metrics.get(key, 0.0) / longest for run in usage]


def measure_notes(usage: Sequence["RunMetrics"]) -> list[str]:
    from nlsql.analysis.metrics.summary import footnotes

    return list(footnotes(usage))


def step(run: ReportedRun) -> str:
    """What a generated run's configuration adds."""
    pipeline = run.score.frozen and run.score.frozen.pipeline
    return str(pipeline.configuration.get("description", "")) if pipeline else ""


def origin(run: ReportedRun, policy: Readiness) -> Iterator[tuple[str, str]]:
    """How the run was made and judged."""
    if (header := run.score.frozen) is None:
        yield "Executed", "elsewhere: a plain snapshot records no engine, limits or databases"
    else:
        engines = header.engines or [header.engine]
        engine = " and ".join(f"{used.name} {used.version}" for used in engines)
        tool = f"{header.tool.name} {header.tool.version}"
        yield "Executed", f"on {engine}, by {tool}, with {header.limits['timeout']:g} s for a query"
        if made := header.pipeline:
            yield (
                "Pipeline",
                f"configuration {made.configuration.get('name')}, with {made.model.id}",
            )
        if sample := header.sample:
            yield "Sample", f"{sample.size} of {count(sample.of, 'question')}, seed {sample.seed}"
        if probe := header.probe:
            variants = count(probe.variants, "variant")
            facts = f", under {count(len(probe.facts), 'fact')}" if probe.facts else ""
            yield "Probed", f"on up to {variants} a match, seed {probe.seed}{facts}"
    usual, unusual = Readiness(), []
    for entry in fields(Readiness):
        if (value := getattr(policy, entry.name)) != getattr(usual, entry.name):
            flag = entry.name.replace("_", "-")
            unusual.append(flag if isinstance(value, bool | Mapping) else f"{flag} {value}")
    if unusual:
        yield "Judged with", ", ".join(unusual)


def sources(run: ReportedRun) -> Iterator[tuple[str, str, str]]:
    """The role, name and SHA-256 of each file that the run rests on."""
    yield "snapshot", run.snapshot.name, run.sha256
    if header := run.score.frozen:
        for file in (*header.parents, *header.inputs):
            yield file.role or "parent", file.name, file.sha256
        for name, database in header.databases.items():
            yield "database", name, database.sha256
