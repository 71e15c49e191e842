"""Times a right answer against its gold, for the rule `r-ves`."""

import json
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from statistics import fmean, pstdev

from nlsql.engines.execution import Query
from nlsql.engines.session import Session


def time_ratios(
    pairs: Iterable[tuple[Query, Query]], session: Session, repeats: int
) -> dict[tuple[Query, Query], float]:
    """The gold's time over the prediction's, for each (gold, prediction) with the same rows."""

    def rows(query: Query) -> str | None:
        frozen = session[query].frozen
        return None if frozen is None else json.loads(frozen)["digests"]["set"]

    timed = [pair for pair in dict.fromkeys(pairs) if rows(pair[0]) == rows(pair[1]) is not None]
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
