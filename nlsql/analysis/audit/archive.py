"""Runs an archive again, and checks each verdict that it stored."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from nlsql import _core
from nlsql.engines.execution import Limits
from nlsql.engines.sweep import Progress
from nlsql.errors import StrPath
from nlsql.freezing.execute import Setup, execute
from nlsql.freezing.freeze import absent_from
from nlsql.freezing.run import Item, run_of
from nlsql.importers.gold import read_gold
from nlsql.importers.predictions import Predictions, read_predictions
from nlsql.importers.source import Record, snapshot_records
from nlsql.importers.stored import Claim, read_claim, stored_error, stored_verdicts
from nlsql.names import Names
from nlsql.scoring.explain import explain
from nlsql.scoring.score import Score, score
from nlsql.scoring.voting import result_key
from nlsql.snapshot.writer import ANSWER_FIELDS
from nlsql.wording import as_unicode

# The strictest exact rule under which two results match says how they differ.
_LIKENESS = {"ordered": "same_rows", "bag": "order_only", "bird": "duplicates_only"}

_DENIALS = {
    "other_gold": "It matches the gold file's SQL, and the archive was judged against other gold.",
    "stored_gold_error": "The archive says that the gold failed, but it runs and they match.",
    "both_empty": "Both results are empty or only NULL, which counts as a match.",
    "stored_error": "The archive records an error, but the SQL runs and matches.",
    "duplicates_only": "The results differ only in repeated rows, which the rule ignores.",
    "order_only": "The results differ only in their order, which the rule ignores.",
    "types_only": "The results differ only in a number's type, as 118 and 118.0 do.",
    "same_rows": "The results have equal rows in the same order; the archive's data may differ.",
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


class _Stored(NamedTuple):
    claim: Claim
    had_error: bool
    gold_sql: object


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
    limits: Limits | None = None,
    jobs: int | None = None,
    cache: bool = True,
    progress: Progress | None = None,
) -> Audit:
    """Runs the archive's SQL, and lists each stored verdict that is not the true one.

    A verdict that is absent or cannot be read raises `InputError` before any query runs. The
    keywords are those of `freeze`.
    """
    questions = None if gold is None else read_gold(Path(gold), gold_fields)
    predictions = read_predictions(Path(archive), fields)
    # Each claim rides on its record, so that it is joined exactly as its SQL is.
    for position, entry in enumerate(predictions.entries):
        entry.record["stored_verdict"] = _stored(predictions, position)
    skipped = absent_from(db) if skip_missing_db else None
    run = run_of(predictions, questions, allow_missing=allow_missing, skipped=skipped)
    claims = {item.id: item.record.pop("stored_verdict") for item in run.items}
    for item in run.items:
        _forget_results(item)
    setup = Setup(
        db=db,
        data_version=data_version,
        rule=rule,
        skip_missing_db=skip_missing_db,
        extract=extract,
        limits=limits or Limits(),
        jobs=jobs,
        cache=cache,
        progress=progress,
    )
    with TemporaryDirectory(prefix="nlsql-") as folder:
        snapshot = Path(folder, "audit.jsonl")
        execute([run], [snapshot], setup)
        true = replace(score(snapshot, per_question=True), name=run.name)
        stored = [claims[item.id] for item in run.items]
        details = _disagreements(snapshot, true, stored, run.items)
    return Audit(true, sum(said.claim is Claim.MATCH for said in stored), details)


def _stored(predictions: Predictions, position: int) -> _Stored:
    source, entry = predictions.source, predictions.entries[position]
    advice = "name the right field with --field stored_verdict=PATH"
    verdicts = stored_verdicts(entry.record)
    if not verdicts:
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
    answers = [entry.record, *entry.candidates[:1]]
    return _Stored(claim, any(map(stored_error, answers)), entry.record.get("gold_sql"))


def _forget_results(item: Item) -> None:
    """Stored rows and errors are claims too, wherever there is SQL to put them to the test."""
    for answer, prefix in item.answers():
        if _fingerprint(answer.get(prefix + "sql")) is not None:
            for name in (*ANSWER_FIELDS, "given"):
                answer.pop(prefix + name, None)


def _fingerprint(sql: object) -> int | None:
    text = as_unicode(sql) if isinstance(sql, str) else ""
    return None if _core.is_blank(text) else _core.fingerprint(text)


def _has_other_gold(stored: _Stored, record: Record) -> bool:
    return _fingerprint(stored.gold_sql) not in (None, _fingerprint(record.get("gold_sql")))


def _disagreements(
    snapshot: Path, true: Score, stored: Sequence[_Stored], items: Sequence[Item]
) -> list[Disagreement]:
    disputed = [
        at
        for at, question in enumerate(true.per_question)
        if (question.outcome == "match") != (stored[at].claim is Claim.MATCH)
    ]
    if not disputed:
        return []
    explanations = explain(snapshot).questions
    lines = snapshot_records(snapshot)
    details = []
    for at in disputed:
        question, said = true.per_question[at], stored[at]
        other_gold = _has_other_gold(said, items[at].record)
        if question.outcome == "match":
            reason = _why_denied(said, other_gold, question.weakness, lines[at])
            explanation = _DENIALS[reason]
        else:
            reason = explanations[at].cause or question.outcome
            explanation = explanations[at].summary
        claimed = said.claim is Claim.MATCH
        details.append(
            Disagreement(
                question.question_id, claimed, question.outcome, reason, explanation, other_gold
            )
        )
    return details


def _why_denied(stored: _Stored, other_gold: bool, weakness: str | None, line: Record) -> str:
    """The likeliest reason why a harness called a true match wrong: a key of `_DENIALS`."""
    rows = [line.get("gold_rows"), line["candidates"][0].get("rows")]
    is_spelled_apart = None not in rows and repr(rows[0]) != repr(rows[1])
    matching_rules = _exact_matches(line)
    signs = {
        "other_gold": other_gold,
        "stored_gold_error": stored.claim is Claim.GOLD_FAILED,
        "both_empty": weakness == "empty",
        "stored_error": stored.had_error,
        "types_only": "ordered" in matching_rules and is_spelled_apart,
        **{reason: rule in matching_rules for rule, reason in _LIKENESS.items()},
    }
    return next((reason for reason, applies in signs.items() if applies), "rule")


def _exact_matches(line: Record) -> list[str]:
    """The exact rules under which a match stands. What changed SQL returned says nothing of it."""
    answer = line["candidates"][0]
    if "executed_sql" in answer or "gold_executed_sql" in line:
        return []
    others = (gold.get("frozen") for gold in line.get("gold_alternatives") or ())
    golds = list(filter(None, [line.get("gold_frozen"), *others]))
    return [
        rule
        for rule in _LIKENESS
        if any(result_key(gold, rule) == result_key(answer["frozen"], rule) for gold in golds)
    ]
