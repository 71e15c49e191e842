"""Times a right answer against its gold, for the rule `r-ves`."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from statistics import fmean, pstdev

from msgspec import structs

from nlsql.engines.execution import Query
from nlsql.engines.session import Session
from nlsql.freezing.prepare import sql_to_run
from nlsql.freezing.run import Run
from nlsql.snapshot.model import Answer, Question

_Pair = tuple[Query, Query]


def add_time_ratios(runs: Sequence[Run], session: Session, repeats: int) -> None:
    """Gives each candidate that has the gold's rows the gold's time over its own."""

    def pair(question: Question, candidate: Answer) -> _Pair | None:
        db_id, gold, sql = question.db_id or "", sql_to_run(question.gold), sql_to_run(candidate)
        return (Query(db_id, gold), Query(db_id, sql)) if gold and sql else None

    def timed(question: Question, candidate: Answer) -> Answer:
        own = pair(question, candidate)
        return structs.replace(candidate, time_ratio=ratios[own]) if own in ratios else candidate

    pairs = (
        pair(q, candidate) for run in runs for q in run.questions for candidate in q.candidates
    )
    ratios = _time_ratios(filter(None, pairs), session, repeats)
    for run in runs:
        run.questions = [
            structs.replace(q, candidates=tuple(timed(q, candidate) for candidate in q.candidates))
            for q in run.questions
        ]


def _time_ratios(pairs: Iterable[_Pair], session: Session, repeats: int) -> dict[_Pair, float]:
    def digest(query: Query) -> str | None:
        rows = session[query].rows
        return rows.digests.set if rows else None

    timed = [
        pair for pair in dict.fromkeys(pairs) if digest(pair[0]) == digest(pair[1]) is not None
    ]
    queries = [query for pair in timed for _ in range(repeats) for query in pair]
    seconds, ended = [0.0] * len(queries), 0
    # On this machine, one at a time and in turns, so that whatever slows it slows both alike.
    limits = replace(session.limits, keep_rows=0)
    with closing(session.local_engine.run(queries, limits, 1)) as batches:
        for batch in batches:
            for position, execution in batch:
                seconds[position] = max(execution.seconds, 1e-9)
            ended += len(batch)
            if session.progress:
                session.progress(ended, len(queries))
    ratios = [gold / pred for gold, pred in zip(seconds[::2], seconds[1::2], strict=True)]
    return {
        pair: typical(ratios[at * repeats : (at + 1) * repeats]) for at, pair in enumerate(timed)
    }


def typical(ratios: Sequence[float]) -> float:
    """The mean of the ratios that lie within three standard deviations of the mean of all."""
    mean, reach = fmean(ratios), 3 * pstdev(ratios)
    return fmean([ratio for ratio in ratios if abs(ratio - mean) < reach] or ratios)
