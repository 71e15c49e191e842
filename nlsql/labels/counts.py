"""The gate's figures for a run."""

from typing import NamedTuple, Self

from nlsql.labels.judging import Readiness
from nlsql.labels.tally import VERDICTS, Tally
from nlsql.wording import count, percent


class Counts(NamedTuple):
    """The fields are the report's JSON keys; `docs/reference/gate.md` defines each."""

    questions: int
    abstained: int
    missing: int
    pairs: int
    allowed: int
    rejected: int
    no_data: int
    unlabelled: int
    critical_rejected: int
    allowed_among_labelled: float | None
    allowed_lower_bound: float | None
    allowed_upper_bound: float | None
    complete: bool
    release_ready: bool

    @classmethod
    def of(cls, tally: Tally, policy: Readiness) -> Self:
        pairs = tally.number()
        allowed, rejected, no_data, unlabelled = (
            tally.number(verdict=verdict) for verdict in VERDICTS
        )
        missing = len(tally.header.missing) if tally.header else 0
        complete = unlabelled == 0 and (missing == 0 or policy.allow_partial)
        return cls(
            questions=tally.questions,
            abstained=tally.abstained,
            missing=missing,
            pairs=pairs,
            allowed=allowed,
            rejected=rejected,
            no_data=no_data,
            unlabelled=unlabelled,
            critical_rejected=tally.number(verdict="rejected", severity="critical"),
            allowed_among_labelled=ratio(allowed, pairs - unlabelled),
            allowed_lower_bound=ratio(allowed, pairs),
            allowed_upper_bound=ratio(allowed + unlabelled, pairs),
            complete=complete,
            release_ready=complete and rejected == 0 and no_data == 0,
        )

    def obstacles(self, policy: Readiness, *, to_release: bool) -> dict[str, str]:
        """What keeps the run from being complete, or from being ready, by the field to blame."""
        critical = f" ({self.critical_rejected:,} critical)" if self.critical_rejected else ""
        found = {
            "rejected": to_release and count(self.rejected, "rejected pair") + critical,
            "no_data": to_release and f"{count(self.no_data, 'pair')} labelled no_data",
            "unlabelled": count(self.unlabelled, "unlabelled pair"),
            "missing": not policy.allow_partial and count(self.missing, "missing question"),
        }
        return {field: text for field, text in found.items() if text and getattr(self, field)}

    def summary(self) -> list[str]:
        """How much was answered, and how much of that is allowed."""
        answered, least = self.questions - self.abstained, percent(self.allowed_lower_bound)
        excused = f" {self.missing:,} more are missing." if self.missing else ""
        lines = [
            f"Answered {answered:,} of {count(self.questions, 'question')} "
            f"({percent(answered / self.questions)}), with {count(self.pairs, 'pair')}.{excused}"
        ]
        if self.unlabelled:
            lines.append(
                f"Allowed: between {least} and {percent(self.allowed_upper_bound)} of all pairs; "
                f"{percent(self.allowed_among_labelled)} of the {self.pairs - self.unlabelled:,} "
                "that have a verdict."
            )
        elif self.pairs:
            lines.append(f"Allowed: {least} of all pairs.")
        return lines


def ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
