"""Decides what to ask next, and tells a question that fails from a system that is down.

A failure is in doubt until a later call succeeds, and is not saved till then: if the system has
gone down, the resumed run asks that question again.
"""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nlsql.snapshot.model import Answer, Failure
from nlsql.systems.calls import DownError
from nlsql.systems.journal import Reply
from nlsql.systems.request import Prompt, Turn
from nlsql.wording import count

# After this many failures in a row, or any at the end, an answered question is asked as a check.
_SUSPICIOUS = 3
_CHECKS = 3
# With no answer yet, this many are tried from each end of the suite.
_FROM_EACH_END = 10

Key = tuple[str, int]
"""A question's id, and a repeat."""


class Answered(NamedTuple):
    reply: Reply
    answer: Answer

    @property
    def accident(self) -> Failure | None:
        """An error beside SQL is the SQL's, and shows that the system is up."""
        return None if self.answer.sql else self.answer.failure


class Agenda:
    """It is not safe for threads. `save` gets each reply that is beyond doubt."""

    def __init__(
        self,
        prompts: Sequence[Prompt],
        repeats: int,
        earlier: Mapping[Key, Answered],
        save: Callable[[Reply], None],
    ) -> None:
        self.total = len(prompts) * repeats
        self.answers: dict[Key, Answered] = {}
        self._earlier, self._save = earlier, save
        self._follow_ups: dict[str | None, list[Prompt]] = {}
        for prompt in prompts:
            self._follow_ups.setdefault(prompt.after, []).append(prompt)
        self._ready: deque[Turn] = deque()
        self._in_doubt: deque[tuple[float, Reply]] = deque()
        self._failures_in_a_row = self._failed_checks = 0
        self._last_failure = ""
        self._last_answered: Turn | None = None
        self._check: Turn | None = None
        self._add([Turn(first, n) for n in range(repeats) for first in self._follow_ups[None]])

    @property
    def has_more(self) -> bool:
        """Whether there is something to ask right now."""
        return self._check is None and (bool(self._ready) or self._needs_check)

    @property
    def _needs_check(self) -> bool:
        ends_in_doubt = bool(self._in_doubt) and len(self.answers) == self.total
        is_suspicious = ends_in_doubt or self._failures_in_a_row >= _SUSPICIOUS
        return is_suspicious and self._last_answered is not None

    def take(self) -> Turn | None:
        if not self.has_more:
            return None
        if self._needs_check:
            self._check = self._last_answered
            return self._check
        is_stuck = self._failures_in_a_row >= _FROM_EACH_END
        return self._ready.pop() if is_stuck else self._ready.popleft()

    def put_back(self, turn: Turn) -> None:
        if turn is self._check:
            self._check = None
        else:
            self._ready.appendleft(turn)

    def record(self, turn: Turn, answered: Answered, started: float) -> None:
        """Raises `DownError` if that is what the failures so far show."""
        is_check = turn is self._check
        if is_check:
            self._check = None
        else:
            self._add(self._settle(turn, answered))
        if accident := answered.accident:
            self._last_failure = accident.message
            if not is_check:
                self._in_doubt.append((time.monotonic(), answered.reply))
            self._count_failure(is_check)
            return
        self._failures_in_a_row = self._failed_checks = 0
        while self._in_doubt and self._in_doubt[0][0] <= started:
            self._save(self._in_doubt.popleft()[1])
        if not is_check:
            self._save(answered.reply)

    def require_an_answer(self) -> None:
        if self._last_answered is None:
            raise self._answers_nothing()

    def _count_failure(self, is_check: bool) -> None:
        self._failures_in_a_row += 1
        self._failed_checks += is_check
        if self._failed_checks >= _CHECKS:
            raise DownError(
                f"has gone down: {self._failures_in_a_row} calls in a row failed, even for a "
                f"question that it had answered. The last: {self._last_failure}"
            )
        if self._last_answered is None and self._failures_in_a_row >= 2 * _FROM_EACH_END:
            raise self._answers_nothing()

    def _answers_nothing(self) -> DownError:
        calls = count(self._failures_in_a_row, "call")
        return DownError(f"answered nothing in {calls}. The last: {self._last_failure}")

    def _add(self, turns: list[Turn]) -> None:
        """Puts them first, or in their place what follows those that need no call."""
        waiting, to_ask = turns[::-1], []
        while waiting:
            turn = waiting.pop()
            if known := self._earlier.get((turn.prompt.question_id, turn.repeat)):
                waiting += self._settle(turn, known)[::-1]
            else:
                to_ask.append(turn)
        self._ready.extendleft(reversed(to_ask))

    def _settle(self, turn: Turn, answered: Answered) -> list[Turn]:
        """Returns the follow-ups that can now be asked."""
        prompt = turn.prompt
        self.answers[prompt.question_id, turn.repeat] = answered
        if answered.accident:
            self._fail_follow_ups(prompt, turn.repeat)
            return []
        self._last_answered = turn
        if (follow_ups := self._follow_ups.get(prompt.question_id)) is None:
            return []
        earlier = (*turn.earlier, (prompt.question, answered.reply.body))
        return [Turn(follow_up, turn.repeat, earlier) for follow_up in follow_ups]

    def _fail_follow_ups(self, failed: Prompt, repeat: int) -> None:
        """With a turn missing, they would be other questions than the suite's."""
        failure = Failure("sql", f"not asked, since the earlier turn {failed.question_id} failed")
        waiting = list(self._follow_ups.get(failed.question_id, ()))
        while waiting:
            name = waiting.pop().question_id
            reply = Reply(name, repeat, None, failure=failure)
            self.answers[name, repeat] = Answered(reply, Answer(result=failure, is_given=True))
            waiting += self._follow_ups.get(name, ())
