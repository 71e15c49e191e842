"""How far each model's labels can be trusted, by a person's audit of a random sample."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from nlsql.labels.counts import ratio
from nlsql.labels.tally import Tally
from nlsql.wording import count, percent


class JudgeAudit(NamedTuple):
    judge: str
    """A model, with its prompt's version."""
    allows: int
    """The run's pairs that are allowed on its word."""
    verdicts: Mapping[tuple[str, str | None], int]
    """The drawn pairs, by the model's verdict and the person's, which is `None` if unanswered."""

    @property
    def answered(self) -> int:
        return sum(number for (_, person), number in self.verdicts.items() if person)

    @property
    def unanswered(self) -> int:
        return sum(self.verdicts.values()) - self.answered

    @property
    def agreement(self) -> float | None:
        both = self._cell("allowed", "allowed") + self._cell("rejected", "rejected")
        return ratio(both, self.answered)

    @property
    def kappa(self) -> float | None:
        """Cohen's. It has no value if both gave one and the same verdict throughout."""
        a, b = self._cell("allowed", "allowed"), self._cell("allowed", "rejected")
        c, d = self._cell("rejected", "allowed"), self._cell("rejected", "rejected")
        return ratio(2 * (a * d - b * c), (a + b) * (b + d) + (a + c) * (c + d))

    @property
    def wrong_allowed(self) -> int:
        return self._cell("allowed", "rejected")

    @property
    def checked_allowed(self) -> int:
        return self.wrong_allowed + self._cell("allowed", "allowed")

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's, for the share of its `allowed` that a person would reject. People skip the hard
        pairs, so an unanswered one is right at the lower end, and wrong at the upper."""
        from nlsql.scoring.statistics import wilson_interval

        if not self.checked_allowed:
            return None
        wrong, unknown = self.wrong_allowed, self._cell("allowed", None)
        drawn = self.checked_allowed + unknown
        return wilson_interval(wrong, drawn)[0], wilson_interval(wrong + unknown, drawn)[1]

    def summary(self) -> str:
        parts = []
        if self.answered:
            kappa = "n/a" if self.kappa is None else f"{self.kappa:.2f}"
            pairs = count(self.answered, "pair")
            parts.append(f"agreement {percent(self.agreement)} on {pairs}, kappa {kappa}")
        if interval := self.interval:
            share = percent(self.wrong_allowed / self.checked_allowed)
            parts.append(
                f'{self.wrong_allowed:,} of {self.checked_allowed:,} "allowed" were wrong '
                f"({share}, 95% interval {percent(interval[0])} to {percent(interval[1])})"
            )
        if self.unanswered:
            parts.append(f"{count(self.unanswered, 'drawn pair')} unanswered")
        return (
            f"Audit of {self.judge}: {'; '.join(parts) or 'none yet; run nlsql label --audit N'}."
        )

    def to_dict(self) -> dict[str, Any]:
        plain = ("judge", "allows", "answered", "unanswered", "agreement", "kappa")
        return {
            **{name: getattr(self, name) for name in (*plain, "checked_allowed", "wrong_allowed")},
            "wrong_allowed_rate": ratio(self.wrong_allowed, self.checked_allowed),
            "interval": self.interval and list(self.interval),
        }

    def _cell(self, model: str, person: str | None) -> int:
        return self.verdicts.get((model, person), 0)


def audits_in(tally: Tally) -> list[JudgeAudit]:
    """One for each model that was audited, or on whose word a pair is allowed."""
    verdicts = defaultdict[str, Counter[tuple[str, str | None]]](Counter)
    if tally.audited:
        from nlsql.labels.auditing import audited

        for pair in audited(tally.audited):
            verdicts[pair.judge][pair.model, pair.person] += 1
    allows = tally.allowed_by_judge
    return [JudgeAudit(j, allows.get(j, 0), verdicts[j]) for j in sorted({*verdicts, *allows})]
