"""Answers one question, for which there is no gold."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nlsql.engines.execution import Engine, Execution, Limits
from nlsql.engines.url import shown
from nlsql.errors import InputError, StrPath
from nlsql.freezing.execute import Setup
from nlsql.pipeline.configuration import Configuration
from nlsql.pipeline.models.client import Calling, Estimate
from nlsql.pipeline.models.model import Model, resolve
from nlsql.pipeline.runs.workbench import Workbench, configuration_of
from nlsql.pipeline.steps.task import Task
from nlsql.wording import as_unicode


@dataclass(frozen=True, kw_only=True)
class Asked:
    """Rows, an error or an abstention. Cells are written as a snapshot writes them."""

    question: str
    db_id: str
    sql: str | None = None
    columns: list[str] | None = None
    rows: list[list[Any]] | None = None
    """The first rows, if `row_count` is more than the limits keep."""
    row_count: int | None = None
    error: str | None = None
    error_kind: str | None = None
    abstained: bool = False
    reply: str | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)
    """The tables, steps, latency, tokens and cost, as a snapshot has them."""

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "notes"} | {**self.notes}


def ask(
    question: str,
    *,
    db: StrPath,
    model: str | Model,
    config: str | Configuration = "A",
    db_id: str | None = None,
    evidence: str = "",
    difficulty: str = "",
    configs: StrPath | None = None,
    options: Mapping[str, object] | None = None,
    fewshot: StrPath | None = None,
    glossary: StrPath | None = None,
    embedder: str | None = None,
    known_models: Mapping[str, Model] | None = None,
    calling: Calling | None = None,
    data_version: str | None = None,
    limits: Limits | None = None,
    jobs: int | None = None,
    cache: bool = True,
    on_estimate: Callable[[Estimate], None] | None = None,
) -> Asked:
    """Has the pipeline write SQL for `question`, and runs it. Nothing can write to the database."""
    question, evidence = as_unicode(question), as_unicode(evidence)
    if not question.strip():
        raise InputError("invalid_option", "the question is empty", option="question")
    system = configuration_of(config, configs, options), resolve(model, known_models or {})
    setup = Setup(
        db=db, data_version=data_version, limits=limits or Limits(), jobs=jobs, cache=cache
    )
    with Workbench(db, setup, calling, known_models) as bench:
        task = Task("ask", _database(bench.engine, db, db_id), question, evidence, difficulty)
        job = bench.prepare(
            [system],
            [task],
            fewshot=fewshot,
            glossary=glossary,
            embedder=embedder,
            is_evaluation=False,
        )
        estimate = job.estimate()
        if on_estimate:
            on_estimate(estimate)
        ((answer,),) = job.solve()
        outcome: dict[str, Any] = {"abstained": True}
        if attempt := answer.final:
            outcome = {"sql": attempt.sql, "reply": attempt.reply}
            if attempt.refusal:
                outcome.update(error=attempt.refusal.message, error_kind=attempt.refusal.kind)
            elif attempt.sql is not None:
                outcome.update(_result(*job.databases.run(task.db_id, [attempt.sql])))
    return Asked(question=question, db_id=task.db_id, notes=answer.notes(), **outcome)


def _database(engine: Engine, db: StrPath, db_id: str | None) -> str:
    if found := engine.find([db_id]):
        return found[db_id]
    cause = f"has no database {db_id}" if db_id else "say which of its databases with --db-id"
    raise InputError("missing_database", cause, file=shown(db), option="db-id")


def _result(execution: Execution) -> dict[str, Any]:
    if execution.frozen is None:
        return {"error": execution.error, "error_kind": execution.error_kind}
    frozen = json.loads(execution.frozen)
    rows = json.loads(execution.rows) if execution.rows else frozen.get("first_rows", [])
    return {"columns": frozen["columns"], "rows": rows, "row_count": frozen["row_count"]}
