"""One row of measurements for each question of a snapshot."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from nlsql import _core
from nlsql.errors import InputError, warn
from nlsql.importers.recorded import Recorded, recorded
from nlsql.importers.source import Record, snapshot_records
from nlsql.scoring.explain import explain
from nlsql.scoring.score import Score, score
from nlsql.snapshot.writer import has_answer, write_snapshot
from nlsql.sql.guard import violation
from nlsql.wording import as_unicode, count

COLUMNS = pl.Schema(
    {
        **dict.fromkeys(("run", "question_id", "db_id", "difficulty"), pl.String),
        **dict.fromkeys(("outcome", "weakness", "cause"), pl.String),
        "match": pl.Boolean,
        "valid": pl.Boolean,
        "violation": pl.String,
        "row_count": pl.Int64,
        "component_f1": pl.Float64,
        "tables_retrieved": pl.Int64,
        "schema_recall": pl.Float64,
        "repaired": pl.Boolean,
        "first_pass_match": pl.Boolean,
        "first_pass_basis": pl.String,
        **dict.fromkeys(("latency_ms", "input_tokens", "output_tokens", "tokens"), pl.Float64),
        "cost": pl.Float64,
    }
)

_FirstPass = tuple[bool | None, str | None]
"""Whether the first attempt matched, and what that rests on."""


def question_rows(snapshot: Path, run: Score, recall_at: int | None) -> pl.DataFrame:
    """`run` is the snapshot's score, with `per_question`. What is not known is null."""
    records = snapshot_records(snapshot)
    notes = list(map(recorded, records))
    for field, n in Counter(field for note in notes for field in note.unreadable).items():
        warn(f"{snapshot}: {field} cannot be read for {count(n, 'question')}, and is left out")
    explanations = explain(snapshot, rule=run.rule).questions
    validities = _validities(snapshot, records)
    attempts = _judge_first_passes(snapshot, run, records, notes)
    # A harness that repairs may mark only the questions that it repaired.
    tells_of_repair = any(note.repaired is not None or note.first_pass for note in notes)
    rows = []
    for at, (question, note) in enumerate(zip(run.per_question, notes, strict=True)):
        slices, explanation = {pair[0]: pair[1] for pair in question.slices}, explanations[at]
        is_match = question.outcome == "match"
        repaired = _was_repaired(records[at], note) if tells_of_repair else None
        first_match, basis = _first_pass(note, repaired, is_match, attempts.get(at))
        tables = None if note.retrieved_tables is None else note.retrieved_tables[:recall_at]
        row = {
            "run": run.name,
            "question_id": question.question_id,
            "db_id": slices.get("database"),
            "difficulty": slices.get("difficulty"),
            "outcome": question.outcome,
            "weakness": question.weakness,
            "cause": explanation.cause,
            "match": is_match,
            **validities[at],
            "row_count": explanation.pred_row_count,
            "component_f1": explanation.component_f1,
            "tables_retrieved": None if tables is None else len(tables),
            "schema_recall": _recall(explanation.gold_tables, tables),
            "repaired": repaired,
            "first_pass_match": first_match,
            "first_pass_basis": basis,
            "latency_ms": note.latency_ms,
            "input_tokens": note.input_tokens,
            "output_tokens": note.output_tokens,
            "tokens": note.tokens,
            "cost": note.cost,
        }
        rows.append(row)
    return pl.DataFrame(rows, schema=COLUMNS)


def _answer(record: Record) -> Record:
    answer: Record = next(iter(record["candidates"]), {})
    return answer


def _validities(snapshot: Path, records: Sequence[Record]) -> list[dict[str, Any]]:
    try:
        return list(map(_validity, records))
    except InputError as error:
        warn(f"{snapshot}: {error}, so validity is left out")
        return [{}] * len(records)


def _validity(record: Record) -> dict[str, Any]:
    """An accident is invalid. An abstention, or an answer that is not SQL at all, is neither."""
    answer = _answer(record)
    sql = answer.get("sql")
    text = as_unicode(sql) if isinstance(sql, str) else ""
    is_not_text = "sql" in answer and not isinstance(sql, str) and not has_answer(answer)
    if _core.is_blank(text) and not (answer.get("error") or is_not_text):
        return {}
    found = violation(text, str(record.get("dialect") or "sqlite"))
    return {"valid": found is None, "violation": found and found.value}


def _recall(needed: Collection[str] | None, retrieved: Sequence[str] | None) -> float | None:
    if not needed or retrieved is None:
        return None
    return sum(table in retrieved for table in needed) / len(needed)


def _was_repaired(record: Record, note: Recorded) -> bool:
    if note.repaired is not None:
        return note.repaired
    return bool(note.first_pass and note.first_pass.get("sql") != _answer(record).get("sql"))


def _first_pass(
    note: Recorded, repaired: bool | None, is_match: bool, attempt: str | None
) -> _FirstPass:
    if attempt not in (None, "undecided"):
        return attempt == "match", "executed"
    claim = note.first_pass_claim
    # Two claims that differ show that something other than repair, such as a vote, changed it.
    was_replaced = {claim, note.final_claim} == {True, False}
    if repaired is False and not was_replaced:
        return is_match, "executed"
    return (None, None) if claim is None else (claim, "stored")


def _judge_first_passes(
    snapshot: Path, run: Score, records: Sequence[Record], notes: Sequence[Recorded]
) -> dict[int, str]:
    """The outcome of each recorded first attempt, by position.

    They are scored as a run of their own, so that the one comparator judges them too.
    """
    lines = {
        at: {**records[at], "question_id": run.per_question[at].question_id, "candidates": [first]}
        for at, note in enumerate(notes)
        if (first := note.first_pass) and has_answer(first)
    }
    if not lines:
        return {}
    with TemporaryDirectory(prefix="nlsql-") as folder:
        path = Path(folder, "first_pass.jsonl")
        if run.header:
            header = {key: value for key, value in run.header.items() if key != "checksum"}
            write_snapshot(path, header | {"questions": len(lines)}, lines.values())
        else:
            path.write_text("\n".join(map(json.dumps, lines.values())), encoding="utf-8")
        # A first attempt is not timed, and `r-ves` calls a match what `bird` does.
        rule = "bird" if run.rule == "r-ves" else run.rule
        try:
            judged = score(path, rule=rule, per_question=True).per_question
        except InputError as error:
            cause = f"in a first_pass: {error.cause}"
            raise InputError(error.reason, cause, file=snapshot, field="first_pass") from None
    return {at: question.outcome for at, question in zip(lines, judged, strict=True)}
