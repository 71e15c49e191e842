"""What a sampled reply earns, whichever trainer asks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from textwrap import shorten
from typing import Any, NamedTuple

from nlsql.errors import InputError, warn
from nlsql.rewards.scorer import Reward, Scorer, golds_in
from nlsql.rewards.turns import Turns

Sample = tuple[Any, Any, object]
"""A database's id, the gold and the reply, as a trainer's data set holds them."""

_UNSCORED = ("gold_error", "undecided")

_ENOUGH_TO_TELL = 10
"""Public data sets have a few broken golds. This many, and none that works, is a wrong set-up."""


class _Question(NamedTuple):
    db_id: str | None
    golds: tuple[str, ...]
    replies: list[object]

    @property
    def place(self) -> str:
        return f" on {self.db_id}" if self.db_id else ""


class SampleScorer:
    """Scores a trainer's samples, and tells a broken gold from a broken set-up."""

    def __init__(self, scorer: Scorer, turns: Turns, db_column: str) -> None:
        self._scorer, self._turns, self._db_column = scorer, turns, db_column
        self._working_databases: set[str | None] = set()
        self._failed_golds: dict[str | None, set[tuple[str, ...]]] = defaultdict(set)

    def score(self, samples: Iterable[Sample]) -> list[Reward]:
        """A reward for each sample, and a warning for each question that has one unscored."""
        questions = _questions(samples)
        judged = list(zip(questions, self._run(questions), strict=True))
        self._working_databases.update(
            question.db_id for question, rewards in judged if rewards[0].outcome != "gold_error"
        )
        for question, rewards in judged:
            if unscored := [reward for reward in rewards if reward.outcome in _UNSCORED]:
                self._refuse_if_no_gold_works(question, unscored[0])
                _warn_of(question, unscored[0])
        return [reward for _, rewards in judged for reward in rewards]

    def _run(self, questions: Sequence[_Question]) -> list[list[Reward]]:
        try:
            with self._turns.taken(sum(len(question.replies) for question in questions)):
                return self._scorer.score_batch(questions)
        except InputError as error:
            if error.reason != "missing_database" or None not in error.details.get("databases", ()):
                raise
            cause = f"a sample has no {self._db_column}; add its database there, or set db_column"
            raise InputError("missing_database", cause, option="db_column") from error

    def _refuse_if_no_gold_works(self, question: _Question, reward: Reward) -> None:
        if question.db_id in self._working_databases:
            return
        failed = self._failed_golds[question.db_id]
        failed.add(question.golds)
        if len(failed) >= _ENOUGH_TO_TELL:
            cause = (
                f"all {len(failed):,} golds so far have failed{question.place}, the last with: "
                f"{reward.error}. Check that db has the gold's tables, and that the gold is SQL in "
                "its dialect"
            )
            raise InputError("every_gold_fails", cause, questions=len(failed))


def earned(reward: Reward) -> float | None:
    """`None` where the verdict says nothing of the model."""
    if reward.outcome in _UNSCORED:
        return None
    # `SELECT 42` may be right, but a model that is paid for it learns to guess.
    return 0.0 if reward.weakness == "no_table" else reward.score


def _questions(samples: Iterable[Sample]) -> list[_Question]:
    """A question's samples come one after another, and cost less as one group."""
    plain = (
        (None if db_id is None else str(db_id), tuple(golds_in(gold)), reply)
        for db_id, gold, reply in samples
    )
    return [
        _Question(db_id, golds, [reply for _, _, reply in own])
        for (db_id, golds), own in groupby(plain, key=itemgetter(0, 1))
    ]


def _warn_of(question: _Question, reward: Reward) -> None:
    """Python shows each text once, so later epochs add nothing to the log."""
    why = f"failed ({reward.error})" if reward.outcome == "gold_error" else "cannot be compared"
    gold = shorten(question.golds[0], 200)
    warn(f"replies are unscored, because their gold {why}{question.place}: {gold}")
