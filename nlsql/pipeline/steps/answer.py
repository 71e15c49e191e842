"""What the pipeline gives for a question, and what it spent on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nlsql.scoring.voting import Vote


class Failure(NamedTuple):
    message: str
    kind: str
    """A snapshot's `error_kind`."""


@dataclass(frozen=True)
class Attempt:
    model: str
    reply: str
    sql: str | None
    refusal: Failure | None = None
    """Why nothing may run: the reply holds no SQL, or the guard stopped it."""


@dataclass(frozen=True)
class Step:
    """A cached step reports what it took when it was first made, so that runs stay comparable."""

    name: str
    seconds: float
    model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """`None` if the price is unknown."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "step": self.name,
            **({"model": self.model} if self.model else {}),
            **_spent([self]),
        }


@dataclass(frozen=True, kw_only=True)
class Answer:
    first: Attempt
    final: Attempt | None
    """`None` if the pipeline abstains."""
    steps: Sequence[Step]
    retrieved_tables: Sequence[str]
    repair_attempted: bool
    vote: Vote | None

    def notes(self) -> dict[str, Any]:
        """Everything but the attempts, under a snapshot's names."""
        notes = {
            "retrieved_tables": list(self.retrieved_tables),
            "repair_attempted": self.repair_attempted,
            **_spent(self.steps),
            "steps": [step.to_dict() for step in self.steps],
        }
        if self.vote:
            notes["vote"] = {"votes": self.vote.votes, "voters": self.vote.voters}
        return notes


def _spent(steps: Sequence[Step]) -> dict[str, float]:
    spent: dict[str, float] = {
        "latency_ms": round(1000 * sum(step.seconds for step in steps), 3),
        "input_tokens": sum(step.input_tokens for step in steps),
        "output_tokens": sum(step.output_tokens for step in steps),
    }
    if all(step.cost is not None for step in steps):
        spent["cost"] = sum(step.cost or 0.0 for step in steps)
    return spent
