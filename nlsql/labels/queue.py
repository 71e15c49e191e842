"""What a reviewer is asked: each open decision once, and the most pressing first."""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from pathlib import Path

from nlsql import _core
from nlsql.files.disk import as_paths
from nlsql.labels.changes import earlier_attempts, possibly_allowed
from nlsql.labels.judging import Judging
from nlsql.labels.repeats import tally_all
from nlsql.labels.tally import Pair, Standing, Tally, label_files, warn_of_unworded

PairKey = tuple[str, int | str | None]


def unlabelled_pairs(
    responses: Path | Sequence[Path],
    labels: Sequence[Path],
    judging: Judging,
    *,
    baseline: Path | None = None,
    required: Collection[str] = (),
) -> list[Pair]:
    """The queue of a run. `required` are the ids of the questions that must pass."""
    files = label_files(labels, judging, explains=True)
    earlier = baseline and possibly_allowed(earlier_attempts(baseline, files, judging))
    verdicts = tally_all(
        as_paths(responses), files, judging, listed=0, explains=True, queues=True, baseline=earlier
    )
    return queue_in(verdicts, required)


def queue_in(verdicts: Tally, required: Collection[str]) -> list[Pair]:
    """The queue of a tally that `explains` and `queues`."""
    queue = queue_of(verdicts.unlabelled, verdicts.standings, required, verdicts.lost)
    if not verdicts.unworded:
        warn_of_unworded(len({p.question_id for p in queue if p.gold_sql and not p.question}))
    return queue


def queue_of(
    listed: Sequence[Pair],
    standings: Iterable[Standing] = (),
    required: Collection[str] = (),
    lost: frozenset[str] = frozenset(),
) -> list[Pair]:
    """The unlabelled pairs among `listed`, without those that an earlier one's label covers.

    New failures come first, then the `required` questions, then those that a label can still make
    pass: not those in `lost`, nor those with a listed pair that is rejected or `no_data`. Pairs
    with the same result stand together. With the tally's `standings`, each pair says how many
    repeats it stands for.
    """
    tries = {standing.question_id: len(standing.attempts) for standing in standings}
    lost |= {pair.question_id for pair in listed if pair.verdict in ("rejected", "no_data")}

    def first_of(alike: Sequence[Pair]) -> Pair:
        asked = tries.get(alike[0].question_id, 1)
        return alike[0]._replace(repeats=(min(len(alike), asked), asked)) if asked > 1 else alike[0]

    def urgency(pair: Pair) -> tuple[bool, bool, bool]:
        return not pair.is_new, pair.question_id not in required, pair.question_id in lost

    distinct: dict[PairKey, list[Pair]] = {}
    for pair in listed:
        if pair.verdict == "unlabelled":
            distinct.setdefault(_key_of(pair), []).append(pair)
    together: dict[object, list[Pair]] = {}
    for pair in sorted(map(first_of, distinct.values()), key=urgency):
        together.setdefault(_decision_of(pair), []).append(pair)
    return [pair for group in together.values() for pair in group]


def decisions_in(queue: Iterable[Pair]) -> list[list[Pair]]:
    """The queue in groups, each of which is one question's pairs that have the same result."""
    return [list(group) for _, group in groupby(queue, _decision_of)]


def _decision_of(pair: Pair) -> object:
    return (pair.question_id, pair.seen, pair.reason) if pair.goes_by_result else _key_of(pair)


def _key_of(pair: Pair) -> PairKey:
    return pair_key(pair.question_id, pair.sql, pair.candidate_id)


def pair_key(question_id: str, sql: str | None, candidate_id: str | None) -> PairKey:
    """Equal for the pairs that have the same id or the same tokens."""
    has_sql = sql and not _core.is_blank(sql)
    return question_id, _core.fingerprint(sql or "") if has_sql else candidate_id
