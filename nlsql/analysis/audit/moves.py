"""What changed when a snapshot was frozen again, as against corrected gold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nlsql import _core
from nlsql.errors import StrPath
from nlsql.freezing.frozen import read_frozen
from nlsql.scoring.score import QuestionOutcome
from nlsql.snapshot.model import Question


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
    first, second = read_frozen(Path(old), "old"), read_frozen(Path(new), "new")
    before, after = ({q.id: (q, judged) for q, judged in run.judged()} for run in (first, second))
    rule = second.score.rule
    moves = [_move(*before[name], *after[name], rule) for name in after if name in before]
    return Moves(
        questions=len(moves),
        matched_before=sum(move.before == "match" for move in moves),
        matched_after=sum(move.after == "match" for move in moves),
        moved=[m for m in moves if m.before != m.after and "question" not in m.changed],
        reworded=[move for move in moves if "question" in move.changed],
        gold_result_changed=[move.question_id for move in moves if "gold_result" in move.changed],
        dropped=[name for name in before if name not in after],
    )


def _move(
    was: Question, old: QuestionOutcome, now: Question, new: QuestionOutcome, rule: str
) -> Move:
    def is_reworded(key: str, before: str | None, after: str | None) -> bool:
        # A run that never recorded the text did not have another. An empty text is in the notes.
        was_recorded = before is not None or key in was.notes
        return was_recorded and (before or "").split() != (after or "").split()

    gold_rows = was.gold.rows, now.gold.rows
    gold_results = {rows and _core.result_class(rule, rows.digests) for rows in gold_rows}
    differs = {
        "question": is_reworded("question", was.text, now.text),
        "evidence": is_reworded("evidence", was.evidence, now.evidence),
        "gold_sql": old.gold_digest != new.gold_digest,
        "gold_result": len(gold_results) > 1,
    }
    return Move(now.id, old.outcome, new.outcome, [part for part in differs if differs[part]])
