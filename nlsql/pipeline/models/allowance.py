"""What a run is expected to use, and the budget and daily quotas that it must stay within."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from nlsql.errors import InputError
from nlsql.pipeline.models.calls import Request, Usage, key_of
from nlsql.pipeline.models.halt import POLL_SECONDS, Halt
from nlsql.pipeline.models.model import Model, Prices
from nlsql.pipeline.models.store import Store
from nlsql.wording import count


@dataclass(frozen=True)
class Estimate:
    """Tokens and cost are those of `calls`, which are certain and not cached."""

    calls: int
    cached: int
    possible: int
    """Further calls that depend on the replies."""
    tokens: int
    cost: float | None
    """In US dollars; `None` when a price is unknown."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def summary(self) -> str:
        line = f"{count(self.calls, 'call')} to make, {self.cached:,} cached"
        if self.calls:
            cost = "cost unknown" if self.cost is None else f"about {dollars(self.cost)}"
            line += f": about {count(self.tokens, 'token')}, {cost}"
        return f"{line}; up to {self.possible:,} more, by the replies" if self.possible else line


def dollars(amount: float) -> str:
    return f"${amount:.2g}" if 0.0001 <= amount < 0.01 else f"${amount:,.2f}"


class Allowance:
    """A request holds what it may use while it is under way, so that threads cannot pass a limit
    together."""

    def __init__(self, budget: float | None, ledger: Store, halt: Halt, *, counts_all: bool):
        self._budget = budget
        self._ledger = ledger
        self._halt = halt
        self._counts_all = counts_all
        self._released = threading.Condition()
        self._spent = 0.0
        self._held: list[tuple[str, int, float]] = []
        self._longest_reply: Counter[str] = Counter()

    def estimate(
        self, calls: Sequence[Request], prices: Mapping[Model, Prices | None], cached: int
    ) -> Estimate:
        """What the uncached `calls` would take. Refuses them if the certain ones pass a limit."""
        certain = [call for call in calls if call.certain]
        costs = [price.cost(*call.expected) for call in certain if (price := prices[call.model])]
        cost = sum(costs) if len(costs) == len(certain) else None
        for model, price in prices.items():
            self._require_price(model, price)
        if self._budget is not None and cost and self._spent + cost > self._budget:
            cause = (
                f"the run would cost about {dollars(self._spent + cost)}, and the budget is "
                f"{dollars(self._budget)}; raise --budget, or run fewer questions"
            )
            raise InputError("over_budget", cause, option="budget")
        needs: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for call in certain:
            needs[call.model.identity].update(requests=1, tokens=sum(call.expected))
        for model in prices:
            for unit, needed in needs[model.identity].items():
                quota = getattr(model, f"{unit}_per_day")
                if quota and (used := self._count(model, unit)) + needed > quota:
                    about = "about " if unit == "tokens" else ""
                    cause = (
                        f"the run needs {about}{needed:,} of "
                        f"{model.name}'s {quota:,} {unit} a day, and {max(quota - used, 0):,} are "
                        "left until 00:00 UTC; run fewer questions, whose replies stay cached"
                    )
                    raise _over_quota(model, unit, cause)
        tokens = sum(need["tokens"] for need in needs.values())
        return Estimate(len(certain), cached, len(calls) - len(certain), tokens, cost)

    @contextmanager
    def holding(self, model: Model, prices: Prices | None, expected: Usage) -> Iterator[None]:
        """Around one request. It is refused only once those under way have ended, since they may
        leave room, and their replies are paid for."""
        self._require_price(model, prices)
        service = model.identity
        with self._released:
            while True:
                self._halt.check()
                reply = max(expected.output_tokens, self._longest_reply[service])
                most = expected._replace(output_tokens=model.max_tokens or reply)
                hold = (service, sum(most), prices.cost(*most) if prices else 0.0)
                if (refusal := self._admit(model, *hold)) is None:
                    break
                if not self._held:
                    raise refusal
                self._released.wait(POLL_SECONDS)
            self._held.append(hold)
        try:
            yield
        finally:
            with self._released:
                self._held.remove(hold)
                self._released.notify_all()

    def spend(self, model: Model, prices: Prices | None, used: Usage) -> None:
        with self._released:
            self._spent += prices.cost(*used) if prices else 0.0
            self._longest_reply |= Counter({model.identity: used.output_tokens})
            self._count(model, "tokens", sum(used))

    def _admit(self, model: Model, service: str, tokens: int, cost: float) -> InputError | None:
        """Counts one more request, or says why there can be none."""
        cost += sum(held for _, _, held in self._held)
        if self._budget is not None and self._spent + cost > self._budget:
            cause = (
                f"{dollars(self._spent)} is spent, and the next call could pass the budget of "
                f"{dollars(self._budget)}"
            )
            return InputError("over_budget", cause, option="budget")
        tokens += sum(held for other, held, _ in self._held if other == service)
        if (quota := model.tokens_per_day) and self._count(model, "tokens") + tokens > quota:
            return _used_up(model, "tokens", quota)
        # Counted first, so that two processes cannot both take the last request.
        requests = self._count(model, "requests", 1)
        if (quota := model.requests_per_day) and requests > quota:
            self._count(model, "requests", -1)
            return _used_up(model, "requests", quota)
        return None

    def _count(self, model: Model, unit: str, more: int = 0) -> int:
        if not (self._counts_all or model.requests_per_day or model.tokens_per_day):
            return 0
        return self._ledger.add(key_of(today(), model.identity, unit), more)

    def _require_price(self, model: Model, prices: Prices | None) -> None:
        if self._budget is not None and prices is None:
            cause = (
                f"the price of {model.name} is unknown, so no budget can be kept; "
                "state it with --input-price and --output-price"
            )
            raise InputError("unknown_price", cause, model=model.name, option="budget")


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def _used_up(model: Model, unit: str, quota: int) -> InputError:
    cause = f"{model.name}'s quota of {quota:,} {unit} a day allows no more calls until 00:00 UTC"
    return _over_quota(model, unit, cause)


def _over_quota(model: Model, unit: str, cause: str) -> InputError:
    return InputError("over_quota", cause, model=model.name, option=f"{unit}_per_day")
