"""How steadily the questions pass, when each is asked several times."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from nlsql.labels.changes import Attempts, is_allowed
from nlsql.wording import count, percent, some

if TYPE_CHECKING:
    from nlsql.scoring.score import Accuracy


class Repeats(NamedTuple):
    """A repeat passes if it gives an answer, and every pair of it is allowed."""

    passes: "Accuracy"
    flaky: Sequence[str]
    """The questions of which some repeats pass, and some do not."""

    @classmethod
    def of(cls, run: Attempts) -> Self | None:
        """`None` if no question was asked twice."""
        tries = {n: (sum(map(is_allowed, own)), len(own)) for n, own in run.items() if own[1:]}
        if not tries:
            return None
        from nlsql.scoring.score import Accuracy

        steady = sum(passed == times for passed, times in tries.values())
        flaky = [name for name, (passed, times) in tries.items() if 0 < passed < times]
        return cls(Accuracy(len(tries), steady, repeats=list(tries.values())), flaky)

    def summary(self) -> str:
        passes, (low, high) = self.passes, map(percent, self.passes.interval)
        flaky = f"Flaky: {some(self.flaky)}" if self.flaky else "None is flaky"
        return (
            f"Repeats: {percent(passes.accuracy)} pass (95% interval {low} to {high}), and "
            f"{passes.matched:,} of {count(passes.questions, 'question')} pass every time "
            f"({percent(passes.every_time)}). {flaky}."
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "questions": self.passes.questions,
            "mean": self.passes.accuracy,
            "interval": list(self.passes.interval),
            "every_time": self.passes.every_time,
        }
