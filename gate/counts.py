"""The gate's figures for a run."""

from typing import NamedTuple, Self

from gate.policy import Policy
from nlsql.labelling.tally import Tally


class Counts(NamedTuple):
    """The fields are the report's JSON keys; `docs/gate.md` defines each."""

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
    def of(cls, tally: Tally, policy: Policy) -> Self:
        pairs = tally.number()
        allowed, rejected, no_data, unlabelled = (
            tally.number(verdict=verdict)
            for verdict in ("allowed", "rejected", "no_data", "unlabelled")
        )
        missing = len(tally.header["missing"]) if tally.header else 0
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


def ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
