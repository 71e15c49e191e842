"""How each question fared by verdict: over repeats, and from one run to the next."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from nlsql import _core
from nlsql.errors import InputWarning
from nlsql.labels.judging import Judging
from nlsql.labels.tally import Attempt, Labels, Tally, tally
from nlsql.wording import count, some

Attempts = Mapping[str, Sequence[Attempt]]
"""By question id: one attempt for each time that the question was asked."""


def attempts_in(tally: Tally) -> Attempts:
    """A tally has every question only if it was made with `per_question`."""
    return {standing.question_id: standing.attempts for standing in tally.standings}


def earlier_attempts(
    run: Path, labels: Labels, judging: Judging, rules_version: int = _core.RULES_VERSION
) -> Attempts:
    """Those of a baseline, under today's labels."""
    # Labels for the questions that were added since are no strays.
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        return attempts_in(
            tally(run, labels, judging, listed=0, per_question=True, rules_version=rules_version)
        )


def is_allowed(attempt: Attempt) -> bool:
    """It gave an answer, and every pair of it is allowed."""
    return bool(attempt) and all(verdict == "allowed" for verdict, _ in attempt)


def possibly_allowed(run: Attempts) -> dict[str, list[int]]:
    """The questions that nothing is known against, each with its unlabelled answers."""
    return {
        name: [answer for verdict, answer in _pairs(attempts) if verdict == "unlabelled"]
        for name, attempts in run.items()
        if all(attempts) and all(v in ("allowed", "unlabelled") for v, _ in _pairs(attempts))
    }


def _pairs(attempts: Iterable[Attempt]) -> Iterable[tuple[str, int]]:
    return (pair for attempt in attempts for pair in attempt)


class Changes(NamedTuple):
    """The ids of the questions that changed. None is in two lists."""

    new_failures: Sequence[str]
    fixed: Sequence[str]
    added: Sequence[str]
    removed: Sequence[str]

    @classmethod
    def between(cls, old: Attempts, new: Attempts) -> Self:
        """The core says what a new failure is, since it lists those pairs first."""
        was_good = possibly_allowed(old)
        was_bad = (name for name in new if name in old and name not in was_good)
        return cls(
            new_failures=_core.new_failures(was_good, list(new.items())),
            fixed=[name for name in was_bad if all(map(is_allowed, new[name]))],
            added=[name for name in new if name not in old],
            removed=[name for name in old if name not in new],
        )

    def summary(self) -> str:
        """Such as `1 new failure (q7), 2 fixed (q1, q2), 0 added, 0 removed`."""
        words = [count(len(self.new_failures), "new failure")]
        words += [f"{len(getattr(self, kind)):,} {kind}" for kind in self._fields[1:]]
        listed = zip(words, self, strict=True)
        return ", ".join(f"{text} ({some(names)})" if names else text for text, names in listed)
