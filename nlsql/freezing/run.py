"""A run that is ready to be executed: its questions, each with its candidates."""

import json
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path

from orjson import Fragment

from nlsql import _core
from nlsql.engines.execution import MAX_SQL_LENGTH, Execution, Limits, Query
from nlsql.errors import InputError, warn
from nlsql.files.disk import stem
from nlsql.importers.fields import is_archived
from nlsql.importers.gold import Gold, Question, gold_in, has_gold
from nlsql.importers.join import Skipped, join
from nlsql.importers.predictions import Prediction, Predictions, read_predictions
from nlsql.importers.source import Record, Shape
from nlsql.names import Names
from nlsql.snapshot.writer import ANSWER_FIELDS, has_answer, is_frozen
from nlsql.sql.extract import extract as extract_sql
from nlsql.wording import as_unicode, count, some

_GOLD_FIELDS = {"gold_sql", "gold_alternatives", *(f"gold_{name}" for name in ANSWER_FIELDS)}
_RESULT_FIELDS = {
    prefix: {prefix + name for name in (*ANSWER_FIELDS, "given")} for prefix in ("", "gold_")
}
_NOT_COPIED = {"question_id", "db_id", "candidates", "prediction", *_GOLD_FIELDS}


@dataclass(slots=True)
class Item:
    """One line of the snapshot to come."""

    id: str
    db_id: str | None
    record: Record
    candidates: list[Record]

    @property
    def first_pass(self) -> Record | None:
        attempt = self.record.get("first_pass")
        return attempt if isinstance(attempt, dict) else None

    def predictions(self) -> list[Record]:
        """The candidates, and the attempt before repair."""
        if "first_pass" in self.record and self.first_pass:
            return [*self.candidates, self.first_pass]
        return self.candidates

    def answers(self) -> list[tuple[Record, str]]:
        """Each gold and each prediction: where its fields are, and their prefix."""
        answers = [(self.record, "gold_")]
        for answer in (*self.record.get("gold_alternatives", ()), *self.predictions()):
            answers.append((answer, ""))
        return answers

    def to_run(self) -> list[tuple[Record, str, Query]]:
        """The answers that have SQL to run, each with its query."""
        pending = []
        for answer, prefix in self.answers():
            if (sql := sql_to_run(answer, prefix)) is not None:
                pending.append((answer, prefix, Query(self.db_id or "", sql)))
        return pending

    def needs_database(self) -> bool:
        # Nearly always the gold does, which is quick to tell.
        return _is_unanswered(self.record, "gold_") or any(starmap(_is_unanswered, self.answers()))


def _is_unanswered(answer: Record, prefix: str) -> bool:
    return bool(answer.get(prefix + "sql")) and not has_answer(answer, prefix)


@dataclass
class Run:
    name: str
    path: Path
    items: list[Item]
    inputs: list[Record]
    missing: list[Record] = field(default_factory=list)
    parents: list[Record] = field(default_factory=list)
    provenance: Record = field(default_factory=dict)
    """More keys for the snapshot's header."""

    def leave_out(self, question: Item | Question, reason: str) -> None:
        entry = {"question_id": question.id, "db_id": question.db_id, "reason": reason}
        self.missing.append(entry)


def sql_to_run(answer: Record, prefix: str) -> str | None:
    """The SQL of an answer that has no result yet and is no abstention."""
    sql: str | None = answer.get(prefix + "sql")
    is_settled = answer.get(prefix + "given") or answer.get(prefix + "error")
    if sql is None or is_settled or _core.is_blank(sql):
        return None
    executed: str = answer.get(prefix + "executed_sql", sql)
    return executed


def read_run(
    path: Path,
    gold: Gold | None,
    *,
    allow_missing: bool,
    fields: Names | None = None,
    skipped: Skipped | None = None,
) -> Run:
    """Reads a prediction file, and joins it with `gold` or else with the gold that it carries."""
    return run_of(
        read_predictions(path, fields), gold, allow_missing=allow_missing, skipped=skipped
    )


def run_of(
    predictions: Predictions,
    gold: Gold | None,
    *,
    allow_missing: bool,
    skipped: Skipped | None = None,
) -> Run:
    """As `read_run`, for predictions that are already read."""
    source = predictions.source
    run = Run(stem(source.path), source.path, [], [source.describe("predictions")])
    joined: list[Prediction | None] = list(predictions.entries)
    if gold is None:
        gold = _own_gold(predictions)
    else:
        joined = join(gold, predictions, allow_missing=allow_missing, skipped=skipped)
        run.inputs.insert(0, gold.source.describe("gold"))
    if source.header:
        run.parents.append({"name": run.name, "sha256": source.sha256})
    # A question that the gold's or the predictions' own snapshot left out is still missing.
    earlier = {
        missing["question_id"]: missing
        for header in (gold.source.header, source.header)
        for missing in (header or {}).get("missing", ())
    }
    for question, entry in zip(gold.questions, joined, strict=True):
        name, db_id, record = question
        before = earlier.pop(name, None)
        if entry is None:
            run.leave_out(question, before["reason"] if before else "no_prediction")
            continue
        if name in gold.without_tables:
            cause = f"has no gold table for question {name}, which {run.name} answers"
            raise InputError("missing_gold", cause, file=gold.source.path, question_id=name)
        record = record.copy()
        if "gold_alternatives" in record:
            record["gold_alternatives"] = [dict(other) for other in record["gold_alternatives"]]
        for key in entry.record:
            if key not in _NOT_COPIED and (key not in record or is_archived(key)):
                record[key] = entry.record[key]
        run.items.append(Item(name, db_id or entry.db_id, record, entry.candidates))
    if gold.source.header:
        run.missing.extend(earlier.values())
    return run


def _own_gold(predictions: Predictions) -> Gold:
    source = predictions.source
    if source.shape is Shape.RECORDS:
        gold = gold_in(source, [entry.record for entry in predictions.entries])
        is_ranking = not any("sql" in c for entry in predictions.entries for c in entry.candidates)
        if is_ranking or any(map(has_gold, gold.questions)):
            return gold
    cause = "does not carry its gold; name the gold file with --gold"
    raise InputError("missing_gold", cause, file=source.path)


def settle(run: Run, *, extract: bool, limits: Limits) -> None:
    """Records all that needs no database: results given, and predictions that are no SQL."""
    for item in run.items:
        try:
            for answer, prefix in item.answers():
                if not _RESULT_FIELDS[prefix].isdisjoint(answer):
                    _settle_given(answer, prefix, limits)
                if prefix + "sql" in answer:
                    _settle_sql(answer, prefix, extract=extract and not prefix)
        except InputError as error:
            cause = f"question {item.id}: {error.cause}"
            raise InputError(error.reason, cause, file=run.path, question_id=item.id) from None


def prepare(run: Run, rule: str) -> None:
    """Records the SQL that is to run, where the rule changes it."""
    is_changed, damaged = _core.is_spider(rule), {}
    for item in run.items:
        for answer, prefix in item.answers():
            answer.pop(prefix + "executed_sql", None)
            if is_changed and (sql := sql_to_run(answer, prefix)) is not None:
                is_gold = not any(answer is prediction for prediction in item.predictions())
                if (prepared := _core.prepare_sql(rule, sql, is_gold)) != sql:
                    answer[prefix + "executed_sql"] = prepared
                if not is_gold and "value" in sql and _core.spider_damages_names(sql):
                    damaged[item.id] = sql
    if damaged:
        warn(
            f"{run.path}: the rule {rule} puts 1 for every lower-case 'value', which damages a "
            f"name or a string in {count(len(damaged), 'prediction')} ({some(list(damaged))})"
        )
    if rule != "spider2" and any("condition_cols" in item.record for item in run.items):
        warn(f"{run.path}: the gold has Spider 2.0's standards, which only --rule spider2 applies")


def warn_of_fences(run: Run) -> None:
    texts = (candidate.get("sql") for item in run.items for candidate in item.candidates)
    if fenced := sum(1 for sql in texts if sql and "```" in sql and _core.is_fenced(sql)):
        warn(
            f"{run.path}: Markdown fences in {count(fenced, 'prediction')}, which will fail; "
            "pass --extract to take the SQL out"
        )


def _settle_given(answer: Record, prefix: str, limits: Limits) -> None:
    rows, frozen = answer.pop(prefix + "rows", None), answer.pop(prefix + "frozen", None)
    if isinstance(answer.get(prefix + "on_suite"), list) and not is_frozen(frozen):
        cause = f"a snapshot keeps results of its own under {prefix}on_suite; rename that field"
        raise InputError("reserved_field", cause)
    if answer.get(prefix + "error"):
        answer[prefix + "given"] = True
        return
    answer.pop(prefix + "error", None)  # Harnesses write 0, "" or [] for no error.
    if rows is not None:
        recorded = _core.record_rows(json.dumps(rows).encode(), limits.to_json())
        answer.update(answer_fields(Execution(*recorded), prefix), **{prefix + "given": True})
    elif is_frozen(frozen):
        if not limits.keep_rows:
            frozen.pop("first_rows", None)
        answer.update({prefix + "frozen": frozen, prefix + "given": True})
    else:
        answer.pop(prefix + "given", None)


def _settle_sql(answer: Record, prefix: str, *, extract: bool) -> None:
    sql, is_given = answer[prefix + "sql"], answer.get(prefix + "given")
    if sql is None and (prefix or is_given):
        del answer[prefix + "sql"]
    elif not isinstance(sql, str):
        answer["raw"] = answer.pop("sql")
        _fail(answer, prefix, "the prediction is not a string")
    elif len(sql) > MAX_SQL_LENGTH and not is_given:
        # Only its start is kept, and `given` stops a later freeze from running that.
        answer.update({prefix + "sql": sql[:1000] + "…", prefix + "given": True})
        _fail(answer, prefix, f"the SQL is longer than {MAX_SQL_LENGTH:,} characters", "too_large")
    elif (mended := as_unicode(sql)) != sql:
        answer[prefix + "sql"] = mended
        _fail(answer, prefix, "the SQL is not valid Unicode")
        answer[prefix + "given"] = True
    elif prefix and not is_given and _core.is_blank(sql):
        _fail(answer, prefix, "the gold holds no SQL")
    elif extract and not is_given and (found := extract_sql(sql)).sql != sql:
        answer.update(sql=found.sql, raw=sql)
        if found.problem:
            _fail(answer, prefix, found.problem)


def _fail(answer: Record, prefix: str, message: str, kind: str = "not_sql") -> None:
    if not answer.get(prefix + "error"):
        answer.update({prefix + "error": message, prefix + "error_kind": kind})


def answer_fields(execution: Execution, prefix: str) -> Record:
    """An execution as a snapshot's fields. Its JSON is spliced in, and never parsed."""
    if execution.frozen is None:
        return {prefix + "error": execution.error, prefix + "error_kind": execution.error_kind}
    fields = {prefix + "frozen": Fragment(execution.frozen)}
    if execution.rows is not None:
        fields[prefix + "rows"] = Fragment(execution.rows)
    return fields
