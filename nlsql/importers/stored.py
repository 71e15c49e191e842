"""What a harness wrote down about an answer: its verdict, and any error."""

from enum import Enum, auto
from typing import Any

from nlsql import _core
from nlsql.importers.fields import ARCHIVED, values_of
from nlsql.snapshot.model import Question
from nlsql.snapshot.notes import Notes, read_note

_VERDICT_KEYS = ARCHIVED["stored_verdict"]


class Claim(Enum):
    """A stored verdict. It is evidence of what a harness said, and never of what is so."""

    MATCH = auto()
    MISMATCH = auto()
    FAILED = auto()
    """The system or its SQL failed, so nothing was compared."""
    GOLD_FAILED = auto()


_WORDS = {
    Claim.MATCH: "true yes match matched correct right pass passed",
    Claim.MISMATCH: "false no mismatch nomatch incorrect wrong fail failed noanswer abstained",
    Claim.FAILED: "error execerror executionerror prederror timeout predtimeout nosql",
    Claim.GOLD_FAILED: "golderror",
}
_CLAIMS = {word: claim for claim, words in _WORDS.items() for word in words.split()}
_NUMBERS = {"1": Claim.MATCH, "0": Claim.MISMATCH}


def read_claim(value: object) -> Claim | None:
    """`None` for anything that is not plainly a verdict: a blank, 0.5, an unknown word."""
    if not isinstance(value, str | int | float):
        return None
    text = str(value).strip()
    if text[:1].isalpha() and text[-1].isalpha():
        return _CLAIMS.get(_core.column_key(text))
    return _NUMBERS.get(text.removesuffix(".0"))


def stored_verdicts(question: Question) -> dict[str, Any]:
    """The fields that may hold the verdict. Our own name for it leaves no doubt."""
    notes = question.notes
    keys = ["stored_verdict"] if "stored_verdict" in notes else values_of(notes, _VERDICT_KEYS)
    return {key: read_note(notes, key) for key in keys}


def stored_error(notes: Notes) -> str | None:
    """The error that a question's or an answer's notes report, by that name or as a verdict."""
    return _core.reported_error(values_of(notes, [*ARCHIVED["error"], *_VERDICT_KEYS]))
