"""The border between gold files and the pipeline: tasks go out, and solutions come back."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from nlsql.errors import StrPath
from nlsql.freezing.run import Run
from nlsql.freezing.unanswered import evidence_of, own_notes, text_to_ask
from nlsql.importers.gold import read_gold
from nlsql.pipeline.retrieval.embedding import Embedder
from nlsql.pipeline.steps.fewshot import Example, ExamplePool
from nlsql.pipeline.steps.task import Solution, Task
from nlsql.snapshot.header import Pipeline
from nlsql.snapshot.model import Question
from nlsql.snapshot.notes import notes_of


def task_of(question: Question, gold: Path) -> Task:
    text = text_to_ask(question, gold)
    difficulty = (question.difficulty or "").strip()
    earlier = (f"Asked earlier: {turn}" for turn in question.earlier_questions if turn)
    evidence = "\n".join([*earlier, evidence_of(question)]).strip()
    return Task(question.id, question.db_id or "", text, evidence, difficulty)


def answered(run: Run, name: str, pipeline: Pipeline, solutions: Sequence[Solution]) -> Run:
    """A copy of `run` that is ready to freeze."""
    questions = list(map(_with_solution, run.questions, solutions))
    return dataclasses.replace(
        run, name=name, questions=questions, missing=list(run.missing), pipeline=pipeline
    )


def _with_solution(question: Question, solution: Solution) -> Question:
    return replace(
        question,
        candidates=(solution.final.as_answer(),) if solution.final else (),
        first_pass=solution.first.as_answer(),
        gold_informed=False,
        notes=own_notes(question) | notes_of(solution.notes()),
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
        examples.append(Example(text, sql, question.db_id or "", evidence_of(question)))
    return ExamplePool(examples, source.sha256, embedder, directory, source.path, source.line_of)
