"""What a run would be billed for, and the refusal of one that would cost too much."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from nlsql.engines.billing import query_cap
from nlsql.engines.execution import Query
from nlsql.engines.session import Session
from nlsql.errors import InputError
from nlsql.freezing.prepare import sql_to_run
from nlsql.freezing.run import Run
from nlsql.wording import count, size, some


@dataclass(frozen=True, kw_only=True)
class QueryCost:
    question_id: str
    run: str | None
    """The run whose answer it is. `None` for a gold."""
    bytes_billed: int
    over_cap: bool


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The attributes are the JSON keys of `nlsql freeze --estimate`. Sizes are in bytes."""

    bytes_billed: int
    """For all the queries that would run. One that is over the cap would not."""
    max_bytes_billed: int
    max_run_bytes: int | None
    queries: Sequence[QueryCost]
    """Each distinct query that the cache lacks, the costliest first."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class _Asked(NamedTuple):
    query: Query
    question_id: str
    run: str | None


def estimate_of(runs: Sequence[Run], session: Session, *, golds_only: bool = False) -> Estimate:
    """A query that several share goes by the first gold that has it, or else the first answer."""
    first: dict[Query, _Asked] = {}
    for asked in (*_golds(runs), *(() if golds_only else _answers(runs))):
        first.setdefault(asked.query, asked)
    cap = query_cap(session.limits)
    costs = [
        QueryCost(
            question_id=first[query].question_id,
            run=first[query].run,
            bytes_billed=billed,
            over_cap=billed > cap,
        )
        for query, billed in session.estimate(first).items()
    ]
    return Estimate(
        bytes_billed=sum(cost.bytes_billed for cost in costs if not cost.over_cap),
        max_bytes_billed=cap,
        max_run_bytes=session.budget.cap,
        queries=sorted(costs, key=lambda cost: -cost.bytes_billed),
    )


def require_affordable(runs: Sequence[Run], session: Session, *, golds_only: bool = False) -> None:
    """Raises, before anything is billed, if a gold or the whole run is over its cap."""
    if session.meter:
        estimate = estimate_of(runs, session, golds_only=golds_only)
        over = [cost for cost in estimate.queries if cost.over_cap and cost.run is None]
        _refuse_golds({cost.question_id: cost.bytes_billed for cost in over[::-1]}, session)
        session.budget.require(estimate.bytes_billed)


def refuse_capped_golds(runs: Sequence[Run], session: Session) -> None:
    """For after the run, since the service may stop a gold that its estimate let through."""
    if meter := session.meter:
        failed = [gold for gold in _golds(runs) if _is_too_large(gold.query, session)]
        billed = meter.estimate([gold.query for gold in failed], session.limits)
        cap = query_cap(session.limits)
        over = {
            gold.question_id: own for gold, own in zip(failed, billed, strict=True) if own > cap
        }
        _refuse_golds(over, session)


def _is_too_large(query: Query, session: Session) -> bool:
    return getattr(session[query].result, "kind", None) == "too_large"


def _refuse_golds(billed: dict[str, int], session: Session) -> None:
    if billed:
        ids = sorted(billed, key=lambda name: -billed[name])
        cause = (
            f"the gold of {count(len(ids), 'question')} ({some(ids)}) would be billed for more "
            f"than the {size(query_cap(session.limits))} that --max-bytes-billed allows; the "
            f"costliest needs at least {size(billed[ids[0]])}"
        )
        raise InputError("over_budget", cause, option="max_bytes_billed", question_ids=ids)


def _golds(runs: Sequence[Run]) -> Iterator[_Asked]:
    for question in (question for run in runs for question in run.questions):
        for sql in filter(None, map(sql_to_run, question.golds)):
            yield _Asked(Query(question.db_id or "", sql), question.id, None)


def _answers(runs: Sequence[Run]) -> Iterator[_Asked]:
    for run in runs:
        for question in run.questions:
            for sql in filter(None, map(sql_to_run, question.predictions)):
                yield _Asked(Query(question.db_id or "", sql), question.id, run.name)
