"""Sets a report's runs beside each other."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nlsql.errors import InputError
from nlsql.labels.judging import Readiness
from nlsql.labels.tally import label_files
from nlsql.report.payload import Payload
from nlsql.report.runs import ReportedRun, read_run
from nlsql.report.trend import SinceLast, trend
from nlsql.scoring.comparison import Change, change_in, paired

if TYPE_CHECKING:
    from nlsql.analysis.metrics.summary import RunMetrics


class Lift(NamedTuple):
    base: ReportedRun
    change: Change


class Group(NamedTuple):
    """Runs that answer the same questions, against the same gold."""

    runs: list[ReportedRun]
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
    runs: Sequence[ReportedRun]
    groups: Sequence[Group]
    is_ladder: bool
    steps: Mapping[str, Lift]
    """Each run against the one that it builds on, or else the one before it."""
    from_first: Mapping[str, Lift]
    trend: Mapping[str, SinceLast]
    """Empty for a ladder, whose runs are no releases."""
    usage: Sequence["RunMetrics"]
    labels: Sequence[Path]
    policy: Readiness
    payload: Payload


def study(
    snapshots: Mapping[str, Path],
    labels: Sequence[Path],
    policy: Readiness,
    *,
    no_rows: bool,
    repeats: Collection[str] = (),
) -> Study:
    """`snapshots` are by name. Runs that `compare` would refuse are paired only by verdict.

    `repeats` names those that the gate judged as one with the run before them.
    """
    payload, runs = Payload(policy, no_rows=no_rows), list[ReportedRun]()
    files = label_files(labels, policy, explains=True)
    for name, path in snapshots.items():
        earlier = runs[-1] if runs and name not in repeats else None
        runs.append(
            read_run(name, path, files, policy, payload.add, no_rows=no_rows, earlier=earlier)
        )
    runs, ladder_steps = _as_ladder(runs)
    groups = _grouped(runs)
    scored = [[run for run in group.runs if run.is_scored] for group in groups]
    steps = ladder_steps or {b.name: _lift(a, b) for own in scored for a, b in pairwise(own)}
    from_first = {run.name: _lift(own[0], run) for own in scored for run in own[1:]}
    usage = [run.measured[0] for run in runs if run.measured]
    is_ladder = bool(ladder_steps)
    releases = {} if is_ladder else trend(runs, repeats)
    return Study(
        runs, groups, is_ladder, steps, from_first, releases, usage, labels, policy, payload
    )


def _as_ladder(runs: list[ReportedRun]) -> tuple[list[ReportedRun], dict[str, Lift]]:
    """The runs in a ladder's order, and their lifts. If they make no ladder, there is no lift."""
    measured = [(run.snapshot, *run.measured) for run in runs if run.measured]
    if len(measured) < len(runs):
        return runs, {}
    from nlsql.pipeline.runs.ladder import ablation_of

    try:
        steps = ablation_of(measured).steps
    except InputError:
        return runs, {}
    by_path = {run.snapshot: run for run in runs}
    lifts = {
        by_path[step.run.snapshot].name: Lift(by_path[step.base.snapshot], step.lift)
        for step in steps
        if step.base and step.lift
    }
    return [by_path[step.run.snapshot] for step in steps] if lifts else runs, lifts


def _grouped(runs: Sequence[ReportedRun]) -> list[Group]:
    groups: list[Group] = []
    for run in runs:
        differences = [_difference(group, run) for group in groups]
        if None in differences:
            groups[differences.index(None)].runs.append(run)
        else:
            groups.append(Group([run], next(iter(differences), None)))
    return groups


def _difference(group: Group, new: ReportedRun) -> str | None:
    """Why `new` cannot be compared with every run of the group, if it cannot."""
    try:
        for old in group.runs:
            _lift(old, new)
    except InputError as error:
        return error.cause
    return None


def _lift(old: ReportedRun, new: ReportedRun) -> Lift:
    return Lift(old, change_in(paired(old.score, new.score, [Path(old.name), Path(new.name)])))
