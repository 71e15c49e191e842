"""The settings that decide each pair's verdict, and whether a run is complete."""

from dataclasses import dataclass
from typing import Any

from nlsql import _core
from nlsql.labels.options import check_options, choice, flag, mapping, option, text, whole, words
from nlsql.names import Names, pairs

_COLUMNS = ("question_id", "candidate_id", "sql", "verdict", "severity", "seen")
_FIELDS = (
    *("question_id", "db_id", "question", "evidence", "difficulty", "dialect", "tags"),
    *("gold_sql", "gold_rows", "gold_error", "candidates", "id", "sql", "rows", "error"),
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Judging:
    """Each field is the gate's flag, and the configuration's key, of the same name."""

    rule: str | None = option(None, choice(*_core.rule_names()))
    labels_only: bool = option(False, flag)
    accept_weak: bool = option(False, flag)
    on_mismatch: str = option("unlabelled", choice("unlabelled", "rejected"))
    stale_on_result_change: bool = option(False, flag)
    carry_over: bool = option(False, flag)
    top_k: int | None = option(None, whole(1))
    encoding: str | None = option(None, text)
    columns: Names = option({}, mapping(_COLUMNS))
    verdicts: Names = option({}, words("allowed", "rejected", "no_data"))
    severities: Names = option({}, words("critical", "noncritical"))
    fields: Names = option({}, mapping(_FIELDS))

    def __post_init__(self) -> None:
        check_options(self)

    def vocabulary(self) -> dict[str, Any]:
        """How the core is to read a labels file."""
        own = {name: pairs(getattr(self, name)) for name in ("columns", "verdicts", "severities")}
        return {**own, "encoding": self.encoding}


@dataclass(frozen=True, kw_only=True, repr=False)
class Readiness(Judging):
    """With the setting that decides whether a whole run is complete."""

    allow_partial: bool = option(False, flag)
