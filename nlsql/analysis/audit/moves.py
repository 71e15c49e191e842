"""What changed when a snapshot was frozen again, as against corrected gold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nlsql.errors import InputError, StrPath
from nlsql.importers.source import Record, snapshot_records
from nlsql.scoring.score import QuestionOutcome, Score, score
from nlsql.scoring.voting import result_key


@dataclass(frozen=True)
class Move:
    question_id: str
    before: str
    after: str
    changed: Sequence[str]
    """Which of `question`, `evidence`, `gold_sql` and `gold_result` are not as they were."""


@dataclass(frozen=True)
class Moves:
    questions: int
    """The questions that both snapshots have. The other figures are about these."""
    matched_before: int
    matched_after: int
    moved: Sequence[Move]
    """The same question as before, with another outcome."""
    reworded: Sequence[Move]
    """Moved or not. The prediction answers the old wording, so the new verdict says little."""
    gold_result_changed: Sequence[str]
    dropped: Sequence[str]
    """Questions that only the old snapshot has."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def moved_verdicts(old: StrPath, new: StrPath) -> Moves:
    """Joins two frozen snapshots of one run by id, each under the rule that it was frozen with.

    Unlike `compare`, this expects their gold to differ.
    """
    first, second = score(old, per_question=True), score(new, per_question=True)
    before, after = _questions(Path(old), first), _questions(Path(new), second)
    moves = [_move(*before[name], *after[name], second.rule) for name in after if name in before]
    return Moves(
        questions=len(moves),
        matched_before=sum(move.before == "match" for move in moves),
        matched_after=sum(move.after == "match" for move in moves),
        moved=[m for m in moves if m.before != m.after and "question" not in m.changed],
        reworded=[move for move in moves if "question" in move.changed],
        gold_result_changed=[move.question_id for move in moves if "gold_result" in move.changed],
        dropped=[name for name in before if name not in after],
    )


def _questions(snapshot: Path, run: Score) -> dict[str, tuple[QuestionOutcome, Record]]:
    if run.header is None:
        raise InputError("not_frozen", "is not frozen; run nlsql freeze on it", file=snapshot)
    both = zip(run.per_question, snapshot_records(snapshot), strict=True)
    return {question.question_id: (question, record) for question, record in both}


def _move(old: QuestionOutcome, was: Record, new: QuestionOutcome, now: Record, rule: str) -> Move:
    def is_reworded(field: str) -> bool:
        # A run that never recorded the text cannot be said to have had another.
        return field in was and _words(was[field]) != _words(now.get(field))

    differs = {
        "question": is_reworded("question"),
        "evidence": is_reworded("evidence"),
        "gold_sql": old.gold_digest != new.gold_digest,
        "gold_result": _gold_result(was, rule) != _gold_result(now, rule),
    }
    changed = [part for part, is_changed in differs.items() if is_changed]
    return Move(new.question_id, old.outcome, new.outcome, changed)


def _gold_result(record: Record, rule: str) -> str | None:
    """A digest that ignores what the rule ignores."""
    frozen = record.get("gold_frozen")
    return result_key(frozen, rule) if frozen else None


def _words(text: object) -> list[str]:
    return str(text or "").split()
