"""Reads all that a report says of one run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from nlsql.analysis.diagnosis import Bucket, Diagnosis, buckets
from nlsql.errors import InputError
from nlsql.files.disk import sha256
from nlsql.importers.recorded import recorded
from nlsql.importers.source import Record, snapshot_records
from nlsql.labels.counts import Counts
from nlsql.labels.judging import Readiness
from nlsql.labels.tally import Pair, Tally, tally
from nlsql.scoring.explain import Exhibit, Explained, Explanation, exhibits
from nlsql.scoring.score import Score, score

SHOWN_ROWS = 25


@dataclass(frozen=True)
class Run:
    snapshot: Path
    sha256: str
    score: Score
    tally: Tally
    counts: Counts
    obstacles: Mapping[str, str]
    causes: Mapping[str, int]
    buckets: Sequence[Bucket]
    has_usage: bool
    """It records latency, tokens or cost."""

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


class Answer(NamedTuple):
    """One candidate, or a question's lack of any."""

    explanation: Explanation
    exhibit: Exhibit
    verdict: str | None
    """None for an abstention, which makes no pair."""
    pair: Pair | None
    """None if the gate has nothing to say against it."""
    gold_columns: object
    columns: object
    counterexample: object
    """Like the columns, as the snapshot has it: the core does not check these."""


def read_run(
    name: str, snapshot: Path, labels: Sequence[Path], policy: Readiness, *, no_rows: bool
) -> tuple[Run, list[list[Answer]]]:
    """The run, and each question's answers in the order of `score.per_question`."""
    scored = score(snapshot, rule=policy.rule, per_question=True, fields=policy.fields)
    ids = [question.question_id for question in scored.per_question]
    verdicts = tally(snapshot, labels, policy, listed=None, watched=ids)
    shown = exhibits(
        snapshot,
        rule=policy.rule,
        fields=policy.fields,
        rows=0 if no_rows else SHOWN_ROWS,
        candidates=policy.top_k,
    )
    records = dict(zip(ids, _records(snapshot, policy), strict=False))
    answers = _answers(shown, verdicts, records)
    firsts = [own[0].explanation for own in answers]
    counts = Counts.of(verdicts, policy)
    run = Run(
        snapshot=snapshot,
        sha256=sha256(snapshot),
        score=replace(scored, name=name),
        tally=verdicts._replace(listed=(), watched={}),
        counts=counts,
        obstacles=counts.obstacles(policy, to_release=True),
        causes=Diagnosis([Explained(name, firsts)], ()).causes,
        buckets=buckets(firsts),
        has_usage=any(map(_has_usage, records.values())),
    )
    return run, answers


def _records(snapshot: Path, policy: Readiness) -> Sequence[Record]:
    """None for a TREC run, or for a file with field names of its own: only the core reads those."""
    try:
        return () if policy.fields else snapshot_records(snapshot)
    except InputError:
        return ()


def _has_usage(record: Record) -> bool:
    note = recorded(record)
    return any(amount is not None for amount in (note.latency_ms, note.tokens, note.cost))


def _answers(
    shown: Iterable[tuple[Explanation, Exhibit]], verdicts: Tally, records: Mapping[str, Record]
) -> list[list[Answer]]:
    listed = {(pair.question_id, pair.rank): pair for pair in verdicts.listed}
    pending = {name: iter(own) for name, own in verdicts.watched.items()}
    answers: dict[str, list[Answer]] = {}
    for explanation, exhibit in shown:
        name = explanation.question_id
        record = records.get(name)
        candidate = _inside(record, "candidates", exhibit.rank - 1)
        other_gold = ("gold_alternatives", exhibit.gold_number - 1, "frozen")
        answer = Answer(
            explanation,
            exhibit,
            verdict=None if exhibit.is_abstention else next(pending[name]),
            pair=listed.get((name, exhibit.rank)),
            gold_columns=_inside(
                record, *(other_gold if exhibit.gold_number else ["gold_frozen"]), "columns"
            ),
            columns=_inside(candidate, "frozen", "columns"),
            counterexample=_inside(candidate, "suspect") if explanation.suspect else None,
        )
        answers.setdefault(name, []).append(answer)
    return list(answers.values())


def _inside(value: Any, *path: str | int) -> object:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
