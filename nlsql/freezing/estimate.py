"""Tells what freezing would be billed for, and runs nothing."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from nlsql.engines.billing import Budget
from nlsql.engines.execution import Limits
from nlsql.engines.registry import entry_for
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths
from nlsql.freezing.cost import Estimate, estimate_of
from nlsql.freezing.execute import FreezeOptions, find_databases, focus_on
from nlsql.freezing.freeze import absent_from
from nlsql.freezing.moment import inherited_clock
from nlsql.freezing.prepare import prepare
from nlsql.freezing.routing import Dbs, each_db, open_routes
from nlsql.freezing.run import Run, read_run
from nlsql.freezing.unanswered import unanswered
from nlsql.importers.gold import read_gold
from nlsql.names import Names
from nlsql.sql.extract import Block


def estimate(
    predictions: StrPath | Sequence[StrPath] = (),
    *,
    gold: StrPath | None = None,
    db: Dbs,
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
    dbs = each_db(db)
    skipped = absent_from(*dbs) if skip_missing_db and dbs else None
    runs = [
        read_run(path, questions, allow_missing=allow_missing, fields=fields, skipped=skipped)
        for path in (as_paths(predictions) if predictions else ())
    ]
    options = FreezeOptions(
        db=None,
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
        return estimate_runs(runs, dbs, options)
    if questions is None:
        raise InputError("missing_option", "give predictions, a gold or both", option="gold")
    return estimate_runs([unanswered(questions, None)], dbs, options, golds_only=True)


def estimate_runs(
    runs: Sequence[Run], dbs: Sequence[StrPath], options: FreezeOptions, *, golds_only: bool = False
) -> Estimate:
    if not any(entry_for(db).bills_bytes for db in dbs):
        cause = "only BigQuery can estimate a run; give --db a bigquery:// URL"
        raise InputError("unsupported_engine", cause, option="estimate")
    with open_routes(runs, dbs, options) as routes:
        if not (billed := next((route for route in routes if route.session.meter), None)):
            raise InputError("no_questions", "no question runs on BigQuery", option="estimate")
        session, db = billed.session, billed.options.db
        focus_on(billed.runs, session.engine)
        for run in billed.runs:
            find_databases(run, session.engine, db, skip_missing=options.skip_missing_db)
            block = options.block if options.extract else None
            prepare(run, rule=options.rule, block=block, limits=options.limits)
        return estimate_of(billed.runs, session, golds_only=golds_only)
