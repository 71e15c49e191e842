"""Answers a gold file's questions with the pipeline, and freezes the answers."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from nlsql.engines.clock import Clock
from nlsql.engines.execution import Limits
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import check_writable, refuse_to_overwrite
from nlsql.freezing.execute import FreezeOptions, find_databases, freeze_runs
from nlsql.freezing.failed_gold import try_golds
from nlsql.freezing.reads import check_lists
from nlsql.freezing.unanswered import unanswered
from nlsql.importers.gold import Gold, read_gold
from nlsql.names import Names
from nlsql.pipeline.configuration import Configuration, configuration_of
from nlsql.pipeline.models.model import Model, resolve
from nlsql.pipeline.runs.job import Job, Plan
from nlsql.pipeline.runs.questions import answered, task_of
from nlsql.pipeline.steps.task import Solution
from nlsql.snapshot.header import Sample


def generate(
    gold: StrPath,
    *,
    db: StrPath,
    config: str | Configuration = "A",
    model: str | Model,
    out: StrPath,
    configs: StrPath | None = None,
    options: Mapping[str, object] | None = None,
    known_models: Mapping[str, Model] | None = None,
    **settings: Any,
) -> Path:
    """Answers the gold's questions with one configuration, and writes `out/<its name>.jsonl`.

    `configs` is a file of your own configurations, and `options` changes the chosen one. The other
    keywords are those of `generate_all`.
    """
    configuration = configuration_of(config, configs, options)
    plan = Plan(configuration.name, configuration, resolve(model, known_models))
    (snapshot,) = generate_all(
        [plan], gold, db=db, out=out, known_models=known_models, estimate_only=False, **settings
    )
    return snapshot


def generate_all(
    plans: Sequence[Plan],
    gold: StrPath | Gold,
    *,
    db: StrPath,
    out: StrPath,
    question_ids: Collection[str] | None = None,
    sample: Sample | None = None,
    gold_fields: Names | None = None,
    skip_missing_db: bool = False,
    rule: str = "bird",
    data_version: str | None = None,
    limits: Limits | None = None,
    jobs: int | None = None,
    cache: bool = True,
    system_version: str | None = None,
    as_of: str | date | None = None,
    timezone: str | None = None,
    **settings: Any,
) -> list[Path]:
    """Writes `out/<name>.jsonl` for each plan, and returns their paths: none, for an estimate.

    `sample` says how `question_ids` were drawn, and the other keywords are those of `Job`. A run
    that stops raises, and writes no snapshot; its replies are in the cache.
    """
    job = Job(db=db, cache=cache, **settings)
    options = FreezeOptions(
        db=db,
        data_version=data_version,
        rule=rule,
        limits=limits or Limits(),
        jobs=jobs,
        cache=cache,
        system_version=system_version,
        clock=Clock.parse(as_of, timezone),
    )
    gold = gold if isinstance(gold, Gold) else read_gold(Path(gold), gold_fields)
    run = unanswered(gold, question_ids)
    run.sample = sample
    inputs = [Path(path) for path in (run.path, job.fewshot, job.glossary) if path]
    targets = _targets(plans, Path(out), inputs)
    with options.open_session() as session:
        find_databases(run, session.engine, db, skip_missing=skip_missing_db)
        if not job.estimate_only:
            check_writable(Path(out))
        tasks = [task_of(question, run.path) for question in run.questions]
        if not job.estimate_only:
            try_golds(run, session)  # Before any model is paid.
            check_lists(run, session)
        solved = job.run(plans, tasks, session, is_evaluation=True)
    if job.estimate_only:
        return []
    for plan, (_, solutions) in zip(plans, solved, strict=True):
        _check_replies(plan, solutions)
    runs = [answered(run, plan.name, *own) for plan, own in zip(plans, solved, strict=True)]
    freeze_runs(runs, targets, options)
    return targets


def _check_replies(plan: Plan, solutions: Sequence[Solution]) -> None:
    """A fault of one question is scored. One that hits all of a model's calls is the set-up's."""
    calls = [(at, own) for at, solution in enumerate(solutions) for own in solution.expenses]
    for model in dict.fromkeys(own.model for _, own in calls if own.model):
        errors = [own.error for _, own in calls if own.model == model]
        questions = len({at for at, own in calls if own.model == model})
        if questions > 1 and all(errors):
            cause = (
                f"{plan.name}: {model} answered none of its {questions:,} questions: {errors[0]}; "
                "check its context window and --max-tokens, or ask again with --no-cache"
            )
            raise InputError("no_replies", cause, model=model)


def _targets(plans: Sequence[Plan], out: Path, inputs: Sequence[Path]) -> list[Path]:
    targets = [out / f"{plan.name}.jsonl" for plan in plans]
    taken = set()
    for plan, target in zip(plans, targets, strict=True):
        # Some file systems ignore letter case.
        if plan.name.casefold() in taken:
            raise InputError("duplicate_name", "two runs would be written here", file=target)
        taken.add(plan.name.casefold())
        if target.is_dir():
            raise InputError("unwritable_file", "cannot be written: it is a folder", file=target)
        refuse_to_overwrite(target, inputs)
    return targets
