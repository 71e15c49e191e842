"""Tells what freezing would be billed for, and runs nothing."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from nlsql.engines.billing import Budget
from nlsql.engines.execution import Limits
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths
from nlsql.freezing.cost import Estimate, estimate_of
from nlsql.freezing.execute import FreezeOptions, find_databases, focus_on
from nlsql.freezing.freeze import absent_from
from nlsql.freezing.moment import inherited_clock
from nlsql.freezing.prepare import prepare
from nlsql.freezing.run import Run, read_run
from nlsql.freezing.unanswered import unanswered
from nlsql.importers.gold import read_gold
from nlsql.names import Names
from nlsql.sql.extract import Block


def estimate(
    predictions: StrPath | Sequence[StrPath] = (),
    *,
    gold: StrPath | None = None,
    db: StrPath | None,
    data_version: str | None = None,
    fields: Names | None = None,
    gold_fields: Names | None = None,
    rule: str | None = "bird",
    skip_missing_db: bool = False,
    allow_missing: bool = False,
    extract: bool = False,
    block: Block = "last",
    limits: Limits | None = None,
    max_run_bytes: int | str | None = None,
    cache: bool = True,
    as_of: str | date | None = None,
    timezone: str | None = None,
) -> Estimate:
    """The bytes that `freeze` would be billed for with these arguments, from free dry runs.

    With no `predictions`, it is the gold's share. Only BigQuery can tell.
    """
    questions = None if gold is None else read_gold(Path(gold), gold_fields)
    skipped = absent_from(db) if skip_missing_db and db is not None else None
    runs = [
        read_run(path, questions, allow_missing=allow_missing, fields=fields, skipped=skipped)
        for path in (as_paths(predictions) if predictions else ())
    ]
    options = FreezeOptions(
        db=db,
        data_version=data_version,
        rule=rule or "bird",
        skip_missing_db=skip_missing_db,
        extract=extract,
        block=block,
        limits=limits or Limits(),
        budget=Budget(max_run_bytes),
        cache=cache,
        clock=inherited_clock([run.frozen for run in runs], as_of, timezone),
    )
    if runs:
        return estimate_runs(runs, options)
    if questions is None:
        raise InputError("missing_option", "give predictions, a gold or both", option="gold")
    return estimate_runs([unanswered(questions, None)], options, golds_only=True)


def estimate_runs(
    runs: Sequence[Run], options: FreezeOptions, *, golds_only: bool = False
) -> Estimate:
    with options.open_session() as session:
        if not session.meter:
            cause = "only BigQuery can estimate a run; give --db a bigquery:// URL"
            raise InputError("unsupported_engine", cause, option="estimate")
        focus_on(runs, session.engine)
        for run in runs:
            find_databases(run, session.engine, options.db, skip_missing=options.skip_missing_db)
            block = options.block if options.extract else None
            prepare(run, rule=options.rule, block=block, limits=options.limits)
        return estimate_of(runs, session, golds_only=golds_only)
