"""What each step of a pipeline earns, and how models compare, from snapshots alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from msgspec.structs import asdict

from nlsql.analysis.metrics.summary import RunMetrics, metrics
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths, real_path
from nlsql.scoring.comparison import Change, change_in, paired
from nlsql.scoring.score import Score
from nlsql.snapshot.header import Pipeline

_SUFFIXES = (".jsonl", ".jsonl.gz", ".jsonl.zst")


@dataclass(frozen=True)
class Rung:
    """One configuration, run with one model."""

    snapshot: Path
    configuration: str
    base: str | None
    """The configuration that this one adds a step to."""
    model: str
    pipeline: Pipeline
    measured: RunMetrics
    tables_retrieved: float | None
    """For a question, on average. Recall alone would reward retrieving them all."""
    cost: float | None
    """Of the whole run. None if any question's is unknown, since the sum would be too low."""

    @property
    def score(self) -> Score:
        return self.measured.score

    @property
    def cost_per_query(self) -> float | None:
        return None if self.cost is None else self.cost / self.score.questions

    def to_dict(self) -> dict[str, Any]:
        data = self.measured.to_dict()
        if self.cost is None:
            for part in ("metrics", "measured_on"):
                data[part].pop("cost_per_query", None)
        return {
            "configuration": self.configuration,
            "base": self.base,
            "model": self.model,
            "model_id": self.pipeline.model.id,
            "snapshot": str(self.snapshot),
            **data,
            "tables_retrieved": self.tables_retrieved,
            "cost": self.cost,
        }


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
        first = self.steps[0].run.score
        sample = first.frozen and first.frozen.sample
        return {
            "question_ids": [question.question_id for question in first.per_question],
            "sample": sample and asdict(sample) | {"by": list(sample.by)},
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
    measured = metrics(_find_snapshots(snapshots), rule=rule)
    rows = measured.questions.partition_by("run")
    return ablation_of(zip(measured.snapshots, measured.runs, rows, strict=True), min_lift)


def ablation_of(
    measured: Iterable[tuple[Path, RunMetrics, pl.DataFrame]], min_lift: float | None = None
) -> Ablation:
    """As `ladder`, from each snapshot's path, its metrics, and the rows of its questions."""
    runs = list(starmap(_rung, measured))
    _refuse_clashes(runs)
    order = _bases_first({run.configuration: run.base for run in runs})
    runs.sort(key=lambda run: (run.model, order.index(run.configuration)))
    # The tables show all the runs side by side, so refuse any that `compare` would refuse.
    for run in runs[1:]:
        _change(runs[0], run)
    by_name = {(run.model, run.configuration): run for run in runs}
    steps = [_step(run, by_name.get((run.model, run.base or "")), min_lift) for run in runs]
    names = dict.fromkeys(run.configuration for run in runs)
    rivals = ([run for run in runs if run.configuration == name] for name in names)
    bake_offs = [_bake_off(own) for own in rivals if len(own) > 1]
    return Ablation(steps, bake_offs, min_lift)


def check_min_lift(min_lift: float | None) -> None:
    if min_lift is not None and not 0 <= min_lift < 1:
        cause = "--min-lift is a ratio from 0 to under 1: write 0.02 for two points"
        raise InputError("invalid_option", cause, option="min_lift")


def _find_snapshots(places: StrPath | Iterable[StrPath]) -> list[Path]:
    """Each file once, and in place of a folder the snapshots in it."""
    found: dict[Path, Path] = {}
    for place in as_paths(places):
        for path in _within(place) if place.is_dir() else [place]:
            found.setdefault(real_path(path), path)
    return list(found.values())


def _within(folder: Path) -> list[Path]:
    try:
        names = sorted(path.name for path in folder.iterdir())
    except OSError as error:
        raise InputError.unreadable(folder, error) from error
    paths = [folder / name for name in names if name.endswith(_SUFFIXES) and name[0] != "."]
    if not paths:
        cause = "holds no snapshot; name the --out folder of nlsql ablate or nlsql generate"
        raise InputError("no_snapshots", cause, file=folder)
    return paths


def _rung(path: Path, run: RunMetrics, rows: pl.DataFrame) -> Rung:
    if run.score.gold_informed:
        cause = "is gold-informed, so its lift would be the gold's and not a step's; leave it out"
        raise InputError("gold_informed", cause, file=path)
    if not (pipeline := run.score.frozen and run.score.frozen.pipeline):
        cause = (
            "was not written by nlsql ablate or nlsql generate, so it has no place on a ladder; "
            "leave it out, or use nlsql compare"
        )
        raise InputError("not_generated", cause, file=path)
    tables, cost = rows.select(
        pl.col("tables_retrieved").mean(),
        pl.when(pl.col("cost").is_not_null().all()).then(pl.col("cost").sum()),
    ).row(0)
    name, base = str(pipeline.configuration.get("name")), pipeline.configuration.get("base")
    return Rung(path, name, base and str(base), pipeline.model.name, pipeline, run, tables, cost)


def _refuse_clashes(runs: Sequence[Rung]) -> None:
    """A name must mean one thing in every row of the tables."""
    for at, run in enumerate(runs):
        for other in runs[:at]:
            same_model = run.model == other.model
            same_configuration = run.configuration == other.configuration
            if same_model and same_configuration:
                clash = f"is a second run of {run.configuration} with {run.model}, after"
            elif same_model and run.pipeline.model != other.pipeline.model:
                clash = f"has another model under the name {run.model} than"
            elif same_configuration and run.pipeline.configuration != other.pipeline.configuration:
                clash = f"has other settings under the name {run.configuration} than"
            else:
                continue
            cause = f"{clash} {other.snapshot}; leave one of them out"
            raise InputError("duplicate_name", cause, file=run.snapshot, other_file=other.snapshot)


def _bases_first(bases: Mapping[str, str | None]) -> list[str]:
    """The configurations in the order of their names, but each after the one that it builds on."""
    order: list[str] = []
    waiting = sorted(bases)
    while waiting:
        # Files from different runs could name each other as base; the first then goes first.
        ready = next((name for name in waiting if bases[name] not in waiting), waiting[0])
        waiting.remove(ready)
        order.append(ready)
    return order


def _change(old: Rung, new: Rung) -> Change:
    return change_in(paired(old.score, new.score, [old.snapshot, new.snapshot]))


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


def _bake_off(rivals: Sequence[Rung]) -> BakeOff:
    leader, *others = sorted(rivals, key=lambda run: -run.score.matched)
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
