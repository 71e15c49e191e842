"""Each failing question, explained so that someone who did not write it can act on it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gate.decision import Report
from nlsql.console.document import Block, Code, Fold, Heading, Lines
from nlsql.console.escape import one_line
from nlsql.labels.changes import attempts_in, is_allowed
from nlsql.labels.tally import Attempt, Pair
from nlsql.wording import EXPECTED, of_repeats

_STATES = {"rejected": "rejected", "no_data": "labelled no_data", "unlabelled": "needs review"}

# Text that is longer than either of these is folded.
_OPEN_LINES, _OPEN_CHARACTERS = 12, 600


class FailingQuestion(NamedTuple):
    id: str
    pairs: Sequence[Pair]
    """Its different answers that are not allowed, the most urgent first."""
    attempts: Sequence[Attempt]
    is_new: bool

    @property
    def summary(self) -> str:
        if not self.pairs:
            return "gave no answer" if not all(self.attempts) else "is not allowed"
        return _verdict(self.pairs[0])

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"{one_line(self.id, 80)}: {one_line(self.summary, 200)}")
        yield Lines(list(self._context()))
        for number, pair in enumerate(self.pairs):
            if number:
                yield Lines([f"Another of its answers: {_verdict(pair)}"])
            yield from _answer(pair, with_gold=not number)

    def _context(self) -> Iterator[str]:
        for pair in self.pairs[:1]:
            yield from (f"Earlier question: {text}" for text in pair.earlier_questions)
            if pair.question:
                yield f"Question: {pair.question}"
            if pair.expect in ("refuse", "clarify"):
                yield f"Expected: {EXPECTED[pair.expect]}, with no SQL."
        if (times := len(self.attempts)) > 1:
            yield f"It passed {of_repeats(sum(map(is_allowed, self.attempts)), times)}."


def failing_questions(report: Report) -> list[FailingQuestion]:
    """Those that the report has a pair of, and every new failure. The most urgent come first."""
    tally, changes = report.evidence.tally, report.evidence.changes
    new = dict.fromkeys(changes.new_failures if changes else ())
    answers: dict[str, dict[object, Pair]] = {}
    for pair in sorted(tally.listed, key=lambda pair: not pair.is_new):
        if pair.verdict != "allowed":
            same = pair.sql or pair.candidate_id, pair.reason
            answers.setdefault(pair.question_id, {}).setdefault(same, pair)
    attempts = attempts_in(tally)
    found = (
        FailingQuestion(
            name, [*answers.get(name, {}).values()], attempts.get(name, ()), name in new
        )
        for name in {**answers, **new}
    )
    return sorted(found, key=lambda question: not question.is_new)


def _verdict(pair: Pair) -> str:
    critical = ", critical" if pair.severity == "critical" else ""
    return f"{_STATES[pair.verdict]}{critical} ({pair.why})"


def _answer(pair: Pair, *, with_gold: bool) -> Iterator[Block]:
    said = []
    if pair.difference and not pair.is_private:
        said.append(f"What differs: {pair.difference}.")
    if pair.would_accept:
        said.append(
            f"If that is fine, add accept: [{', '.join(pair.would_accept)}] to the question."
        )
    if pair.note:
        said.append(f"Note from {pair.labelled_by or 'the reviewer'}: {pair.note}")
    yield Lines(said)
    if pair.sql and pair.sql.strip():
        yield from _titled("Its query", pair.sql, "sql")
    elif pair.candidate_id and not pair.expect:
        yield Lines([f"Candidate: {pair.candidate_id}"])
    if with_gold:
        yield from _titled("The gold query", pair.gold_sql, "sql")
    if pair.is_private:
        if pair.result or pair.text:
            yield Lines(["Its rows and words are left out, since they may hold forbidden data."])
        return
    yield from _titled("It said", pair.text, "text")
    if pair.reason in ("error", "timeout", "write"):
        yield from _titled("Its result", pair.result, "text")
    elif results := [
        *_titled("Its result", pair.result, "text"),
        *_titled("The gold's result", pair.gold_result, "text"),
    ]:
        yield Fold("Results", results)


def _titled(title: str, text: str | None, language: str) -> Iterable[Block]:
    if not (text := (text or "").strip()):
        return []
    if text.count("\n") >= _OPEN_LINES or len(text) > _OPEN_CHARACTERS:
        return [Fold(title, [Code(text, language)])]
    return [Heading(f"{title}:", is_minor=True), Code(text, language)]
