"""What a harness wrote down about an answer: its verdict, and any error."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from nlsql import _core
from nlsql.importers.fields import ARCHIVED, values_of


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

# How a table spells "no error", since its cells are all text.
_NO_ERROR = {"", "0", "false", "none", "null", "nan", "[]", "{}"}


def read_claim(value: object) -> Claim | None:
    """`None` for anything that is not plainly a verdict: a blank, 0.5, an unknown word."""
    if not isinstance(value, str | int | float):
        return None
    text = str(value).strip()
    if text[:1].isalpha() and text[-1].isalpha():
        return _CLAIMS.get(_core.column_key(text))
    return _NUMBERS.get(text.removesuffix(".0"))


def stored_verdicts(record: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that may hold the verdict. Our own name for it leaves no doubt."""
    if "stored_verdict" in record:
        return {"stored_verdict": record["stored_verdict"]}
    return values_of(record, ARCHIVED["stored_verdict"])


def stored_error(record: Mapping[str, Any]) -> Any:
    """The error that the record reports, in a field for errors or as its verdict; or `None`."""
    for error in values_of(record, ARCHIVED["error"]).values():
        if error and str(error).strip().lower() not in _NO_ERROR:
            return error
    verdicts = stored_verdicts(record).values()
    return next((verdict for verdict in verdicts if read_claim(verdict) is Claim.FAILED), None)
