"""Executes runs once, into snapshots."""

from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from pathlib import Path

from nlsql.engines.billing import Budget
from nlsql.engines.cache import Cache
from nlsql.engines.execution import Limits
from nlsql.engines.registry import connect
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths, refuse_to_overwrite
from nlsql.freezing.execute import FreezeOptions
from nlsql.freezing.moment import inherited_clock
from nlsql.freezing.routing import Dbs, each_db, freeze_across
from nlsql.freezing.run import Run, read_run
from nlsql.freezing.shards import shard_of
from nlsql.importers.gold import read_gold
from nlsql.importers.join import Skipped
from nlsql.names import Names, pairs
from nlsql.settings import AcceptWords, checked
from nlsql.sql.extract import Block


def freeze(
    predictions: StrPath | Sequence[StrPath],
    *,
    gold: StrPath | None = None,
    db: Dbs = None,
    data_version: str | None = None,
    out: StrPath,
    fields: Names | None = None,
    gold_fields: Names | None = None,
    rule: str | None = "bird",
    skip_missing_db: bool = False,
    allow_missing: bool = False,
    extract: bool = False,
    block: Block = "last",
    limits: Limits | None = None,
    max_run_bytes: int | str | None = None,
    jobs: int | None = None,
    cache: bool = True,
    system_version: str | None = None,
    repeats: int = 100,
    shard: tuple[int, int] | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    as_of: str | date | None = None,
    timezone: str | None = None,
    accept: str | Sequence[str] = (),
) -> list[Path]:
    """Runs the gold and each prediction file, and writes `out/<its stem>.jsonl` for each.

    Every input and database is checked before any query runs. A fault in them raises
    `InputError`, and is never scored. Each distinct query runs once, and each snapshot is written
    whole or not at all. Returns the snapshots' paths, in the order of `predictions`.

    `db` may be a list, with one for each engine. A question's `dialect` then says where it runs.

    `fields` maps our field names to dotted paths in the predictions' records, and `gold_fields`
    to those in the gold's. With `extract`, the SQL is taken out of each reply, and `block` says
    which of several queries. `shard=(i, n)` freezes only the i-th of n parts, counted from 1, to
    `out/<its stem>.shard-<i>-of-<n>.jsonl`. `scheduler` is the address of a Dask cluster.
    With `rule=None`, a snapshot that is frozen again keeps its rule.

    `as_of` (a time, or `"now"`) and `timezone` pin the clock that the queries read. A snapshot
    that is frozen again keeps its own, unless they are given.

    `accept` adds its words to every question's. With `ties`, the tied rows are recorded.
    `max_run_bytes` caps what BigQuery may bill for all the queries.
    """
    accept = checked("accept", accept, AcceptWords)
    paths, dbs = as_paths(predictions), each_db(db)
    questions = None if gold is None else read_gold(Path(gold), gold_fields)
    skipped = absent_from(*dbs) if skip_missing_db and dbs else None
    runs = [
        read_run(path, questions, allow_missing=allow_missing, fields=fields, skipped=skipped)
        for path in paths
    ]
    _refuse_same_names(runs)
    clock = inherited_clock([run.frozen for run in runs], as_of, timezone)
    suffix = ".jsonl"
    if shard is not None:
        if clock.is_now:
            cause = f"each shard would have its own now; give them all --as-of {clock.as_of}"
            raise InputError("invalid_option", cause, option="as_of")
        shared = {
            "fields": pairs(fields or {}),
            "gold_fields": pairs(gold_fields or {}),
            "data_version": data_version,
            "repeats": repeats,
            **({"accept": list(accept)} if accept else {}),
        }
        for run in runs:
            run.shard = shard_of(run, questions, shard, shared)
        suffix = f".shard-{shard[0]}-of-{shard[1]}.jsonl"
    targets = [Path(out, run.name + suffix) for run in runs]
    for target in targets:
        refuse_to_overwrite(target, [*paths, *([] if gold is None else [Path(gold)])])
    options = FreezeOptions(
        db=None,
        data_version=data_version,
        rule=rule or _earlier_rule(runs),
        skip_missing_db=skip_missing_db,
        extract=extract,
        block=block,
        limits=limits or Limits(),
        budget=Budget(max_run_bytes),
        jobs=jobs,
        cache=cache,
        system_version=system_version,
        repeats=repeats,
        scheduler=scheduler,
        progress=progress,
        clock=clock,
        accept=accept,
    )
    freeze_across(runs, targets, dbs, options)
    return targets


def absent_from(*dbs: StrPath) -> Skipped:
    """Tells whether a database is in none of these places. It looks only when it is asked."""

    @lru_cache
    def is_absent(db_id: str) -> bool:
        with Cache(None) as cache:
            return not any(connect(db, cache).find([db_id]) for db in dbs)

    return is_absent


def _earlier_rule(runs: Sequence[Run]) -> str:
    first, *others = dict.fromkeys(run.frozen.rule.name if run.frozen else "bird" for run in runs)
    if others:
        cause = f"the runs are under the rules {first} and {others[0]}; choose one with --rule"
        raise InputError("missing_option", cause, option="rule")
    return first


def _refuse_same_names(runs: Sequence[Run]) -> None:
    taken: dict[str, Path] = {}
    for run in runs:
        # Some file systems ignore letter case.
        if other := taken.get(run.name.casefold()):
            cause = f"would be frozen to the same file as {other}; rename one, or freeze it apart"
            raise InputError("duplicate_name", cause, file=run.path)
        taken[run.name.casefold()] = run.path
