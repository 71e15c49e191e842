"""What each step of a pipeline earns, and how models compare, from snapshots alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from nlsql.analysis.metrics.summary import metrics
from nlsql.errors import InputError, StrPath
from nlsql.pipeline.runs.ladder_runs import Rung, find_snapshots, rungs_of
from nlsql.scoring.comparison import Change, compare, paired


@dataclass(frozen=True)
class Step:
    """A run, beside the same model's run of the configuration that it builds on."""

    run: Rung
    base: Rung | None
    """None if it builds on nothing, or on a configuration that was not run."""
    lift: Change | None
    flags: Sequence[str]
    """Why the step may not be worth having: `worse`, `within_noise`, `under_threshold`."""

    @property
    def added_cost_per_query(self) -> float | None:
        if self.base is None or self.run.cost is None or self.base.cost is None:
            return None
        return (self.run.cost - self.base.cost) / self.run.score.questions

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.run.to_dict(),
            "lift": self.lift and self.lift.to_dict(),
            "added_cost_per_query": self.added_cost_per_query,
            "flags": list(self.flags),
        }


class Contender(NamedTuple):
    run: Rung
    gap: Change | None
    """From the leader to this model. The leader has none."""


@dataclass(frozen=True)
class BakeOff:
    """Several models under one configuration."""

    configuration: str
    contenders: Sequence[Contender]
    """The most accurate first."""
    missed: Mapping[str, Mapping[str, str]]
    """For each question that any model missed, the outcome of each model that did."""

    @property
    def missed_by_all(self) -> list[str]:
        return [name for name, by in self.missed.items() if len(by) == len(self.contenders)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "configuration": self.configuration,
            "models": [
                {"model": run.model, "run": run.score.name, "gap": gap and gap.to_dict()}
                for run, gap in self.contenders
            ],
            "missed": [{"question_id": name, "by": dict(by)} for name, by in self.missed.items()],
            "missed_by_all": self.missed_by_all,
        }


@dataclass(frozen=True)
class Ablation:
    steps: Sequence[Step]
    """One for each run: by model, and each configuration after the one that it builds on."""
    bake_offs: Sequence[BakeOff]
    """One for each configuration that several models ran."""
    min_lift: float | None

    @property
    def snapshots(self) -> list[Path]:
        return [step.run.snapshot for step in self.steps]

    @property
    def ladders(self) -> dict[str, list[Step]]:
        """The steps of each model."""
        models = dict.fromkeys(step.run.model for step in self.steps)
        return {model: [s for s in self.steps if s.run.model == model] for model in models}

    def to_dict(self) -> dict[str, Any]:
        first = self.steps[0].run
        return {
            "question_ids": [question.question_id for question in first.score.per_question],
            "sample": first.sample,
            "min_lift": self.min_lift,
            "runs": [step.to_dict() for step in self.steps],
            "bake_offs": [bake_off.to_dict() for bake_off in self.bake_offs],
        }


def ladder(
    snapshots: StrPath | Iterable[StrPath],
    *,
    rule: str | None = None,
    min_lift: float | None = None,
) -> Ablation:
    """The ladder and the bake-off of generated snapshots, or of the folders that hold them.

    It needs no model and no database. Runs that are not of the same questions, gold and databases
    raise `InputError`. A step that adds less accuracy than `min_lift`, a ratio, is flagged.
    """
    check_min_lift(min_lift)
    runs = rungs_of(metrics(find_snapshots(snapshots), rule=rule))
    # The tables put every run beside every other, even those that no test pairs.
    for run in runs[1:]:
        paired(runs[0].score, run.score, [runs[0].snapshot, run.snapshot])
    by_name = {(run.model, run.configuration): run for run in runs}
    steps = [_step(run, by_name.get((run.model, run.base or "")), min_lift) for run in runs]
    fields: dict[str, list[Rung]] = {}
    for run in runs:
        fields.setdefault(run.configuration, []).append(run)
    bake_offs = [_bake_off(field) for field in fields.values() if len(field) > 1]
    return Ablation(steps, bake_offs, min_lift)


def check_min_lift(min_lift: float | None) -> None:
    if min_lift is not None and not 0 <= min_lift < 1:
        cause = "--min-lift is a ratio from 0 to under 1: write 0.02 for two points"
        raise InputError("invalid_option", cause, option="min_lift")


def _change(old: Rung, new: Rung) -> Change:
    full = compare(old.snapshot, new.snapshot, rule=new.score.rule)
    return Change(full.questions, full.fixed, full.broken)


def _step(run: Rung, base: Rung | None, min_lift: float | None) -> Step:
    if base is None:
        return Step(run, None, None, ())
    lift = _change(base, run)
    flags = {
        "worse": lift.delta < 0 and not lift.within_noise,
        "within_noise": lift.within_noise,
        "under_threshold": min_lift is not None and lift.delta < min_lift,
    }
    return Step(run, base, lift, [flag for flag, holds in flags.items() if holds])


def _bake_off(field: Sequence[Rung]) -> BakeOff:
    leader, *others = sorted(field, key=lambda run: -run.score.matched)
    missed: dict[str, dict[str, str]] = {q.question_id: {} for q in leader.score.per_question}
    for run in (leader, *others):
        for question in run.score.per_question:
            if question.outcome != "match":
                missed[question.question_id][run.model] = question.outcome
    return BakeOff(
        leader.configuration,
        [Contender(leader, None), *(Contender(run, _change(leader, run)) for run in others)],
        {name: by for name, by in missed.items() if by},
    )
