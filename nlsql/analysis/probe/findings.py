"""What a probe found, and the scripts that replay it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from msgspec import Struct, to_builtins

from nlsql import _core
from nlsql.files.disk import write_text
from nlsql.scoring.score import Score

UNTESTED = {
    "no_row_selected": "no variant got a row past the filters",
    "no_sql": "an answer came as rows, with no SQL or database",
    "unparsed": "a query cannot be parsed, so its ties cannot be ruled out",
    "random": "a query is random",
    "virtual_table": "a query reads a virtual or an internal table",
    "fails": "a query does not run on a copy of the schema",
}
"""Why nothing was learnt of a pair."""

_OUR_SCRIPT = re.compile(rb"-- Question .*\n-- The two queries match on the real database")


class Cause(TypedDict):
    """What it is about a variant that tells two queries apart, such as a NULL in one column."""

    kind: str
    table: str | None
    column: str | None
    text: str
    fact: NotRequired[str | None]
    """A fact that today's data obeys, and that would rule the cause out."""


class VariantTable(TypedDict):
    name: str
    columns: list[str]
    rows: list[list[Any]]


class Counterexample(TypedDict):
    """Rows on which two queries disagree, as a snapshot keeps them. `Suspect` has these fields."""

    causes: list[Cause]
    tables: list[VariantTable]
    gold_rows: list[list[Any]]
    rows: list[list[Any]]
    replay: str
    breaks: NotRequired[Sequence[str]]


class LearnedFact(TypedDict):
    fact: str
    rows: int
    """Those that it rests on. The fewer, the likelier that it holds by chance."""


class Probed(Struct, frozen=True):
    """What the core's search made of one matching pair."""

    question_id: str
    rank: int
    status: Literal["same_sql", "agrees", "differs", "untested"]
    detail: Counterexample | str | None = None
    """The counterexample of a pair that differs, or the key in `UNTESTED` for one that is."""


@dataclass(frozen=True)
class Suspect:
    """A match, and rows on which its two queries disagree."""

    question_id: str
    rank: int
    db_id: str
    question: str | None
    gold_sql: str | None
    sql: str | None
    causes: Sequence[Cause]
    tables: Sequence[VariantTable]
    gold_rows: Sequence[Sequence[Any]]
    rows: Sequence[Sequence[Any]]
    replay: str
    """A script for the sqlite3 shell."""
    script: Path | None = None
    """Where that was saved."""
    breaks: Sequence[str] = ()
    """The facts of today's data that these rows break, if no rows that obey them would do."""

    def to_dict(self) -> dict[str, Any]:
        return dict(to_builtins(self, enc_hook=str)) | {"breaks": list(self.breaks)}


@dataclass(frozen=True)
class Probe:
    suspects: Sequence[Suspect]
    """Those that need data unlike today's come last."""
    same_sql: int
    """Matches whose SQL is the gold's own."""
    agreed: int
    """Matches that agreed on every variant. That does not prove them equivalent."""
    untested: Sequence[Mapping[str, object]]
    """Each has `question_id`, `rank` and `reason`."""
    score: Score
    snapshot: Path | None
    learned_facts: Sequence[LearnedFact] = ()

    @property
    def pairs(self) -> int:
        return len(self.suspects) + self.same_sql + self.agreed + len(self.untested)

    def facts_to_consider(self) -> list[tuple[str, int]]:
        """Facts that today's data obeys, each with the number of suspects that break it."""
        named = (
            fact
            for suspect in self.suspects
            for fact in dict.fromkeys([*suspect.breaks, *(c.get("fact") for c in suspect.causes)])
        )
        return Counter(filter(None, named)).most_common()

    def to_dict(self) -> dict[str, Any]:
        return {
            "suspects": [suspect.to_dict() for suspect in self.suspects],
            "pairs": self.pairs,
            "same_sql": self.same_sql,
            "agreed": self.agreed,
            "untested": list(self.untested),
            "learned_facts": list(self.learned_facts),
            "score": self.score.to_dict(),
            "snapshot": self.snapshot and str(self.snapshot),
        }


def save_scripts(suspects: Sequence[Suspect], folder: Path) -> list[Suspect]:
    """Gives each suspect its `script`. What an earlier probe saved there no longer holds."""
    saved = [replace(suspect, script=folder / _script_name(suspect)) for suspect in suspects]
    for suspect in saved:
        write_text(folder / _script_name(suspect), suspect.replay)
    for path in set(folder.glob("*.sql")) - {suspect.script for suspect in saved}:
        with suppress(OSError):
            if _OUR_SCRIPT.match(path.read_bytes()):
                path.unlink()
    return saved


def _script_name(suspect: Suspect) -> str:
    """An id may hold anything, and a file system may ignore letter case."""
    name = re.sub(r"[^a-z0-9_]", "_", suspect.question_id[:60])
    if name != suspect.question_id:
        name += "-" + _core.digest([suspect.question_id.encode()]).hex()[:8]
    return f"{name}.sql" if suspect.rank == 1 else f"{name}.{suspect.rank}.sql"
