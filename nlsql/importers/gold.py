"""Reads questions and their gold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from nlsql.errors import InputError
from nlsql.importers import fields, spider2
from nlsql.importers.predictions import split_bird_suffix
from nlsql.importers.source import Record, Shape, Source
from nlsql.names import Names
from nlsql.snapshot.writer import has_answer

_OWN_FIELDS = {"question_id", "db_id", "candidates", "prediction"}
_NUMBERED_GOLD = re.compile(r"gold[ _]?sql[ _]?\d+", re.IGNORECASE)

# Spider's own parses of each query: nine tenths of its file, and of no use to any rule.
_SPIDER_PARSES = {"sql", "query_toks", "query_toks_no_value", "question_toks"}


class Question(NamedTuple):
    id: str
    db_id: str | None
    record: Record
    """The other fields, under a snapshot's names: the text, the gold, and any unknown ones."""


@dataclass(frozen=True)
class Gold:
    source: Source
    questions: Sequence[Question]

    # A sweep joins many runs with one gold, so these are worked out once.
    @cached_property
    def db_ids(self) -> set[str | None]:
        return {question.db_id for question in self.questions}

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each position, by the key that stands for it."""
        return {str(position): position for position in range(len(self.questions))}

    @cached_property
    def without_tables(self) -> set[str]:
        """The ids of Spider 2.0's questions whose gold tables are not published."""
        return {question.id for question in self.questions if spider2.is_standard(question.record)}


def read_gold(path: Path, mapping: Names | None = None) -> Gold:
    """Reads records with a gold query each, or BIRD's and Spider's `SQL<tab>db_id` lines."""
    path = spider2.standards_in(path) if path.is_dir() else path
    source, records = fields.read_fields(path, fields.GOLD, mapping)
    if records and all(map(spider2.is_standard, records)):
        # Not every question's tables are published, so those are asked for only when needed.
        tables = spider2.add_gold_tables(path, records)
        return gold_in(replace(source, parts=[path, *tables]), records)
    if source.shape is Shape.RECORDS:
        records = list(map(fields.without_answer, records))
    elif source.shape is Shape.VALUES:
        records = _from_lines(source)
    else:
        cause = "maps keys to values, as a prediction file does; were --gold and --pred swapped?"
        raise InputError("unknown_format", cause, file=path)
    gold = gold_in(source, records)
    for position, question in enumerate(gold.questions):
        if not has_gold(question):
            cause = "the question has no gold: expected a field such as gold_sql, SQL or query"
            raise source.error(position, "missing_field", cause, field="gold_sql")
    return gold


def has_gold(question: Question) -> bool:
    sql = question.record.get("gold_sql") or ""
    return bool(sql.strip()) or has_answer(question.record, "gold_")


def gold_in(source: Source, records: Sequence[Record]) -> Gold:
    """The questions that `records` describe; they already have our field names."""
    if not records:
        raise InputError("no_questions", "has no questions", file=source.path)
    given = [fields.name_in(source, at, record, "question_id") for at, record in enumerate(records)]
    # A data frame with a gap in its id column writes every 7 as 7.0.
    if source.is_table and all(re.fullmatch(r"\d+\.0", name) for name in given if name):
        given = [name and name.removesuffix(".0") for name in given]
    ids = fields.numbered(name or str(position) for position, name in enumerate(given))
    questions = []
    for position, (name, record) in enumerate(zip(ids, records, strict=True)):
        record = _with_alternatives(source, position, record)
        if not isinstance(record.get("gold_sql"), str | None):
            raise source.error(
                position, "wrong_type", "the gold SQL must be text", field="gold_sql"
            )
        # A snapshot with any other dialect, or other condition_cols, could not be read back.
        if not isinstance(record.get("dialect"), str | None):
            raise source.error(position, "wrong_type", "the dialect must be text", field="dialect")
        if "condition_cols" in record and not _is_condition_cols(record["condition_cols"]):
            cause = "condition_cols must be a list of positions, or one such list for each gold"
            raise source.error(position, "wrong_type", cause, field="condition_cols")
        db_id = fields.name_in(source, position, record, "db_id")
        left_out = _OWN_FIELDS | _SPIDER_PARSES if "query_toks" in record else _OWN_FIELDS
        kept = {key: value for key, value in record.items() if key not in left_out}
        questions.append(Question(name, db_id, kept))
    return Gold(source, questions)


def _is_condition_cols(value: object) -> bool:
    def is_positions(each: object) -> bool:
        return each is None or (
            isinstance(each, list) and all(type(at) is int and 0 <= at < 2**32 for at in each)
        )

    return is_positions(value) or (isinstance(value, list) and all(map(is_positions, value)))


def _with_alternatives(source: Source, position: int, record: Record) -> Record:
    """The record with one gold, and any others as `gold_alternatives`, each like a candidate."""
    given = record.get("gold_sql")
    # A table has a column for each: gold_sql, gold_sql_2, gold_sql_3 and so on.
    numbered = [key for key in record if key[-1:].isdigit() and _NUMBERED_GOLD.fullmatch(key)]
    if not (numbered or isinstance(given, list) or "gold_alternatives" in record):
        return record
    first, *rest_of_list = given if isinstance(given, list) and given else [given or None]
    others = [*rest_of_list, *filter(None, (record[key] for key in numbered))]
    listed = record.get("gold_alternatives") or []
    golds = [*others, *(listed if isinstance(listed, list) else [listed])]
    alternatives = [{"sql": gold} if isinstance(gold, str) else gold for gold in golds]
    for gold in alternatives:
        sql = gold.get("sql") if isinstance(gold, dict) else None
        if not (isinstance(sql, str) and sql.strip()) and not (
            sql is None and isinstance(gold, dict) and has_answer(gold)
        ):
            cause = "each other gold must be SQL, or an object with sql or rows"
            raise source.error(position, "wrong_type", cause, field="gold_alternatives")
    rest = {k: v for k, v in record.items() if k not in numbered and k != "gold_alternatives"}
    return {**rest, "gold_sql": first, **({"gold_alternatives": alternatives} if golds else {})}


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
