"""Runs configurations by models on one sample of questions."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nlsql.datasets import strata
from nlsql.errors import InputError, StrPath, warn
from nlsql.freezing.freeze import absent_from
from nlsql.importers.gold import Question, read_gold
from nlsql.importers.source import Record, snapshot_records
from nlsql.names import Names
from nlsql.pipeline.configuration import Configuration, choose, read_configurations
from nlsql.pipeline.models.model import Model, resolve
from nlsql.pipeline.runs.generate import Plan, generate_all
from nlsql.pipeline.runs.ladder import Ablation, check_min_lift, ladder
from nlsql.scoring.score import score
from nlsql.snapshot.writer import write_snapshot
from nlsql.wording import some


def ablate(
    gold: StrPath,
    *,
    db: StrPath,
    model: str | Model | Iterable[str | Model],
    out: StrPath,
    config: str | Configuration | Iterable[str | Configuration] = (),
    configs: StrPath | None = None,
    options: Mapping[str, object] | None = None,
    known_models: Mapping[str, Model] | None = None,
    min_lift: float | None = None,
    **settings: Any,
) -> Ablation:
    """Runs each configuration with each model, into `out/<configuration>.<model>.jsonl`.

    By default that is every configuration, built in or in the file `configs`. `options` changes
    them all. The other keywords are those of `run_ablation`.
    """
    check_min_lift(min_lift)
    known = read_configurations(None if configs is None else Path(configs))
    wanted = [config] if isinstance(config, str | Configuration) else list(config)
    chosen = choose_configurations(wanted, known, has_pool=settings.get("fewshot") is not None)
    models = [model] if isinstance(model, str | Model) else dict.fromkeys(model)
    snapshots = run_ablation(
        [configuration.with_options(options or {}) for configuration in chosen],
        [resolve(name, known_models) for name in models],
        gold,
        db=db,
        out=out,
        known_models=known_models,
        estimate_only=False,
        **settings,
    )
    return ladder(snapshots, min_lift=min_lift)


def choose_configurations(
    wanted: Sequence[str | Configuration], known: Mapping[str, Configuration], *, has_pool: bool
) -> list[Configuration]:
    """Those that are wanted, or else all that can run."""
    if wanted:
        return [choose(c, known) if isinstance(c, str) else c for c in dict.fromkeys(wanted)]
    left_out = [name for name in known if known[name].examples and not has_pool]
    if left_out and len(left_out) < len(known):
        warn(f"with no --fewshot pool to draw examples from, these are left out: {some(left_out)}")
        return [known[name] for name in known if name not in left_out]
    return list(known.values())


def run_ablation(
    configurations: Sequence[Configuration],
    models: Sequence[Model],
    gold: StrPath,
    *,
    db: StrPath,
    size: int | None = None,
    seed: int = 0,
    by: str | Sequence[str] | None = None,
    gold_fields: Names | None = None,
    skip_missing_db: bool = False,
    **settings: Any,
) -> list[Path]:
    """Answers `size` of the questions, or them all, and returns the snapshots.

    The sample is drawn from the questions that can be run, and each snapshot's header says how.
    The other keywords are those of `generate_all`.
    """
    if not models:
        raise InputError("missing_option", "name at least one model", option="model")
    question_ids, sample = None, None
    if size is not None:
        questions = read_gold(Path(gold), gold_fields).questions
        runnable = _with_database(questions, db) if skip_missing_db else questions
        by = [by] if isinstance(by, str) else by
        strata.check_strata(questions, by or ())
        by = strata.DEFAULT_STRATA if by is None else by
        question_ids = [question.id for question in strata.sample(runnable, size, seed, by)]
        sample = {"size": size, "seed": seed, "by": list(by), "of": len(runnable)}
        sample["without_database"] = len(questions) - len(runnable)
    elif seed or by:
        cause = "--seed and --by draw a sample; say how many questions with --size"
        raise InputError("missing_option", cause, option="size")
    snapshots = generate_all(
        [Plan(f"{c.name}.{model.name}", c, model) for model in models for c in configurations],
        gold,
        db=db,
        question_ids=question_ids,
        gold_fields=gold_fields,
        skip_missing_db=skip_missing_db,
        **settings,
    )
    if sample:
        for snapshot in snapshots:
            _add_to_header(snapshot, {"sample": sample})
    return snapshots


def _with_database(questions: Sequence[Question], db: StrPath) -> Sequence[Question]:
    """If that is none of them, they all go on, to the error that names the databases."""
    is_absent = absent_from(db)
    return [q for q in questions if q.db_id is None or not is_absent(q.db_id)] or questions


def _add_to_header(snapshot: Path, more: Record) -> None:
    header = {k: v for k, v in (score(snapshot).header or {}).items() if k != "checksum"}
    write_snapshot(snapshot, header | more, snapshot_records(snapshot))
