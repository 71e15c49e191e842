"""Walks the unlabelled pairs with a reviewer, saving after every answer."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from nlsql.console.document import Block, Code, Heading, Lines, render
from nlsql.labels.judging import Judging
from nlsql.labels.queue import decisions_in
from nlsql.labels.sheet import (
    Row,
    Sheet,
    check_updatable,
    column_name,
    label_row,
    updating,
)
from nlsql.labels.tally import Pair
from nlsql.wording import DOES, EXPECTED, count, of_repeats

_VERDICTS = {
    "a": ("allowed", ""),
    "y": ("allowed", ""),
    "r": ("rejected", "noncritical"),
    "c": ("rejected", "critical"),
    "n": ("no_data", ""),
}
_KEYS = "[a]llowed [r]ejected [c]ritical [n] cannot tell [s]kip [u]ndo [q]uit"
_WORDS = {"allowed": "a", "rejected": "r", "critical": "c", "no_data": "n"}
_WORDS |= {"yes": "y", "skip": "s", "undo": "u", "quit": "q"}
_IDENTITY = ("question_id", "candidate_id", "sql", "verdict", "seen", "labelled_at")


class _Answered(NamedTuple):
    position: int
    labels: list[Row]
    question_id: str
    accepted: Sequence[str]


def review(
    pairs: Sequence[Pair],
    out: Path,
    judging: Judging,
    *,
    reviewer: str,
    ask: Callable[[str], str],
) -> int:
    """Asks about each decision until the end or `q`, and returns how many labels were added.

    `ask` shows its text and returns a line: a key, and then perhaps a note.
    """
    check_updatable(out)
    decisions, answered = decisions_in(pairs), list[_Answered]()
    position, lead = 0, "Type a key, then a note if you like, then Enter.\n"
    while position < len(decisions):
        alike = decisions[position]
        if not (offer := _offer(alike[0], answered)) and alike[0].would_accept:
            position += 1  # An approval that was just given covers it.
            continue
        shown = render(_decision_blocks(alike, position + 1, len(decisions)), "text")
        always = f"[y]es, always accept {', '.join(offer)} for this question\n" if offer else ""
        keys = always + _KEYS
        word, _, note = ask(f"{lead}\n{shown}\n{keys}: ").strip().partition(" ")
        key, lead = _WORDS.get(word.lower(), word.lower()), ""
        if key == "q":
            break
        if key == "s":
            position += 1
        elif key == "u" and answered:
            position = answered[-1].position
            _remove(answered.pop().labels, out, judging)
        elif key in _VERDICTS and (offer or key != "y"):
            accepted = offer if key == "y" else ()
            given = {"note": note.strip(), "labelled_by": reviewer, "accept": ";".join(accepted)}
            labels = [_label(pair, key, given, judging) for pair in alike]
            # The file is read afresh each time, so that edits made meanwhile are kept.
            with updating(out, judging) as sheet:
                sheet.extend(Sheet(list({name: None for row in labels for name in row}), labels))
            answered.append(_Answered(position, labels, alike[0].question_id, accepted))
            position += 1
        else:
            lead = "Nothing to undo.\n" if key == "u" else "That is none of the keys.\n"
    return sum(len(answer.labels) for answer in answered)


def _offer(pair: Pair, answered: Sequence[_Answered]) -> Sequence[str]:
    """The words that would allow the pair, without those that its question has been given."""
    own = (answer for answer in answered if answer.question_id == pair.question_id)
    accepted = {word for answer in own for word in answer.accepted}
    return [word for word in pair.would_accept if word not in accepted]


def _label(pair: Pair, key: str, given: Row, judging: Judging) -> Row:
    (verdict, severity), now = _VERDICTS[key], datetime.now(UTC).isoformat(timespec="seconds")
    label = label_row(pair, verdict=verdict, severity=severity, labelled_at=now, **given)
    return {column_name(name, judging): cell for name, cell in label.items()}


def _remove(labels: Sequence[Row], out: Path, judging: Judging) -> None:
    def identity(row: Row) -> tuple[str, ...]:
        return tuple(row.get(column_name(name, judging), "") for name in _IDENTITY)

    undone = set(map(identity, labels))
    with updating(out, judging) as sheet:
        sheet.rows = [row for row in sheet.rows if identity(row) not in undone]


def _decision_blocks(alike: Sequence[Pair], number: int, total: int) -> Iterator[Block]:
    pair, *others = alike
    where = f" ({pair.db_id})" if pair.db_id else ""
    new = ", new since the baseline" if pair.is_new else ""
    yield Heading(f"[{number}/{total}] Question {pair.question_id}{where}: {pair.why}{new}")
    yield from _pair_blocks(pair)
    if others:
        yield Heading(f"The same result, and so the same answer, for {count(len(others), 'other')}")
        yield Code("\n\n".join((other.sql or other.candidate_id or "").strip() for other in others))
    yield Lines([f"What differs: {pair.difference}."] if pair.difference else [])


def _pair_blocks(pair: Pair) -> Iterator[Block]:
    hint = pair.evidence and f"Evidence: {pair.evidence}"
    earlier = [f"Earlier: {text}" for text in pair.earlier_questions]
    expected = pair.expect and f"Expected: {EXPECTED[pair.expect]}."
    times = pair.repeats and f"This answer was given in {of_repeats(*pair.repeats)}."
    if lines := list(filter(None, [*earlier, pair.question, hint, expected, times])):
        yield Lines(lines)
    is_prose = bool(pair.text or pair.kind)
    for title, query, result in [
        ("Gold", pair.gold_sql, pair.gold_result),
        (f"Candidate {pair.candidate_id or pair.rank}", pair.sql, pair.result),
    ]:
        text = "\n\n".join(part.strip() for part in (query, result) if part)
        if text or not (title == "Gold" or is_prose):
            yield Heading(title)
        if text:
            yield Code(text)
    if is_prose:
        yield Heading(f"The reply {DOES[pair.kind] if pair.kind else 'says'}")
    if pair.text:
        yield Code(pair.text)
