"""One row of measurements for each question of a snapshot."""

from collections import Counter
from collections.abc import Collection, Sequence

import polars as pl
from msgspec.structs import replace

from nlsql import _core
from nlsql.errors import InputError, warn
from nlsql.importers.recorded import Recorded, recorded
from nlsql.scoring.explain import explain
from nlsql.scoring.score import Score, score
from nlsql.snapshot.model import Answer, Question, Snapshot
from nlsql.sql.guard import violation
from nlsql.wording import count

_USAGE = ("latency_ms", "input_tokens", "output_tokens", "tokens", "cost")
_COLUMNS = pl.Schema(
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
        **dict.fromkeys(_USAGE, pl.Float64),
    }
)


def question_rows(snapshot: Snapshot, run: Score, recall_at: int | None) -> pl.DataFrame:
    """`run` is the snapshot's score. What is not known is null."""
    notes = list(map(recorded, snapshot.questions))
    for field, n in Counter(field for note in notes for field in note.unreadable).items():
        warn(f"{snapshot.path}: {field} cannot be read for {count(n, 'question')}, and is left out")
    explanations = explain(snapshot, rule=run.rule).questions
    # A row tells of one reply, and of a repeated question the explained one is the worst.
    narrowed = [
        replace(question, candidates=question.candidates[judged.rank - 1 :])
        for question, judged in zip(snapshot.questions, explanations, strict=True)
    ]
    snapshot = replace(snapshot, questions=narrowed)
    validities = _validities(snapshot)
    first_matches = _judge_first_passes(snapshot, run.rule)
    repairs = list(map(_was_repaired, snapshot.questions, notes))
    # A harness that repairs may mark only the questions that it repaired.
    if any(repaired is not None for repaired in repairs):
        repairs = [bool(repaired) for repaired in repairs]
    rows = []
    for at, question in enumerate(snapshot.questions):
        note, judged = notes[at], explanations[at]
        is_match = judged.outcome == "match"
        first_match, basis = _first_pass(note, repairs[at], is_match, first_matches.get(at))
        tables = None if note.retrieved_tables is None else note.retrieved_tables[:recall_at]
        row = {
            "run": run.name,
            "question_id": judged.question_id,
            "db_id": question.db_id,
            "difficulty": question.difficulty,
            "outcome": judged.outcome,
            "weakness": judged.weakness,
            "cause": judged.cause,
            "match": is_match,
            **validities[at],
            "row_count": judged.pred_row_count,
            "component_f1": judged.component_f1,
            "tables_retrieved": None if tables is None else len(tables),
            "schema_recall": _recall(judged.gold_tables, tables),
            "repaired": repairs[at],
            "first_pass_match": first_match,
            "first_pass_basis": basis,
            **{column: getattr(note, column) for column in _USAGE},
        }
        rows.append(row)
    return pl.DataFrame(rows, schema=_COLUMNS)


def _final_answer(question: Question) -> Answer:
    return next(iter(question.candidates), Answer())


def _validities(snapshot: Snapshot) -> list[dict[str, object]]:
    """The validity columns. An accident is invalid; an abstention or bare rows are neither."""

    def validity(question: Question) -> dict[str, object]:
        answer = _final_answer(question)
        if _core.is_blank(answer.sql or "") and not answer.failure:
            return {}
        found = violation(answer.sql or "", question.dialect or "sqlite")
        return {"valid": found is None, "violation": found and found.value}

    try:
        return list(map(validity, snapshot.questions))
    except InputError as error:
        warn(f"{snapshot.path}: {error}, so validity is left out")
        return [{}] * len(snapshot.questions)


def _recall(needed: Collection[str] | None, retrieved: Sequence[str] | None) -> float | None:
    if not needed or retrieved is None:
        return None
    return sum(table in retrieved for table in needed) / len(needed)


def _was_repaired(question: Question, note: Recorded) -> bool | None:
    if note.repaired is None and question.first_pass:
        return question.first_pass.sql != _final_answer(question).sql
    return note.repaired


def _first_pass(
    note: Recorded, repaired: bool | None, is_match: bool, first_match: bool | None
) -> tuple[bool | None, str | None]:
    """Whether the first attempt matched, and what that rests on."""
    if first_match is not None:
        return first_match, "executed"
    claim = note.first_pass_claim
    # Two claims that differ show that something other than repair, such as a vote, changed it.
    was_replaced = {claim, note.final_claim} == {True, False}
    if repaired is False and not was_replaced and "first_pass" not in note.unreadable:
        return is_match, "executed"
    return (None, None) if claim is None else (claim, "stored")


def _judge_first_passes(snapshot: Snapshot, rule: str) -> dict[int, bool]:
    """Whether each first attempt that has a result matches, by position, if the rule can tell."""
    attempts = {
        at: replace(question, candidates=(question.first_pass,))
        for at, question in enumerate(snapshot.questions)
        if question.first_pass and question.first_pass.result
    }
    if not attempts:
        return {}
    run = replace(snapshot, questions=list(attempts.values()))
    # A first attempt is not timed, and `r-ves` calls a match what `bird` does.
    judged = score(run, rule="bird" if rule == "r-ves" else rule, per_question=True).per_question
    outcomes = zip(attempts, (question.outcome for question in judged), strict=True)
    return {at: outcome == "match" for at, outcome in outcomes if outcome != "undecided"}
