"""Reads all that a report says of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_setting
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from nlsql.analysis.diagnosis import Bucket, buckets, main_causes
from nlsql.files.disk import sha256
from nlsql.importers.recorded import recorded
from nlsql.labels.changes import attempts_in, possibly_allowed
from nlsql.labels.counts import Counts
from nlsql.labels.judging import Readiness
from nlsql.labels.tally import Pair, Tally, tally
from nlsql.scoring.explain import Exhibit, Explanation, exhibits
from nlsql.scoring.score import Score, score
from nlsql.snapshot.file import read_snapshot
from nlsql.snapshot.model import Answer, Question

if TYPE_CHECKING:
    from polars import DataFrame

    from nlsql.analysis.metrics.summary import RunMetrics

SHOWN_ROWS = 25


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


def read_run(
    name: str,
    path: Path,
    labels: Sequence[Path],
    policy: Readiness,
    *,
    no_rows: bool,
    earlier: ReportedRun | None,
) -> tuple[ReportedRun, list[list[ShownAnswer]]]:
    """The run, and each question's answers in the order of `score.per_question`.

    A question's first answer is the one that decides its outcome. What has failed since the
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
    rows = 0 if no_rows else SHOWN_ROWS
    shown = exhibits(snapshot, rule=policy.rule, fields={}, rows=rows, candidates=policy.top_k)
    answers = _answers(shown, verdicts, questions)
    firsts = [own[0].explanation for own in answers]
    counts = Counts.of(verdicts, policy)
    measured = None
    # A file with field names of its own may mean something else by `cost` or `tokens`.
    if not policy.fields and any(map(_has_usage, snapshot.questions)):
        from nlsql.analysis.metrics.summary import measure

        measured = measure(snapshot, scored)
    run = ReportedRun(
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
    return run, answers


def _has_usage(question: Question) -> bool:
    note = recorded(question) if question.notes else None
    return note is not None and (note.latency_ms, note.tokens, note.cost) != (None, None, None)


def _answers(
    shown: Sequence[tuple[Explanation, Exhibit]], verdicts: Tally, questions: Mapping[str, Question]
) -> list[list[ShownAnswer]]:
    listed = {(pair.question_id, pair.rank): pair for pair in verdicts.listed}
    pending = {name: iter(own) for name, own in verdicts.watched.items()}
    paired = sorted((one.question_id, one.rank) for one, exhibit in shown if exhibit.is_pair)
    verdict_at = {(name, rank): next(pending[name]) for name, rank in paired}
    answers: dict[str, list[ShownAnswer]] = {}
    for explanation, exhibit in shown:
        question = questions[name := explanation.question_id]
        answer = ShownAnswer(
            explanation,
            exhibit,
            verdict=verdict_at.get((name, exhibit.rank)),
            pair=listed.get((name, exhibit.rank)),
            gold=question.golds[exhibit.gold_number],
            candidate=question.candidates[exhibit.rank - 1] if question.candidates else Answer(),
        )
        answers.setdefault(name, []).append(answer)
    return list(answers.values())
