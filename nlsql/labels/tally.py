"""The verdicts on a run's pairs. The join itself is in Rust."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nlsql import _core
from nlsql.errors import warn, warn_guessed_encoding
from nlsql.labels.judging import Judging
from nlsql.names import pairs
from nlsql.wording import count, some

VERDICTS = ("allowed", "rejected", "no_data", "unlabelled")

REASONS = {
    "label": "labelled",
    "carry_over": "same result as a labelled pair",
    "match": "matches the gold",
    "mismatch": "differs from the gold",
    "weak_empty": "weak match: no values",
    "weak_no_table": "weak match: reads no table",
    "weak_duplicates": "weak match: duplicates differ",
    "weak_order": "weak match: order differs",
    "suspect": "suspect match: differs on other data",
    "error": "failed",
    "timeout": "timed out",
    "write": "tries to write",
    "gold_error": "the gold failed",
    "undecided": "no results to compare",
    "no_label": "no label",
    "stale_label": "stale label",
    "disputed": "labels on the same result disagree",
}
"""What a verdict rests on, or why a pair has none."""


class Decision(NamedTuple):
    verdict: str
    reason: str
    severity: str | None
    result_changed: bool


class Pair(NamedTuple):
    """A pair, with all that a reviewer needs to judge it."""

    question_id: str
    rank: int
    candidate_id: str | None
    sql: str | None
    verdict: str
    reason: str
    severity: str | None
    result_changed: bool
    db_id: str | None
    question: str | None
    evidence: str | None
    gold_sql: str | None
    result: str
    gold_result: str
    seen: str


class Tally(NamedTuple):
    header: Mapping[str, Any] | None
    signature: str
    gold_informed: bool
    questions: int
    abstained: int
    widest: int
    """The most pairs that any one question has."""
    decisions: Mapping[Decision, int]
    listed: Sequence[Pair]
    """Pairs that are not allowed, or whose result has changed. The most urgent come first."""
    watched: Mapping[str, Sequence[str]]
    unknown_labels: int

    def number(self, **wanted: object) -> int:
        """How many pairs have a decision with these fields."""
        return sum(
            pairs
            for decision, pairs in self.decisions.items()
            if all(getattr(decision, name) == value for name, value in wanted.items())
        )

    def why(self, verdict: str) -> str:
        """What the pairs with this verdict rest on, the commonest first."""
        reasons = Counter[str]()
        for decision, number in self.decisions.items():
            if decision.verdict == verdict:
                reasons[decision.reason] += number
        return ", ".join(f"{REASONS[reason]} ({n:,})" for reason, n in reasons.most_common())


def tally(
    responses: Path,
    labels: Sequence[Path],
    judging: Judging,
    *,
    listed: int | None,
    require_severity: bool = False,
    watched: Sequence[str] = (),
) -> Tally:
    """Decides every pair, and lists up to `listed` of each verdict (`None`: all)."""
    switches = ("labels_only", "accept_weak", "stale_on_result_change", "carry_over", "top_k")
    policy = {name: getattr(judging, name) for name in switches}
    options = {
        "rule": judging.rule,
        "policy": {**policy, "reject_mismatch": judging.on_mismatch == "rejected"},
        "fields": pairs(judging.fields),
        "vocabulary": judging.vocabulary(),
        "require_severity": require_severity,
        "listed": listed,
        "watched": list(watched),
    }
    raw = json.loads(_core.tally(responses, labels, json.dumps(options)))
    for path, encoding in raw["guessed_encodings"]:
        warn_guessed_encoding(path, encoding)
    _warn_of_strays(raw["strays"])
    return Tally(
        header=raw["header"],
        signature=raw["signature"],
        gold_informed=raw["gold_informed"],
        questions=raw["questions"],
        abstained=raw["abstained"],
        widest=raw["widest"],
        decisions={Decision(**decision): pairs for decision, pairs in raw["decisions"]},
        listed=[Pair(**pair) for pair in raw["pairs"]],
        watched=raw["watched"],
        unknown_labels=raw["strays"]["count"],
    )


def _warn_of_strays(strays: Mapping[str, Any]) -> None:
    if strays["count"]:
        respelled = strays["respelled_id"]
        hint = f"; a spreadsheet may have changed the id {respelled}" if respelled else ""
        warn(
            f"{count(strays['count'], 'label')} for unknown questions, such as "
            f"{some(strays['example_ids'])}{hint}"
        )
