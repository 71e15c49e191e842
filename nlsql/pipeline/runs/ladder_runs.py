"""Finds an ablation's runs, and reads which configuration and model made each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from nlsql.analysis.metrics.summary import Metrics, RunMetrics
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths
from nlsql.scoring.score import Score

_SUFFIXES = (".jsonl", ".jsonl.gz", ".jsonl.zst")


@dataclass(frozen=True)
class Rung:
    """One configuration, run with one model."""

    snapshot: Path
    configuration: str
    base: str | None
    """The configuration that this one adds a step to."""
    model: str
    model_id: str
    measured: RunMetrics
    tables_retrieved: float | None
    """For a question, on average. Recall alone would reward retrieving them all."""
    cost: float | None
    """Of the whole run. None if that of any question is unknown: a part would flatter the run."""

    @property
    def score(self) -> Score:
        return self.measured.score

    @property
    def cost_per_query(self) -> float | None:
        return None if self.cost is None else self.cost / self.score.questions

    @property
    def sample(self) -> Mapping[str, Any] | None:
        """How the questions were drawn, if they were."""
        return (self.score.header or {}).get("sample")

    def to_dict(self) -> dict[str, Any]:
        data = self.measured.to_dict()
        if self.cost is None:
            for part in ("metrics", "measured_on"):
                data[part].pop("cost_per_query", None)
        return {
            "configuration": self.configuration,
            "base": self.base,
            "model": self.model,
            "model_id": self.model_id,
            "snapshot": str(self.snapshot),
            **data,
            "tables_retrieved": self.tables_retrieved,
            "cost": self.cost,
        }


def find_snapshots(places: StrPath | Iterable[StrPath]) -> list[Path]:
    """Each file once, and in place of a folder the snapshots in it."""
    found: dict[Path, Path] = {}
    for place in as_paths(places):
        for path in _within(place) if place.is_dir() else [place]:
            found.setdefault(path.resolve(), path)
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


def rungs_of(measured: Metrics) -> list[Rung]:
    """The runs by model and then up the ladder, whatever order the files came in."""
    runs = [
        _rung(path, run, measured.questions.filter(pl.col("run") == run.score.name))
        for path, run in zip(measured.snapshots, measured.runs, strict=True)
    ]
    _refuse_clashes(runs)
    order = _climb({run.configuration: run.base for run in runs})
    return sorted(runs, key=lambda run: (run.model, order.index(run.configuration)))


def _rung(path: Path, run: RunMetrics, rows: pl.DataFrame) -> Rung:
    if run.score.gold_informed:
        cause = "is gold-informed, so its lift would be the gold's and not a step's; leave it out"
        raise InputError("gold_informed", cause, file=path)
    match run.score.header:
        case {
            "pipeline": {
                "configuration": {"name": str(name), "base": str() | None as base},
                "model": {"name": str(model), "id": str(model_id)},
            },
        }:
            tables, cost = rows.select(
                pl.col("tables_retrieved").mean(),
                pl.when(pl.col("cost").is_not_null().all()).then(pl.col("cost").sum()),
            ).row(0)
            return Rung(path, name, base, model, model_id, run, tables, cost)
    cause = (
        "was not written by nlsql ablate or nlsql generate, so it has no place on a ladder; "
        "leave it out, or use nlsql compare"
    )
    raise InputError("not_generated", cause, file=path)


def _refuse_clashes(runs: Sequence[Rung]) -> None:
    """A name must mean one thing in every row of the tables."""

    def settings(run: Rung) -> object:
        return (run.score.header or {})["pipeline"]["configuration"]

    for at, run in enumerate(runs):
        for other in runs[:at]:
            same_model = run.model == other.model
            same_configuration = run.configuration == other.configuration
            if same_model and same_configuration:
                clash = f"is a second run of {run.configuration} with {run.model}, after"
            elif same_model and run.model_id != other.model_id:
                clash = f"has another model under the name {run.model} than"
            elif same_configuration and settings(run) != settings(other):
                clash = f"has other settings under the name {run.configuration} than"
            else:
                continue
            cause = f"{clash} {other.snapshot}; leave one of them out"
            raise InputError("duplicate_name", cause, file=run.snapshot, other_file=other.snapshot)


def _climb(bases: Mapping[str, str | None]) -> list[str]:
    """By name, but each after its base."""
    order: list[str] = []
    waiting = sorted(bases)
    while waiting:
        # Files from different runs could name each other as base; the first then goes first.
        ready = next((name for name in waiting if bases[name] not in waiting), waiting[0])
        waiting.remove(ready)
        order.append(ready)
    return order
