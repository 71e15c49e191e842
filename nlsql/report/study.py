"""Sets a report's runs beside each other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nlsql.errors import InputError
from nlsql.labels.judging import Readiness
from nlsql.report.payload import Payload
from nlsql.report.runs import Run, read_run
from nlsql.scoring.comparison import Change, compare, paired

if TYPE_CHECKING:
    from nlsql.analysis.metrics.summary import RunMetrics


class Lift(NamedTuple):
    base: Run
    change: Change


class Group(NamedTuple):
    """Runs that answer the same questions, against the same gold."""

    runs: list[Run]
    difference: str | None
    """Why they cannot be compared with the report's first run."""


class Decided(NamedTuple):
    """What the gate required of one of the runs."""

    run: str
    system_version: str | None
    requirements: Sequence[tuple[str, bool, str]]
    """Each one's name, whether it holds, and why."""


@dataclass(frozen=True)
class Study:
    runs: Sequence[Run]
    groups: Sequence[Group]
    is_ladder: bool
    steps: Mapping[str, Lift]
    """Each run against the one that it builds on, or else the one before it."""
    from_first: Mapping[str, Lift]
    usage: Sequence["RunMetrics"]
    labels: Sequence[Path]
    policy: Readiness
    payload: Payload


def study(
    snapshots: Mapping[str, Path], labels: Sequence[Path], policy: Readiness, *, no_rows: bool
) -> Study:
    """`snapshots` are by name. Runs that `compare` would refuse are never paired."""
    payload, runs = Payload(labels, policy, no_rows=no_rows), []
    for name, snapshot in snapshots.items():
        run, answers = read_run(name, snapshot, labels, policy, no_rows=no_rows)
        payload.add(run, answers)
        runs.append(run)
    climbed = _climb(runs, policy)
    if climbed:
        runs, steps, usage = climbed
    groups = _grouped(runs)
    if not climbed:
        steps = dict(_lifts(groups, policy, from_first=False))
        usage = _usage(runs, policy)
    from_first = dict(_lifts(groups, policy, from_first=True))
    return Study(runs, groups, bool(climbed), steps, from_first, usage, labels, policy, payload)


def _climb(
    runs: Sequence[Run], policy: Readiness
) -> tuple[list[Run], dict[str, Lift], list["RunMetrics"]] | None:
    """The runs as the steps of an ablation, if that is what they are."""
    if len(runs) < 2 or not all("pipeline" in (run.score.header or {}) for run in runs):
        return None
    from nlsql.pipeline.runs.ladder import ladder

    by_path = {run.snapshot: run for run in runs}
    try:
        steps = ladder(by_path, rule=policy.rule).steps
    except InputError:
        return None
    lifts = {
        by_path[step.run.snapshot].name: Lift(by_path[step.base.snapshot], step.lift)
        for step in steps
        if step.base and step.lift
    }
    climbed = [by_path[step.run.snapshot] for step in steps]
    usage = [_renamed(step.run.measured, run) for step, run in zip(steps, climbed, strict=True)]
    return (climbed, lifts, usage) if lifts else None


def _usage(runs: Sequence[Run], policy: Readiness) -> list["RunMetrics"]:
    if not (recording := [run for run in runs if run.has_usage]):
        return []
    from nlsql.analysis.metrics.summary import metrics

    measured = metrics([run.snapshot for run in recording], rule=policy.rule).runs
    return list(map(_renamed, measured, recording))


def _renamed(measured: "RunMetrics", run: Run) -> "RunMetrics":
    return replace(measured, score=run.score)


def _grouped(runs: Sequence[Run]) -> list[Group]:
    groups: list[Group] = []
    for run in runs:
        differences = []
        for group in groups:
            found = next(filter(None, (_difference(other, run) for other in group.runs)), None)
            if found is None:
                group.runs.append(run)
                break
            differences.append(found)
        else:
            groups.append(Group([run], next(iter(differences), None)))
    return groups


def _difference(old: Run, new: Run) -> str | None:
    try:
        paired(old.score, new.score, [Path(old.name), Path(new.name)])
    except InputError as error:
        return error.cause
    return None


def _lifts(
    groups: Sequence[Group], policy: Readiness, *, from_first: bool
) -> Iterator[tuple[str, Lift]]:
    for group in groups:
        runs = [run for run in group.runs if run.is_scored]
        for previous, run in pairwise(runs):
            base = runs[0] if from_first else previous
            found = compare(base.snapshot, run.snapshot, rule=policy.rule, fields=policy.fields)
            yield run.name, Lift(base, Change(found.questions, found.fixed, found.broken))
