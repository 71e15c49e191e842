"""Reads questions and their gold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from nlsql import _core
from nlsql.errors import InputError, warn
from nlsql.importers import conversations, fields, livesqlbench, spider2
from nlsql.importers.alternatives import split_queries, with_each_gold
from nlsql.importers.patterns import Patterns
from nlsql.importers.predictions import split_bird_suffix
from nlsql.importers.record import question_in
from nlsql.importers.source import Record, Shape, Source
from nlsql.names import Names
from nlsql.snapshot.model import Answer, Question
from nlsql.wording import count, some

# Spider's own parses of each query: nine tenths of its file, and of no use to any rule.
_SPIDER_PARSES = {"sql", "query_toks", "query_toks_no_value", "question_toks"}


@dataclass(frozen=True)
class Gold:
    source: Source
    questions: Sequence[Question]
    turns: Sequence[int] = ()
    """In a file of lines, the position of each question's line among them all."""

    @property
    def patterns(self) -> Patterns | None:
        """`None` for a frozen snapshot, which does not record its suite's."""
        return None if self.source.header else self.source.patterns

    # A sweep joins many runs with one gold, so these are worked out once.
    @cached_property
    def db_ids(self) -> set[str | None]:
        return {question.db_id for question in self.questions}

    @cached_property
    def expects_replies(self) -> bool:
        return any(question.expect for question in self.questions)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each position, by the key that stands for it."""
        return {str(position): position for position in range(len(self.questions))}


def read_gold(path: Path, mapping: Names | None = None) -> Gold:
    """Reads records with a gold query each, or BIRD's and Spider's `SQL<tab>db_id` lines."""
    path = spider2.standards_in(path) if path.is_dir() else path
    source, records = fields.read_fields(path, fields.GOLD, mapping)
    if records and (standards := spider2.standards_of(path, records)):
        return read_gold(standards)
    if records and all(map(spider2.is_standard, records)):
        # Not every question's tables are published, so those are asked for only when needed.
        tables = spider2.add_gold_tables(path, records)
        tasks = _add_tasks(path, records)
        spider2.add_dialects(records)
        return _gold_of(replace(source, parts=[path, *tasks, *tables]), records)
    turns = conversations.turn_lines(source) if source.is_lines else []
    if conversations.has_interactions(records):
        source, turns = conversations.turns_of(source, records)
        records = list(source.entries)
    elif source.shape is Shape.RECORDS:
        livesqlbench.warn_of_set_up(source, records)
        records = list(map(fields.without_answer, records))
    elif source.shape is Shape.VALUES:
        source = source.only(turns) if turns else source
        records = _from_lines(source)
        for position in conversations.follow_ups(turns):
            records[position]["after"] = str(position - 1)
    else:
        cause = "maps keys to values, as a prediction file does; were --gold and --pred swapped?"
        raise InputError("unknown_format", cause, file=path)
    gold = _gold_of(source, records)
    for position, question in enumerate(gold.questions):
        if not question.has_gold:
            cause = "the question has no gold: expected a field such as gold_sql, SQL or query"
            cause += "; only expect: refuse or clarify needs none" if gold.expects_replies else ""
            raise source.error(position, "missing_field", cause, field="gold_sql")
    return replace(gold, turns=turns)


def lacks_table(question: Question) -> bool:
    """Whether it is a question of Spider 2.0 whose gold table is not published."""
    return question.condition_cols is not None and not question.has_gold


def _add_tasks(standards: Path, records: Sequence[Record]) -> list[Path]:
    """Spider 2.0 keeps each question's text and database in another file. Returns that, if any."""
    if (path := spider2.tasks_of(standards)) is None:
        return []
    _, tasks = fields.read_fields(path, fields.GOLD, None)
    by_id = {str(task.get("question_id")): task for task in tasks}
    for record in records:
        task = by_id.get(str(record.get("question_id")), {})
        record |= {
            key: task[key] for key in ("db_id", "question") if key in task and key not in record
        }
    return [path]


def _gold_of(source: Source, records: Sequence[Record]) -> Gold:
    def question(position: int, record: Record) -> Question:
        if "query_toks" in record:
            record = {key: value for key, value in record.items() if key not in _SPIDER_PARSES}
        return question_in(source, position, {**record, "candidates": []})

    return gold_in(source, [question(at, record) for at, record in enumerate(records)])


def gold_in(source: Source, questions: Sequence[Question]) -> Gold:
    """The questions of a file, each with an id of its own and with no candidates."""
    if not questions:
        raise InputError("no_questions", "has no questions", file=source.path)
    for position, question in enumerate(questions):
        if not all(gold.is_given or (gold.sql or "").strip() for gold in question.alternatives):
            cause = "each other gold must be SQL, or an object with sql or rows"
            raise source.error(position, "wrong_type", cause, field="gold_alternatives")
    given = [question.id for question in questions]
    # A data frame with a gap in its id column writes every 7 as 7.0.
    if source.is_table and all(re.fullmatch(r"\d+\.0", name) for name in given if name):
        given = [name.removesuffix(".0") for name in given]
    ids = fields.numbered(name or str(position) for position, name in enumerate(given))
    named = zip(ids, questions, strict=True)
    questions = [structs.replace(q, id=name, candidates=()) for name, q in named]
    questions = list(map(_without_blank_gold, questions))
    each = [with_each_gold(question, source.path) for question in questions]
    changed = (old for old, new in zip(questions, each, strict=True) if new is not old)
    if joined := [q.id for q in changed if len(split_queries(q.gold.sql or "", q.dialect)) > 1]:
        warn(
            f"{source.path}: the gold of {count(len(joined), 'question')} ({some(joined)}) is "
            "several queries joined by ';', so a match with any one of them is a match"
        )
    return Gold(source, _with_earlier_questions(source, each))


def _without_blank_gold(question: Question) -> Question:
    """A table has an empty cell for the gold of a question that needs none."""
    if question.expects_no_sql and question.gold.query is None and not question.gold.result:
        return structs.replace(question, gold=Answer())
    return question


def _with_earlier_questions(source: Source, questions: list[Question]) -> list[Question]:
    """A frozen follow-up has its own, and the turns before it may have been left out."""
    if source.header or not any(question.after for question in questions):
        return questions
    turns = _core.Turns([(question.id, question.text, question.after) for question in questions])

    ids = {question.id for question in questions}

    def linked(position: int, question: Question) -> Question:
        if source.is_table and question.after and question.after not in ids:
            question = structs.replace(question, after=question.after.removesuffix(".0"))
        try:
            earlier = turns.up_to(question.after) if question.after else ()
        except InputError as error:
            raise source.error(position, error.reason, error.cause, **error.details) from None
        return structs.replace(question, earlier_questions=tuple(earlier))

    return [linked(position, question) for position, question in enumerate(questions)]


def _from_lines(source: Source) -> list[Record]:
    lines = list(source.entries)
    while lines and isinstance(lines[-1], str) and not lines[-1].strip():
        lines.pop()
    records: list[Record] = []
    for line in lines:
        sql, db_id = split_bird_suffix(line)
        if isinstance(sql, str) and db_id is None and "\t" in sql.strip():
            sql, _, db_id = sql.strip().rpartition("\t")
        records.append({"gold_sql": sql, "db_id": db_id})
    return records
