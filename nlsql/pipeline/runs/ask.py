"""Answers one question, for which there is no gold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nlsql.engines.execution import Limits, Query
from nlsql.engines.session import Session, open_session
from nlsql.engines.url import shown
from nlsql.errors import InputError, StrPath
from nlsql.pipeline.configuration import Configuration, configuration_of
from nlsql.pipeline.models.client import Calling, Estimate
from nlsql.pipeline.models.model import Model, resolve
from nlsql.pipeline.runs.job import Job, Plan
from nlsql.pipeline.steps.task import Task
from nlsql.snapshot.model import Failure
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
    plan = Plan("ask", configuration_of(config, configs, options), resolve(model, known_models))
    job = Job(
        db=db,
        cache=cache,
        fewshot=fewshot,
        glossary=glossary,
        embedder=embedder,
        known_models=known_models,
        calling=calling,
        on_estimate=on_estimate,
    )
    with open_session(
        db, limits=limits or Limits(), jobs=jobs, cache=cache, data_version=data_version
    ) as session:
        task = Task("ask", _database(session, db, db_id), question, evidence, difficulty)
        ((_, (solution,)),) = job.run([plan], [task], session, is_evaluation=False)
        asked = Asked(question=question, db_id=task.db_id, notes=solution.notes())
        if (attempt := solution.final) is None:
            return replace(asked, abstained=True)
        query = Query(task.db_id, attempt.sql or "")
        if not attempt.refusal:
            session.run([query])
        result = attempt.refusal or session[query].result
    asked = replace(asked, sql=attempt.sql, reply=attempt.reply)
    if isinstance(result, Failure):
        return replace(asked, error=result.message, error_kind=result.kind)
    columns = list(result.columns or ())
    return replace(asked, columns=columns, rows=result.values(), row_count=result.row_count)


def _database(session: Session, db: StrPath, db_id: str | None) -> str:
    if found := session.find([db_id]):
        return found[db_id]
    cause = f"has no database {db_id}" if db_id else "say which of its databases with --db-id"
    raise InputError("missing_database", cause, file=shown(db), option="db-id")
