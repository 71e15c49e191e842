"""Answers a gold file's questions with the pipeline, and freezes the answers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nlsql import _core
from nlsql.engines.execution import Limits
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import check_writable, refuse_to_overwrite
from nlsql.freezing.execute import Setup, execute, find_databases
from nlsql.freezing.run import settle
from nlsql.importers.gold import read_gold
from nlsql.names import Names
from nlsql.pipeline.configuration import Configuration
from nlsql.pipeline.models.client import Calling, Estimate
from nlsql.pipeline.models.model import Model, resolve
from nlsql.pipeline.runs.questions import answered, task_of, unanswered
from nlsql.pipeline.runs.workbench import Workbench, configuration_of


@dataclass(frozen=True)
class Plan:
    """One run to make. `name` is its snapshot's."""

    name: str
    configuration: Configuration
    model: Model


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
    plan = Plan(configuration.name, configuration, resolve(model, known_models or {}))
    (snapshot,) = generate_all(
        [plan], gold, db=db, out=out, known_models=known_models, estimate_only=False, **settings
    )
    return snapshot


def generate_all(
    plans: Sequence[Plan],
    gold: StrPath,
    *,
    db: StrPath,
    out: StrPath,
    question_ids: Collection[str] | None = None,
    gold_fields: Names | None = None,
    skip_missing_db: bool = False,
    fewshot: StrPath | None = None,
    glossary: StrPath | None = None,
    embedder: str | None = None,
    known_models: Mapping[str, Model] | None = None,
    calling: Calling | None = None,
    rule: str = "bird",
    data_version: str | None = None,
    limits: Limits | None = None,
    jobs: int | None = None,
    cache: bool = True,
    system_version: str | None = None,
    estimate_only: bool = False,
    on_estimate: Callable[[Estimate], None] | None = None,
    progress: Progress | None = None,
) -> list[Path]:
    """Writes `out/<name>.jsonl` for each plan, and returns their paths.

    Every input is checked before any call, and `on_estimate` is then told what all the plans will
    take. With `estimate_only` that is all, and the list is empty. A run that stops raises, and
    writes no snapshot; its replies are in the cache. `progress` counts answers.
    """
    _core.rule_version(rule)
    setup = Setup(
        db=db,
        data_version=data_version,
        rule=rule,
        limits=limits or Limits(),
        jobs=jobs,
        cache=cache,
        system_version=system_version,
    )
    run = unanswered(read_gold(Path(gold), gold_fields), question_ids)
    # Freezing would find a fault in the gold's own rows only after every call was paid for.
    settle(replace(run, items=deepcopy(run.items)), extract=False, limits=setup.limits)
    targets = _targets(plans, Path(out), [Path(p) for p in (gold, fewshot, glossary) if p])
    with Workbench(db, setup, calling, known_models) as bench:
        find_databases(run, bench.engine, db, skip_missing=skip_missing_db)
        if not estimate_only:
            check_writable(Path(out))
        job = bench.prepare(
            [(plan.configuration, plan.model) for plan in plans],
            [task_of(item, run.path) for item in run.items],
            fewshot=fewshot,
            glossary=glossary,
            embedder=embedder,
            is_evaluation=True,
            progress=progress,
        )
        estimate = job.estimate()
        if on_estimate:
            on_estimate(estimate)
        if estimate_only:
            return []
        solved = zip(plans, job.solve(), job.systems, strict=True)
        runs = [answered(run, plan.name, answers, by.provenance) for plan, answers, by in solved]
    execute(runs, targets, setup)
    return targets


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
