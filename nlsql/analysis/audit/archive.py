"""Runs an archive again, and checks each verdict that it stored."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import Any

from nlsql import _core
from nlsql.engines.execution import Limits
from nlsql.engines.sweep import Progress
from nlsql.errors import StrPath
from nlsql.freezing.execute import FreezeOptions, freeze_in_memory
from nlsql.freezing.failed_gold import refuse_failed_golds
from nlsql.freezing.freeze import absent_from
from nlsql.freezing.moment import inherited_clock
from nlsql.freezing.run import run_of
from nlsql.importers.gold import read_gold
from nlsql.importers.predictions import read_predictions
from nlsql.importers.source import Source
from nlsql.importers.stored import Claim, read_claim, stored_error, stored_verdicts
from nlsql.names import Names
from nlsql.scoring.explain import Explanation, explain
from nlsql.scoring.score import Score, score
from nlsql.snapshot.model import Answer, Question
from nlsql.sql.extract import Block

# Why a harness may have called a true match wrong, the likeliest reason first.
_DENIALS = {
    "other_gold": "It matches the gold file's SQL, and the archive was judged against other gold.",
    "stored_gold_error": "The archive says that the gold failed, but it runs and they match.",
    "both_empty": "Both results are empty or only NULL, which counts as a match.",
    "stored_error": "The archive records an error, but the SQL runs and matches.",
    "types_only": "The results differ only in a number's type, as 118 and 118.0 do.",
    "same_rows": "The results have equal rows in the same order; the archive's data may differ.",
    "order_only": "The results differ only in their order, which the rule ignores.",
    "duplicates_only": "The results differ only in repeated rows, which the rule ignores.",
    "rule": "They match under this rule, which changes the SQL or lets cells or columns differ.",
}


@dataclass(frozen=True)
class Disagreement:
    question_id: str
    stored: bool
    """Whether the archive calls it a match."""
    outcome: str
    reason: str
    explanation: str
    other_gold: bool
    """The archive carries other gold SQL than the gold file's, which was used."""


@dataclass(frozen=True)
class Audit:
    score: Score
    """The true score."""
    stored: int
    """The matches that the archive claims, among the questions that were run."""
    details: Sequence[Disagreement]

    @property
    def true(self) -> int:
        return self.score.matched

    @property
    def disagreements(self) -> list[str]:
        return [detail.question_id for detail in self.details]

    def to_dict(self) -> dict[str, Any]:
        return {
            "stored": self.stored,
            "true": self.true,
            "disagreements": self.disagreements,
            "questions": self.score.questions,
            "missing": self.score.missing,
            "outcomes": dict(self.score.outcomes),
            "signature": self.score.signature,
            "details": [asdict(detail) for detail in self.details],
        }


def audit(
    archive: StrPath,
    *,
    gold: StrPath | None = None,
    db: StrPath,
    data_version: str | None = None,
    fields: Names | None = None,
    gold_fields: Names | None = None,
    rule: str = "bird",
    skip_missing_db: bool = False,
    allow_missing: bool = False,
    extract: bool = False,
    block: Block = "last",
    limits: Limits | None = None,
    jobs: int | None = None,
    cache: bool = True,
    progress: Progress | None = None,
    as_of: str | date | None = None,
    timezone: str | None = None,
) -> Audit:
    """Runs the archive's SQL, and lists each stored verdict that is not the true one.

    A verdict that is absent or cannot be read raises `InputError` before any query runs. The
    keywords are those of `freeze`.
    """
    questions = None if gold is None else read_gold(Path(gold), gold_fields)
    is_for_suite = questions is not None and questions.expects_replies
    predictions = read_predictions(Path(archive), fields, is_for_suite=is_for_suite)
    for position, record in enumerate(predictions.entries):
        _require_verdict(predictions.source, position, record)
    skipped = absent_from(db) if skip_missing_db else None
    run = run_of(predictions, questions, allow_missing=allow_missing, skipped=skipped)
    run.questions = [q.map_answers(golds=_to_rerun, predictions=_to_rerun) for q in run.questions]
    options = FreezeOptions(
        db=db,
        data_version=data_version,
        rule=rule,
        skip_missing_db=skip_missing_db,
        extract=extract,
        block=block,
        limits=limits or Limits(),
        jobs=jobs,
        cache=cache,
        progress=progress,
        clock=inherited_clock([run.frozen], as_of, timezone),
    )
    with options.open_session() as session:
        snapshot = freeze_in_memory(run, session, options)
    refuse_failed_golds(run.path, snapshot.questions)
    claimed = {q.id for q in snapshot.questions if _claim(run.records[q.id]) is Claim.MATCH}
    details = [
        _disagreement(run.records[question.id], question, judged)
        for question, judged in zip(snapshot.questions, explain(snapshot).questions, strict=True)
        if (judged.outcome == "match") != (question.id in claimed)
    ]
    return Audit(score(snapshot, per_question=True), len(claimed), details)


def _claim(record: Question) -> Claim | None:
    return next(map(read_claim, stored_verdicts(record).values()), None)


def _require_verdict(source: Source, position: int, record: Question) -> None:
    advice = "name the right field with --field stored_verdict=PATH"
    if not (verdicts := stored_verdicts(record)):
        cause = f"no stored verdict: expected a field such as match or correct; {advice}"
        raise source.error(position, "missing_field", cause, field="stored_verdict")
    (column, claim), *others = ((name, read_claim(value)) for name, value in verdicts.items())
    if claim is None:
        cause = f"{column} is no verdict, such as true, false, 1, 0 or match; mend it, or {advice}"
        raise source.error(position, "unknown_verdict", cause, field=column)
    for other, second in others:
        if second and (second is Claim.MATCH) != (claim is Claim.MATCH):
            cause = f"{column} and {other} give different verdicts; {advice}"
            raise source.error(position, "ambiguous_file", cause, field=column)


def _to_rerun(answer: Answer) -> Answer:
    """Stored rows and errors are only claims too, so they go wherever there is SQL to run."""
    is_not_sql = answer.failure is not None and answer.failure.kind == "not_sql"
    return answer if is_not_sql or _fingerprint(answer) is None else answer.without_result()


def _fingerprint(answer: Answer) -> int | None:
    sql = answer.sql or ""
    return None if _core.is_blank(sql) else _core.fingerprint(sql)


def _disagreement(record: Question, question: Question, judged: Explanation) -> Disagreement:
    """`record` is the question as the archive has it, and `question` as it has just run."""
    other_gold = _fingerprint(record.gold) not in (None, _fingerprint(question.gold))
    if judged.outcome != "match":
        reason = judged.cause or judged.outcome
        return Disagreement(question.id, True, judged.outcome, reason, judged.summary, other_gold)
    stored = record.candidates[0]
    applies = {
        "other_gold": other_gold,
        "stored_gold_error": _claim(record) is Claim.GOLD_FAILED,
        "both_empty": judged.weakness == "empty",
        "stored_error": (stored.is_given and stored.failure is not None)
        or any(map(stored_error, (record.notes, stored.notes))),
        **_likenesses(question),
    }
    reason = next((reason for reason in _DENIALS if applies.get(reason)), "rule")
    return Disagreement(question.id, False, "match", reason, _DENIALS[reason], other_gold)


def _likenesses(question: Question) -> dict[str, bool]:
    """The ways in which a match has a gold's rows. Unknown, if the rule changed either's SQL."""
    gold, answer = question.gold, question.candidates[0]
    if (rows := answer.rows) is None or answer.executed_sql or gold.executed_sql:
        return {}

    def matches_under(rule: str) -> bool:
        classes = {_core.result_class(rule, g.rows.digests) for g in question.golds if g.rows}
        return _core.result_class(rule, rows.digests) in classes

    spellings = {repr(own.values()) for own in (gold.rows, rows) if own and own.is_whole}
    return {
        "types_only": matches_under("ordered") and len(spellings) > 1,
        "same_rows": matches_under("ordered"),
        "order_only": matches_under("bag"),
        "duplicates_only": matches_under("bird"),
    }
