"""A snapshot's accuracy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from nlsql import _core
from nlsql.errors import StrPath, warn
from nlsql.files.disk import stem
from nlsql.names import Names, pairs
from nlsql.scoring.statistics import clustered_interval, wilson_interval
from nlsql.snapshot.header import Header
from nlsql.snapshot.model import Snapshot, path_of
from nlsql.wording import count

OUTCOMES = (
    "match",
    "mismatch",
    "pred_error",
    "pred_timeout",
    "no_answer",
    "gold_error",
    "undecided",
)
WEAKNESSES = ("empty", "no_table", "duplicates", "order", "zero", "tolerance")
SLICES = ("difficulty", "database", "dialect", "tag")

_DIFFICULTIES = ("simple", "easy", "moderate", "medium", "challenging", "hard", "extra")


@dataclass(frozen=True)
class Accuracy:
    questions: int
    matched: int
    """A repeated question counts only if it matches every time."""
    repeats: Sequence[tuple[int, int]] = field(default=(), kw_only=True)
    """The matches and the tries of each question that was repeated."""

    @property
    def accuracy(self) -> float:
        """The mean over repeats, in which every question has the same weight."""
        partly = sum(matches / tries for matches, tries in self.repeats if matches < tries)
        return (self.matched + partly) / self.questions

    @property
    def every_time(self) -> float:
        """The share of questions that match in every repeat."""
        return self.matched / self.questions

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson interval, with a question's repeats as one cluster."""
        if not self.repeats:
            return wilson_interval(self.matched, self.questions)
        right = self.matched - sum(matches == tries for matches, tries in self.repeats)
        wrong = self.questions - len(self.repeats) - right
        counts = [*self.repeats, *[(1, 1)] * right, *[(0, 1)] * wrong]
        weight = min(tries for _, tries in counts)
        return clustered_interval([(matches * weight / tries, weight) for matches, tries in counts])

    def to_dict(self) -> dict[str, Any]:
        return {
            "questions": self.questions,
            "matched": self.matched,
            "accuracy": self.accuracy,
            "interval": list(self.interval),
            **({"every_time": self.every_time} if self.repeats else {}),
        }


class QuestionOutcome(NamedTuple):
    question_id: str
    outcome: str
    """Of its first candidate, or of the worst of its repeats."""
    weakness: str | None
    """Why a match is weak, if it is."""
    suspect: bool
    """A probe has found data on which this match differs from the gold."""
    score: float
    slices: Sequence[Sequence[str]]
    gold_digest: str
    wording_digest: str
    gold_rows_digest: str | None
    repeats: Sequence[str] = ()
    """Each one's outcome, if it was repeated."""
    suspect_repeats: int = 0

    def share(self, *outcomes: str) -> Fraction:
        """How much of the time it has one of these outcomes."""
        tries = self.repeats or [self.outcome]
        return Fraction(sum(outcome in outcomes for outcome in tries), len(tries))


def is_flaky(repeats: Sequence[str]) -> bool:
    """Whether some of these outcomes are matches, and some are not."""
    return 0 < repeats.count("match") < len(repeats)


class OutcomeCounts(msgspec.Struct, frozen=True):
    """What the core counts in a snapshot. What never occurs is left out."""

    header: Header | None
    rule: str
    signature: str
    gold_informed: bool
    total: float | None
    """The sum of the questions' scores, under a graded rule."""
    outcomes: dict[str, int]
    weak: dict[str, int]
    suspect: int
    unknown_kind: int
    slices: dict[str, dict[str, tuple[int, int]]]
    """By kind of slice, then by value: the questions and the matches."""
    questions: list[QuestionOutcome]
    """The repeated ones, or all if that was asked for."""


@dataclass(frozen=True)
class Score(Accuracy):
    name: str
    rule: str
    signature: str
    """Two scores are comparable when their signatures are equal."""
    gold_informed: bool
    """The gold had a part in choosing the answers, so the score is only an upper bound."""
    score: float | None
    """The mean score under a graded rule. What is no match or mismatch scores 0."""
    outcomes: Mapping[str, int]
    weak: Mapping[str, int]
    """The weak matches, by cause. They are among `matched`."""
    suspect: int
    """The matches that a probe has shown to be luck. They are among `matched`."""
    slices: Mapping[str, Mapping[str, Accuracy]]
    frozen: Header | None
    """How the run was frozen; `None` for a plain snapshot."""
    per_question: Sequence[QuestionOutcome]
    """Empty unless asked for."""
    repeated: Sequence[QuestionOutcome] = ()
    unknown_kind: int = 0
    """The undecided questions that expect a refusal or a question back."""

    @property
    def flaky(self) -> list[QuestionOutcome]:
        return [question for question in self.repeated if is_flaky(question.repeats)]

    @property
    def header(self) -> Mapping[str, Any] | None:
        """A frozen snapshot's first line, as JSON has it."""
        line: Mapping[str, Any] | None = msgspec.json.decode(msgspec.json.encode(self.frozen))
        return line

    @property
    def missing(self) -> int:
        """Questions of the gold that the run leaves out. They are not among `questions`."""
        return len(self.frozen.missing) if self.frozen else 0

    @property
    def without_suspects(self) -> Accuracy:
        """The accuracy if no suspect match is right."""
        sure = [
            (q.repeats.count("match") - q.suspect_repeats, len(q.repeats)) for q in self.repeated
        ]
        return Accuracy(self.questions, self.matched - self.suspect, repeats=tuple(sure))

    def named(self, name: str) -> Self:
        return replace(self, name=name)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "signature": self.signature,
            "rule": self.rule,
            "gold_informed": self.gold_informed,
            **super().to_dict(),
            **({} if self.score is None else {"score": self.score}),
            **({"flaky": [q.question_id for q in self.flaky]} if self.repeats else {}),
            "missing": self.missing,
            "outcomes": dict(self.outcomes),
            "weak": dict(self.weak),
            "suspect": self.suspect,
            "without_suspects": self.without_suspects.to_dict(),
            "slices": {
                kind: {value: part.to_dict() for value, part in parts.items()}
                for kind, parts in self.slices.items()
            },
        }


def score(
    snapshot: StrPath | Snapshot,
    *,
    rule: str | None = None,
    per_question: bool = False,
    fields: Names | None = None,
) -> Score:
    """Judges each question's first candidate, or all of its repeats, with no database.

    `rule` defaults to the one that the run was frozen with. `fields` maps our field names to those
    of a plain snapshot. The file is read as a stream: only `per_question` takes much memory.
    """
    counted = _core.score(
        snapshot, rule=rule, per_question=per_question, fields=pairs(fields or {})
    )
    outcomes = {outcome: counted.outcomes.get(outcome, 0) for outcome in OUTCOMES}
    questions = sum(outcomes.values())
    repeated = [question for question in counted.questions if question.repeats]
    repeats = [(question.repeats.count("match"), len(question.repeats)) for question in repeated]
    by_slice: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for question, tries in zip(repeated, repeats, strict=True):
        for kind, value in question.slices:
            by_slice.setdefault((kind, value), []).append(tries)
    return Score(
        questions=questions,
        matched=outcomes["match"],
        repeats=tuple(repeats),
        name=stem(path_of(snapshot)),
        rule=counted.rule,
        signature=counted.signature,
        gold_informed=counted.gold_informed,
        score=counted.total and counted.total / questions,
        outcomes=outcomes,
        weak={weakness: counted.weak.get(weakness, 0) for weakness in WEAKNESSES},
        suspect=counted.suspect,
        slices={
            kind: {
                value: Accuracy(*parts[value], repeats=by_slice.get((kind, value), ()))
                for value in sorted(parts, key=slice_order)
            }
            for kind in SLICES
            for parts in [counted.slices.get(kind, {})]
        },
        frozen=counted.header,
        per_question=counted.questions if per_question else [],
        repeated=tuple(repeated),
        unknown_kind=counted.unknown_kind,
    )


def score_all(
    snapshots: Sequence[Path | Snapshot], *, rule: str | None = None, per_question: bool = False
) -> list[Score]:
    """Scores each under a name of its own, and warns of what makes a score look too low."""
    paths = list(map(path_of, snapshots))
    scores = [score(snapshot, rule=rule, per_question=per_question) for snapshot in snapshots]
    for path, run in zip(paths, scores, strict=True):
        if failed := run.outcomes["gold_error"]:
            warn(
                f"{path}: the gold itself fails on {count(failed, 'question')}, which no answer "
                "can match; check the gold's dialect, the databases and the time limit"
            )
        if unknown := run.unknown_kind:
            warn(
                f"{path}: cannot tell whether the reply to {count(unknown, 'question')} refuses "
                "or asks back; add kind to each reply, or patterns to the suite"
            )
        if undecided := run.outcomes["undecided"] - unknown:
            advice = (
                "its rows were not all kept (see --keep-rows), or it cannot tell"
                if run.frozen
                else "nlsql freeze executes SQL that has no rows yet"
            )
            warn(f"{path}: {run.rule} leaves {count(undecided, 'question')} undecided; {advice}")
    return [run.named(name) for run, name in zip(scores, run_names(paths), strict=True)]


def run_names(snapshots: Sequence[Path]) -> list[str]:
    """Each file's stem, with its folder and then its suffix where two would share a name."""
    choices = [
        (stem(path), (path.parent / stem(path)).as_posix(), path.as_posix()) for path in snapshots
    ]
    users = Counter(choice for names in choices for choice in enumerate(names))
    return [
        next((name for at, name in enumerate(names) if users[at, name] == 1), names[-1])
        for names in choices
    ]


def slice_order(value: str) -> tuple[int, str]:
    """Difficulties from easy to hard, and anything else by name."""
    known = value in _DIFFICULTIES
    return (_DIFFICULTIES.index(value) if known else len(_DIFFICULTIES), value)
