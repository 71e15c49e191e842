"""Walks the unlabelled pairs with a reviewer, saving after every answer."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from nlsql.console.document import Block, Code, Heading, Lines, render
from nlsql.labels.judging import Judging
from nlsql.labels.sheet import (
    Row,
    Sheet,
    check_updatable,
    column_name,
    label_row,
    updating,
)
from nlsql.labels.tally import Pair
from nlsql.wording import DOES, EXPECTED, of_repeats

_VERDICTS = {
    "a": ("allowed", ""),
    "r": ("rejected", "noncritical"),
    "c": ("rejected", "critical"),
    "n": ("no_data", ""),
}
_KEYS = "[a]llowed [r]ejected [c]ritical [n]o data [s]kip [u]ndo [q]uit"
_WORDS = {"allowed": "a", "rejected": "r", "critical": "c", "no_data": "n"}
_WORDS |= {"skip": "s", "undo": "u", "quit": "q"}
_IDENTITY = ("question_id", "candidate_id", "sql", "verdict", "seen", "labelled_at")


def review(
    pairs: Sequence[Pair],
    out: Path,
    judging: Judging,
    *,
    reviewer: str,
    ask: Callable[[str], str],
) -> int:
    """Asks about each pair until the end or `q`, and returns how many labels were added.

    `ask` shows its text and returns a line: a key, and then perhaps a note.
    """
    check_updatable(out)
    answered: list[tuple[int, Row]] = []
    position, lead = 0, "Type a key, then a note if you like, then Enter.\n"
    while position < len(pairs):
        shown = render(_pair_blocks(pairs[position], position + 1, len(pairs)), "text")
        word, _, note = ask(f"{lead}\n{shown}\n{_KEYS}: ").strip().partition(" ")
        key, lead = _WORDS.get(word.lower(), word.lower()), ""
        if key == "q":
            break
        if key == "s":
            position += 1
        elif key == "u" and answered:
            position, label = answered.pop()
            _remove(label, out, judging)
        elif key in _VERDICTS:
            label = _label(pairs[position], key, note.strip(), reviewer)
            label = {column_name(name, judging): cell for name, cell in label.items()}
            # The file is read afresh each time, so that edits made meanwhile are kept.
            with updating(out, judging) as sheet:
                sheet.extend(Sheet(list(label), [label]))
            answered.append((position, label))
            position += 1
        else:
            lead = "Nothing to undo.\n" if key == "u" else "That is none of the keys.\n"
    return len(answered)


def _label(pair: Pair, key: str, note: str, reviewer: str) -> Row:
    (verdict, severity), now = _VERDICTS[key], datetime.now(UTC).isoformat(timespec="seconds")
    return label_row(
        pair, verdict=verdict, severity=severity, note=note, labelled_by=reviewer, labelled_at=now
    )


def _remove(label: Row, out: Path, judging: Judging) -> None:
    same = [column_name(name, judging) for name in _IDENTITY]
    with updating(out, judging) as sheet:
        sheet.rows = [row for row in sheet.rows if any(row.get(k, "") != label[k] for k in same)]


def _pair_blocks(pair: Pair, number: int, total: int) -> Iterator[Block]:
    where = f" ({pair.db_id})" if pair.db_id else ""
    yield Heading(f"[{number}/{total}] Question {pair.question_id}{where}: {pair.why}")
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
