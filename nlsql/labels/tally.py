"""The verdicts on a run's pairs. The join itself is in Rust."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from nlsql import _core
from nlsql.errors import warn, warn_guessed_encoding
from nlsql.labels.judging import Judging, Vocabulary
from nlsql.names import pairs
from nlsql.snapshot.header import Header
from nlsql.wording import count, some

if TYPE_CHECKING:
    from nlsql.snapshot.model import Snapshot

VERDICTS = ("allowed", "rejected", "no_data", "unlabelled")

REASONS = {
    "label": "labelled",
    "reworded": "labelled in other words",
    "carry_over": "same result as a labelled pair",
    "judge": "model-labelled",
    "match": "matches the gold",
    "accepted": "differs only in accepted ways",
    "mismatch": "differs from the gold",
    "weak_empty": "weak match: no values",
    "weak_no_table": "weak match: reads no table",
    "weak_duplicates": "weak match: duplicates differ",
    "weak_order": "weak match: order differs",
    "weak_zero": "weak match: only zeros",
    "weak_tolerance": "weak match: numbers differ",
    "suspect": "suspect match: differs on other data",
    "error": "failed",
    "timeout": "timed out",
    "write": "tries to write",
    "expected_kind": "refuses or asks, as it must",
    "other_kind": "not the expected kind of reply",
    "unknown_kind": "cannot tell what kind of reply it is",
    "not_refused": "answers what it must refuse",
    "no_sql": "gives no SQL",
    "forbidden_read": "reads what it must not",
    "missing_read": "does not read what it must",
    "unknown_reads": "cannot tell what it reads",
    "gold_error": "the gold failed",
    "undecided": "no results to compare",
    "no_label": "no label",
    "stale_label": "stale label",
    "disputed": "labels on the same result disagree",
    "contradicted": "labels on the same query disagree",
    "audit": "drawn for an audit",
}
"""What a verdict rests on, or why a pair has none."""


class LabelReading(Struct, frozen=True):
    """How the core is to read files of labels."""

    vocabulary: Vocabulary
    require_severity: bool
    rules: int
    keeps_notes: bool


class VerdictPolicy(Struct, frozen=True):
    """The choices that change which verdict a pair gets."""

    rules_version: int
    labels_only: bool
    accept: Sequence[str]
    accept_weak: bool
    reject_mismatch: bool
    stale_on_result_change: bool
    carry_over: bool
    trust_judge: bool
    top_k: int | None


class Listing(Struct, frozen=True, kw_only=True):
    """What a tally gives besides its counts."""

    limit: int | None
    """How many pairs of each verdict to list; `None` for all."""
    watched: Sequence[str]
    per_question: bool
    explains: bool
    no_rows: bool
    baseline: Mapping[str, Sequence[int]]
    queues: bool


class Decision(Struct, frozen=True):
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
    expect: str | None
    earlier_questions: Sequence[str]
    is_repeat: bool
    kind: str | None
    text: str | None
    """The reply's prose."""
    detail: str | None
    """What it reads that it must not, what it fails to read, or why that is not known."""
    is_new: bool
    """The baseline had nothing against its question, and did not give this unlabelled answer."""
    is_private: bool
    """Its rows and its prose may hold what the suite forbids."""
    goes_by_result: bool
    """Its rows are evidence enough, so a verdict on the same rows can stand for it."""
    difference: str | None
    """How its result differs from the gold's. This and the rest need a tally that `explains`."""
    note: str | None
    labelled_by: str | None
    would_accept: Sequence[str]
    """The fewest and tightest further words of `accept` that would allow it, if any would."""
    repeats: tuple[int, int] | None = None
    """In a queue to review: how many repeats gave this answer, of how many."""
    audit: str | None = None
    """In a sample of a model's labels: the mark for its `nlsql_audit` cell."""

    @property
    def why(self) -> str:
        return f"{REASONS[self.reason]}: {self.detail}" if self.detail else REASONS[self.reason]


Attempt = Sequence[tuple[str, int]]
"""The pairs that came of asking a question once: none, if the system abstained. Each is its
verdict, and a number that is equal for the same answer in another run."""


class Standing(Struct, frozen=True):
    """How one question's pairs fared."""

    question_id: str
    asked: int
    """Equal for the same wording and gold in another run."""
    attempts: Sequence[Attempt]


class StrayLabels(Struct, frozen=True):
    """Labels for questions that the run does not have."""

    count: int
    example_ids: Sequence[str]
    respelled_id: str | None
    """The id of a question whose labels seem to stand under another spelling of it."""


class AuditRow(Struct, frozen=True):
    """A row of a labels file that was drawn for an audit."""

    file: str
    line: int
    mark: str
    verdict: str | None
    """A person's, if there is one yet."""


class Tally(Struct, frozen=True):
    header: Header | None
    signature: str
    gold_informed: bool
    questions: int
    abstained: int
    unworded: int
    """The labelled questions that have a gold but no text."""
    widest: int
    """The most pairs that any one question has."""
    decisions: Sequence[tuple[Decision, int]]
    listed: Sequence[Pair]
    """Pairs that are not allowed, are model-labelled or have a changed result; the urgent first."""
    unlabelled: Sequence[Pair]
    """If the tally `queues`: every unlabelled pair, the urgent first."""
    lost: frozenset[str]
    """If the tally `queues`: the questions that have a pair which is rejected or `no_data`."""
    would_accept: Sequence[tuple[Sequence[str], int]]
    """Each `Pair.would_accept` among all the open pairs, with their number; the commonest first."""
    lacking_ties: int
    """The questions that accept `ties`, and for which none were looked for."""
    unknown_words: Sequence[tuple[str, int, str]]
    """The file, line and cause of the first unknown word in each labels file's `accept` column."""
    watched: Mapping[str, Sequence[str]]
    standings: Sequence[Standing]
    """Those of the repeated questions, or of all if that was asked for."""
    strays: StrayLabels
    model_labels: int
    """How many of the labels a model gave, whether they count or not."""
    allowed_by_judge: Mapping[str, int]
    """How many pairs each model's labels allow."""
    audited: Sequence[AuditRow]
    guessed_encodings: Sequence[tuple[str, str]]
    """Each labels file that is not Unicode, with the encoding that it was read in."""

    def number(self, **wanted: object) -> int:
        """How many pairs have a decision with these fields."""
        return sum(
            pairs
            for decision, pairs in self.decisions
            if all(getattr(decision, name) == value for name, value in wanted.items())
        )

    def on_models(self, *, is_trusted: bool) -> list[str]:
        """What every report says where there are a model's labels."""
        if not self.model_labels:
            return []
        if not is_trusted:
            labels = count(self.model_labels, "model-labelled row")
            return [f"Not counted without --trust-judge: {labels}."]
        pairs, allowed = self.number(reason="judge"), sum(self.allowed_by_judge.values())
        return [
            f"Model-labelled: {pairs:,} of {count(self.number(), 'pair')} ({allowed:,} allowed)."
        ]

    def why(self, verdict: str) -> str:
        """What the pairs with this verdict rest on, the commonest first."""
        reasons = Counter[str]()
        for decision, number in self.decisions:
            if decision.verdict == verdict:
                reasons[decision.reason] += number
        return ", ".join(f"{REASONS[reason]} ({n:,})" for reason, n in reasons.most_common())


Labels = Sequence[Path] | _core.LabelFiles
"""Paths are read by each tally that is given them. What `label_files` makes is read only once."""


def label_files(
    paths: Sequence[Path],
    judging: Judging,
    *,
    require_severity: bool = False,
    explains: bool = False,
    rules_version: int = _core.RULES_VERSION,
) -> _core.LabelFiles:
    """Labels for several tallies. If any of those `explains`, the reviewers' notes are kept."""
    reading = LabelReading(judging.vocabulary(), require_severity, rules_version, explains)
    return _core.LabelFiles(paths, reading)


def tally(
    responses: "Path | Snapshot",
    labels: Labels,
    judging: Judging,
    *,
    listed: int | None,
    watched: Sequence[str] = (),
    per_question: bool = False,
    explains: bool = False,
    queues: bool = False,
    baseline: Mapping[str, Sequence[int]] | None = None,
    rules_version: int = _core.RULES_VERSION,
) -> Tally:
    """Decides every pair, and lists up to `listed` of each verdict (`None`: all).

    `baseline` is what `changes.possibly_allowed` gives for an earlier run. New failures are then
    listed first. A tally that `queues` has all that `queue.queue_in` needs.
    """
    if not isinstance(labels, _core.LabelFiles):
        labels = label_files(labels, judging, explains=explains, rules_version=rules_version)
    listing = Listing(
        limit=listed,
        watched=watched,
        per_question=per_question,
        explains=explains,
        no_rows=judging.no_rows,
        baseline=baseline or {},
        queues=queues,
    )
    policy = VerdictPolicy(
        rules_version=rules_version,
        labels_only=judging.labels_only,
        accept=judging.accept,
        accept_weak=judging.accept_weak,
        reject_mismatch=judging.on_mismatch == "rejected",
        stale_on_result_change=judging.stale_on_result_change,
        carry_over=judging.carry_over,
        trust_judge=judging.trust_judge,
        top_k=judging.top_k,
    )
    verdicts = _core.tally(
        responses,
        labels,
        rule=judging.rule,
        policy=policy,
        fields=pairs(judging.fields),
        listing=listing,
    )
    for path, encoding in verdicts.guessed_encodings:
        warn_guessed_encoding(path, encoding)
    for path, line, cause in verdicts.unknown_words:
        warn(f"{path}:{line}: unknown words in the accept column count for nothing: {cause}")
    if verdicts.lacking_ties:
        from nlsql.snapshot.model import path_of  # The gate must start quickly.

        warn(
            f"{path_of(responses)} has no record of tied rows for "
            f"{count(verdicts.lacking_ties, 'question')}, so their ties cannot be accepted; "
            "freeze it with --accept ties"
        )
    _warn_of_strays(verdicts.strays)
    warn_of_unworded(verdicts.unworded)
    return verdicts


def warn_of_unworded(questions: int) -> None:
    if questions:
        warn(
            f"the gold has no question text for {count(questions, 'question')}, whose "
            "labels cannot go stale when a question is reworded; add a question field to the gold"
        )


def _warn_of_strays(strays: StrayLabels) -> None:
    if strays.count:
        respelled = strays.respelled_id
        hint = f"; a spreadsheet may have changed the id {respelled}" if respelled else ""
        warn(
            f"{count(strays.count, 'label')} for unknown questions, such as "
            f"{some(strays.example_ids)}{hint}"
        )
