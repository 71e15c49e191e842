"""All that the pipeline may know of a question, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nlsql.scoring.voting import Vote
from nlsql.snapshot.model import Answer, Failure
from nlsql.snapshot.notes import notes_of


@dataclass(frozen=True, slots=True)
class Task:
    """It has no place for a gold, so nothing that is given only tasks can read one."""

    question_id: str
    db_id: str
    question: str
    evidence: str = ""
    difficulty: str = ""


class Attempt(NamedTuple):
    model: str
    reply: str
    sql: str | None
    refusal: Failure | None = None
    """Why nothing may run: the reply holds no SQL, or the guard stopped it."""

    def as_answer(self) -> Answer:
        raw = {} if self.reply == self.sql else {"raw": self.reply}
        notes = notes_of({"model": self.model, **raw})
        return Answer(sql=self.sql, result=self.refusal, is_given=bool(self.refusal), notes=notes)


class Expense(NamedTuple):
    """What one step took. A cached step reports its first time, so that runs stay comparable."""

    step: str
    seconds: float
    model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """`None` if the price is unknown."""
    error: str | None = None
    """Why the call gave nothing to judge."""


class Solution(NamedTuple):
    first: Attempt
    final: Attempt | None
    """`None` if the pipeline abstains."""
    expenses: Sequence[Expense]
    retrieved_tables: Sequence[str]
    repair_attempted: bool
    vote: Vote | None

    def notes(self) -> dict[str, object]:
        """Everything but the attempts, under a snapshot's names."""
        notes: dict[str, object] = {
            "retrieved_tables": list(self.retrieved_tables),
            "repair_attempted": self.repair_attempted,
            **_total(self.expenses),
            "steps": [
                {"step": own.step, **({"model": own.model} if own.model else {}), **_total([own])}
                for own in self.expenses
            ],
        }
        if self.vote:
            notes["vote"] = {"votes": self.vote.votes, "voters": self.vote.voters}
        return notes


def _total(expenses: Sequence[Expense]) -> dict[str, float]:
    total: dict[str, float] = {
        "latency_ms": round(1000 * sum(own.seconds for own in expenses), 3),
        "input_tokens": sum(own.input_tokens for own in expenses),
        "output_tokens": sum(own.output_tokens for own in expenses),
    }
    if all(own.cost is not None for own in expenses):
        total["cost"] = sum(own.cost or 0.0 for own in expenses)
    return total
