"""The border between gold files and the pipeline: tasks go out, and solutions come back."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from nlsql.errors import InputError, StrPath
from nlsql.freezing.run import Run
from nlsql.importers.fields import is_archived
from nlsql.importers.gold import Gold, lacks_table, read_gold
from nlsql.pipeline.retrieval.embedding import Embedder
from nlsql.pipeline.steps.fewshot import Example, ExamplePool
from nlsql.pipeline.steps.task import Solution, Task
from nlsql.snapshot.header import Pipeline
from nlsql.snapshot.model import Answer, Question
from nlsql.snapshot.notes import notes_of, read_note
from nlsql.wording import count, some

# A placeholder answer, so that a question's database is required even if its gold is only rows.
_PENDING = (Answer(sql="SELECT 1"),)


def unanswered(gold: Gold, question_ids: Collection[str] | None) -> Run:
    """The gold's questions, or those of them that are named, as a run that awaits its answers."""
    source, known = gold.source, {question.id for question in gold.questions}
    wanted = known if question_ids is None else set(question_ids)
    if unknown := sorted(wanted - known):
        cause = f"lacks {count(len(unknown), 'question')} that must be run ({some(unknown)})"
        raise InputError("unknown_question", cause, file=source.path)
    questions = [replace(q, candidates=_PENDING) for q in gold.questions if q.id in wanted]
    if lacking := next(filter(lacks_table, questions), None):
        cause = f"has no gold table for question {lacking.id}"
        raise InputError("missing_gold", cause, file=source.path, question_id=lacking.id)
    run = Run.of_gold(gold, "", questions)
    run.missing += source.missing if question_ids is None else ()
    return run


def task_of(question: Question, gold: Path) -> Task:
    if not (text := question.text or "").strip():
        name = question.id
        cause = f"question {name} has no text to ask; name it with --gold-field question=PATH"
        raise InputError("missing_field", cause, file=gold, question_id=name, field="question")
    difficulty = (question.difficulty or "").strip()
    earlier = (f"Asked earlier: {turn}" for turn in question.earlier_questions if turn)
    evidence = "\n".join([*earlier, _evidence(question)]).strip()
    return Task(question.id, question.db_id or "", text, evidence, difficulty)


def answered(run: Run, name: str, pipeline: Pipeline, solutions: Sequence[Solution]) -> Run:
    """A copy of `run` that is ready to freeze."""
    questions = list(map(_with_solution, run.questions, solutions))
    return dataclasses.replace(
        run, name=name, questions=questions, missing=list(run.missing), pipeline=pipeline
    )


def _with_solution(question: Question, solution: Solution) -> Question:
    # What another system recorded of its own answer must not be taken for ours.
    notes = {key: value for key, value in question.notes.items() if not is_archived(key)}
    return replace(
        question,
        candidates=(solution.final.as_answer(),) if solution.final else (),
        first_pass=solution.first.as_answer(),
        gold_informed=False,
        notes=notes | notes_of(solution.notes()),
    )


def read_pool(path: StrPath, embedder: Embedder, directory: Path | None = None) -> ExamplePool:
    """A few-shot pool, from a gold file. `directory` keeps the embeddings of its questions."""
    gold = read_gold(Path(path))
    source, examples = gold.source, []
    for position, question in enumerate(gold.questions):
        if question.expects_no_sql or question.after:
            continue  # Neither shows the SQL for a question that stands alone.
        text, sql = (question.text or "").strip(), (question.gold.sql or "").strip()
        if not (text and sql):
            field = "gold_sql" if text else "question"
            cause = f"the example has no {field}; a few-shot pool needs questions and their SQL"
            raise source.error(position, "missing_field", cause, field=field)
        examples.append(Example(text, sql, question.db_id or "", _evidence(question)))
    return ExamplePool(examples, source.sha256, embedder, directory, source.path, source.line_of)


def _evidence(question: Question) -> str:
    """Evidence that is not text, such as a list, is among the notes."""
    return str(question.evidence or read_note(question.notes, "evidence") or "").strip()
