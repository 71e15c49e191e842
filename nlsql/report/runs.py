"""Reads all that a report says of one run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_setting
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from nlsql.analysis.diagnosis import Bucket, buckets, main_causes
from nlsql.files.disk import sha256
from nlsql.importers.recorded import recorded
from nlsql.labels.changes import attempts_in, possibly_allowed
from nlsql.labels.counts import Counts
from nlsql.labels.judging import Readiness
from nlsql.labels.tally import Labels, Pair, Tally, tally
from nlsql.scoring.explain import Exhibit, Explanation, exhibits
from nlsql.scoring.score import Score, score
from nlsql.snapshot.file import read_snapshot
from nlsql.snapshot.model import Answer, Question, Snapshot

if TYPE_CHECKING:
    from polars import DataFrame

    from nlsql.analysis.metrics.summary import RunMetrics

SHOWN_ROWS = 25
_QUESTIONS_AT_ONCE = 250


@dataclass(frozen=True)
class ReportedRun:
    snapshot: Path
    sha256: str
    score: Score
    tally: Tally
    counts: Counts
    obstacles: Mapping[str, str]
    causes: Mapping[str, int]
    buckets: Sequence[Bucket]
    measured: "tuple[RunMetrics, DataFrame] | None"
    """Its metrics and its questions' rows, if it records latency, tokens or cost."""

    @property
    def name(self) -> str:
        return self.score.name

    @property
    def is_ready(self) -> bool:
        """The gate refuses to decide on a gold-informed run, whatever its counts."""
        return self.counts.release_ready and not self.score.gold_informed

    @property
    def is_scored(self) -> bool:
        """A ranker's run, or one that was never executed, has no accuracy to show."""
        outcomes = self.score.outcomes
        unjudged = outcomes["undecided"] + outcomes["no_answer"]
        return not outcomes["undecided"] or unjudged < self.score.questions


class ShownAnswer(NamedTuple):
    """One candidate, or a question's lack of any."""

    explanation: Explanation
    exhibit: Exhibit
    verdict: str | None
    """None for an abstention, which makes no pair."""
    pair: Pair | None
    """None if it is allowed, and the gate has nothing to add."""
    gold: Answer
    candidate: Answer


Show = Callable[[Score, Iterable[Sequence[ShownAnswer]]], None]
"""Takes a run's score, and each question's answers in the order of `score.per_question`."""


def read_run(
    name: str,
    path: Path,
    labels: Labels,
    policy: Readiness,
    show: Show,
    *,
    no_rows: bool,
    earlier: ReportedRun | None,
) -> ReportedRun:
    """A question's first answer is the one that decides its outcome. What has failed since the
    `earlier` run is reviewed first.
    """
    snapshot = read_snapshot(path, policy.fields)
    scored = score(snapshot, rule=policy.rule, per_question=True).named(name)
    questions = {question.id: question for question in snapshot.questions}
    verdicts = tally(
        snapshot,
        labels,
        replace_setting(policy, no_rows=no_rows),
        listed=None,
        watched=list(questions),
        per_question=True,
        explains=True,
        baseline=possibly_allowed(attempts_in(earlier.tally)) if earlier else None,
    )
    listed = {(pair.question_id, pair.rank): pair for pair in verdicts.listed}
    firsts: list[Explanation] = []

    def each_question() -> Iterator[Sequence[ShownAnswer]]:
        shown = _exhibits(snapshot, policy, rows=0 if no_rows else SHOWN_ROWS)
        for name, own in groupby(shown, lambda one: one[0].question_id):
            answers = _answers(list(own), questions[name], verdicts.watched.get(name, ()), listed)
            firsts.append(replace(answers[0].explanation, exhibit=None))
            yield answers

    show(scored, each_question())
    counts = Counts.of(verdicts, policy)
    measured = None
    # A file with field names of its own may mean something else by `cost` or `tokens`.
    if not policy.fields and any(map(_has_usage, snapshot.questions)):
        from nlsql.analysis.metrics.summary import measure

        measured = measure(snapshot, scored)
    return ReportedRun(
        snapshot=path,
        sha256=sha256(path),
        score=scored,
        tally=replace(verdicts, listed=(), watched={}),
        counts=counts,
        obstacles=counts.obstacles(policy, to_release=True),
        causes=main_causes(firsts),
        buckets=buckets(firsts),
        measured=measured,
    )


def _has_usage(question: Question) -> bool:
    note = recorded(question) if question.notes else None
    return note is not None and (note.latency_ms, note.tokens, note.cost) != (None, None, None)


def _exhibits(
    snapshot: Snapshot, policy: Readiness, rows: int
) -> Iterator[tuple[Explanation, Exhibit]]:
    """They take far more memory than the page keeps of them, so only a few are held at a time."""
    for start in range(0, len(snapshot.questions), _QUESTIONS_AT_ONCE):
        questions = snapshot.questions[start : start + _QUESTIONS_AT_ONCE]
        part = Snapshot(snapshot.path, snapshot.header, questions)
        yield from exhibits(part, rule=policy.rule, fields={}, rows=rows, candidates=policy.top_k)


def _answers(
    shown: Sequence[tuple[Explanation, Exhibit]],
    question: Question,
    verdicts: Sequence[str],
    listed: Mapping[tuple[str, int], Pair],
) -> list[ShownAnswer]:
    """`verdicts` are those of the question's pairs, by rank."""
    ranks = sorted(exhibit.rank for _, exhibit in shown if exhibit.is_pair)
    verdict_at = dict(zip(ranks, verdicts, strict=False))
    return [
        ShownAnswer(
            explanation,
            exhibit,
            verdict=verdict_at.get(exhibit.rank),
            pair=listed.get((question.id, exhibit.rank)),
            gold=question.golds[exhibit.gold_number],
            candidate=question.candidates[exhibit.rank - 1] if question.candidates else Answer(),
        )
        for explanation, exhibit in shown
    ]
