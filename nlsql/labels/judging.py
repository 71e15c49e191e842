"""The settings that decide each pair's verdict, and whether a run is complete."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Annotated

import msgspec

from nlsql import _core
from nlsql.names import Names, pairs
from nlsql.settings import (
    AcceptWords,
    Flag,
    PositiveCount,
    Text,
    as_list,
    check_fields,
    must_be,
    one_of,
)

_COLUMNS = ("question_id", "candidate_id", "sql", "verdict", "severity", "seen")
_FIELDS = (
    *("question_id", "db_id", "question", "evidence", "difficulty", "dialect", "tags"),
    *("gold_sql", "gold_rows", "gold_error", "candidates", "id", "sql", "rows", "error"),
    *("expect", "after", "text", "kind"),
)


def _texts(value: object) -> tuple[str, ...]:
    """One string or a list of them. A whole number stands for its digits."""
    items = as_list(value)
    if not all(type(item) in (str, int) and str(item).strip() for item in items):
        raise ValueError
    return tuple(dict.fromkeys(str(item).strip() for item in items))


def _names_for(*ours: str, reserved: bool = False) -> msgspec.Meta:
    """A table from our names to a team's own, as in `{allowed = ["ok", "fine"]}`.

    If ours are `reserved`, none may be given to another: labels are saved in our words.
    """

    def letters(word: str) -> str:
        return re.sub(r"(?!^)[\s_-]", "", word.lower())

    def tidy(value: object) -> Names:
        if not isinstance(value, Mapping) or not set(value) <= set(ours):
            raise ValueError
        table = {key: _texts(theirs) for key, theirs in value.items()}
        names = [name.casefold() for _, name in pairs(table)]
        takes_ours = reserved and any(
            word != key and letters(word) == letters(name)
            for (key, name), word in product(pairs(table), ours)
        )
        if takes_ours or len(set(names)) < len(names):
            raise ValueError
        return table

    words = f"a table from any of {', '.join(ours)} to your own names, with no name used twice"
    return must_be(f"{words} or taken from another key" if reserved else words, tidy)


Texts = Annotated[
    Sequence[str], must_be("a string or a list of strings, none of them empty", _texts)
]
_Verdicts = Annotated[Names, _names_for("allowed", "rejected", "no_data", reserved=True)]
_Severities = Annotated[Names, _names_for("critical", "noncritical", reserved=True)]


class Vocabulary(msgspec.Struct, frozen=True):
    """How the core is to read a labels file. Each list holds (ours, theirs)."""

    columns: list[tuple[str, str]]
    verdicts: list[tuple[str, str]]
    severities: list[tuple[str, str]]
    encoding: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Judging:
    """Each field is the gate's flag, and the configuration's key, of the same name."""

    rule: Annotated[str, one_of(*_core.rule_names())] | None = None
    labels_only: Flag = False
    accept: AcceptWords = ()
    accept_weak: Flag = False
    on_mismatch: Annotated[str, one_of("unlabelled", "rejected")] = "unlabelled"
    stale_on_result_change: Flag = False
    carry_over: Flag = False
    trust_judge: Flag = False
    top_k: PositiveCount | None = None
    no_rows: Flag = False
    encoding: Text | None = None
    columns: Annotated[Names, _names_for(*_COLUMNS)] = field(default_factory=dict)
    verdicts: _Verdicts = field(default_factory=dict)
    severities: _Severities = field(default_factory=dict)
    fields: Annotated[Names, _names_for(*_FIELDS)] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_fields(self, separator="-")

    def vocabulary(self) -> Vocabulary:
        words = pairs(self.verdicts), pairs(self.severities)
        return Vocabulary(pairs(self.columns), *words, self.encoding)


@dataclass(frozen=True, kw_only=True, repr=False)
class Readiness(Judging):
    """With the setting that decides whether a whole run is complete."""

    allow_partial: Flag = False
