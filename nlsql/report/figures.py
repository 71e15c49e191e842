"""What the overview's figures show, where that takes more than a loop in a template."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from nlsql.analysis.diagnosis import Bucket
from nlsql.labels.judging import Readiness
from nlsql.report.runs import Run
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
    paths: Sequence[tuple[Run, str]]
    """Each run's matches, as an SVG path in which a question is one unit wide."""
    by_all: int
    by_none: int


def grid(runs: Sequence[Run]) -> Grid:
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


def longest_bar(buckets: Sequence[Bucket]) -> int:
    """Most gold queries have the clause of a difference, so only a pattern's gold is drawn."""
    return max(max(b.losses, b.wins, b.gold * (b.kind == "pattern")) for b in buckets)


def largest_slices(parts: Mapping[str, Accuracy]) -> dict[str, Accuracy]:
    """In their own order."""
    largest = sorted(parts, key=lambda value: -parts[value].questions)[:_SHOWN_SLICES]
    return {value: part for value, part in parts.items() if value in largest}


def slice_columns(runs: Sequence[Run]) -> dict[str, list[str]]:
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


def step(run: Run) -> str:
    """What a generated run's configuration adds."""
    match run.score.header:
        case {"pipeline": {"configuration": {"description": str(description)}}}:
            return description
    return ""


def origin(run: Run, policy: Readiness) -> Iterator[tuple[str, str]]:
    """How the run was made and judged."""
    if (header := run.score.header) is None:
        yield "Executed", "elsewhere: a plain snapshot records no engine, limits or databases"
    else:
        tool = header.get("tool")
        by = f", by {_named(tool)}" if isinstance(tool, dict) else ""
        timeout = f", with {header['limits']['timeout']:g} s for a query"
        yield "Executed", f"on {_named(header['engine'])}{by}{timeout}"
        match header:
            case {"pipeline": {"configuration": {"name": name}, "model": {"id": model}}}:
                yield "Pipeline", f"configuration {name}, with {model}"
        match header:
            case {"sample": {"size": size, "of": int(total), "seed": seed}}:
                yield "Sample", f"{size} of {count(total, 'question')}, seed {seed}"
        match header:
            case {"probe": {"variants": int(variants), "seed": seed}}:
                yield "Probed", f"on up to {count(variants, 'variant')} a match, seed {seed}"
    usual = Readiness()
    unusual = [
        entry.name.replace("_", "-") + f" {value}" * (not isinstance(value, bool | Mapping))
        for entry in fields(Readiness)
        if (value := getattr(policy, entry.name)) != getattr(usual, entry.name)
    ]
    if unusual:
        yield "Judged with", ", ".join(unusual)


def _named(thing: Mapping[str, object]) -> str:
    return f"{thing.get('name')} {thing.get('version')}"


def sources(run: Run) -> Iterator[tuple[str, str, str]]:
    """The role, name and SHA-256 of each file that the run rests on."""
    header = run.score.header or {}
    yield "snapshot", run.snapshot.name, run.sha256
    for entry in (*header.get("parents", ()), *header.get("inputs", ())):
        yield entry.get("role", "parent"), entry.get("name"), entry.get("sha256")
    for name, database in header.get("databases", {}).items():
        yield "database", name, database["sha256"]
