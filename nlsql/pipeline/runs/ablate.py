"""Runs configurations by models on one sample of questions."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nlsql.datasets.strata import draw_sample
from nlsql.errors import InputError, StrPath, warn
from nlsql.freezing.freeze import absent_from
from nlsql.importers.gold import read_gold
from nlsql.names import Names
from nlsql.pipeline.configuration import Configuration, choose, read_configurations
from nlsql.pipeline.models.model import Model, resolve
from nlsql.pipeline.runs.generate import generate_all
from nlsql.pipeline.runs.job import Plan
from nlsql.pipeline.runs.ladder import Ablation, check_min_lift, ladder
from nlsql.snapshot.header import Sample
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
    known = read_configurations(configs)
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
    if size is None and (seed or by):
        cause = "--seed and --by draw a sample; say how many questions with --size"
        raise InputError("missing_option", cause, option="size")
    whole = read_gold(Path(gold), gold_fields)
    if size is not None:
        runnable = questions = whole.questions
        if skip_missing_db:
            is_absent = absent_from(db)
            # If none can be run, they all go on, to the error that names the databases.
            runnable = [q for q in questions if not (q.db_id and is_absent(q.db_id))] or questions
        drawn = draw_sample(runnable, size, seed, by)
        settings["question_ids"] = [question.id for question in drawn.questions]
        without_database = len(questions) - len(runnable)
        settings["sample"] = Sample(size, seed, drawn.by, len(runnable), without_database)
    plans = [Plan(f"{c.name}.{model.name}", c, model) for model in models for c in configurations]
    return generate_all(plans, whole, db=db, skip_missing_db=skip_missing_db, **settings)
