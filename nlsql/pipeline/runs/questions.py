"""The border between the gold and the pipeline: tasks go out, and answers come back."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from nlsql.errors import InputError
from nlsql.freezing.run import Item, Run
from nlsql.importers import spider2
from nlsql.importers.fields import is_archived
from nlsql.importers.gold import Gold
from nlsql.importers.source import Record
from nlsql.pipeline.steps.answer import Answer, Attempt
from nlsql.pipeline.steps.task import Task
from nlsql.wording import as_unicode, count, some

# It stands for the answer to come, which needs a database even where the gold does not.
_PENDING = {"sql": "SELECT 1"}


def unanswered(gold: Gold, question_ids: Collection[str] | None) -> Run:
    """The gold's questions, or those of them that are named, as a run that awaits its answers."""
    source, questions = gold.source, gold.questions
    run = Run("", source.path, [], [source.describe("gold")])
    if question_ids is None:
        run.missing.extend((source.header or {}).get("missing", ()))
    elif unknown := sorted(set(question_ids) - {question.id for question in questions}):
        cause = f"lacks {count(len(unknown), 'question')} that must be run ({some(unknown)})"
        raise InputError("unknown_question", cause, file=source.path)
    else:
        wanted = set(question_ids)
        questions = [question for question in questions if question.id in wanted]
    for question in questions:
        if spider2.is_standard(question.record):
            cause = f"has no gold table for question {question.id}"
            raise InputError("missing_gold", cause, file=source.path, question_id=question.id)
        # What another system recorded of its own answer must not be taken for ours.
        record = {k: v for k, v in question.record.items() if not is_archived(k)}
        run.items.append(Item(question.id, question.db_id, record, [dict(_PENDING)]))
    return run


def task_of(item: Item, gold: Path) -> Task:
    def text(field: str) -> str:
        value = item.record.get(field)
        return "" if value is None else as_unicode(str(value))

    if not text("question").strip():
        cause = f"question {item.id} has no text to ask; name it with --gold-field question=PATH"
        raise InputError("missing_field", cause, file=gold, question_id=item.id, field="question")
    return Task(
        question_id=item.id,
        db_id=item.db_id or "",
        question=text("question"),
        evidence=text("evidence").strip(),
        difficulty=text("difficulty").strip(),
    )


def answered(run: Run, name: str, answers: Sequence[Answer], pipeline: Record) -> Run:
    """A copy of `run` that is ready to freeze. `pipeline` says how the answers were made."""
    items = [
        Item(
            item.id,
            item.db_id,
            deepcopy(item.record) | answer.notes() | {"first_pass": _candidate(answer.first)},
            [_candidate(answer.final)] if answer.final else [],
        )
        for item, answer in zip(run.items, answers, strict=True)
    ]
    return replace(
        run, name=name, items=items, missing=list(run.missing), provenance={"pipeline": pipeline}
    )


def _candidate(attempt: Attempt) -> Record:
    candidate: Record = {"model": attempt.model}
    if attempt.sql is not None:
        candidate["sql"] = attempt.sql
    if attempt.reply != attempt.sql:
        candidate["raw"] = attempt.reply
    if attempt.refusal:
        candidate.update(error=attempt.refusal.message, error_kind=attempt.refusal.kind)
    return candidate
