"""Checks how an engine runs queries: which it refuses, how it stops them, and whom it blames."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from nlsql.conformance.subject import Subject, require_equal, rows_of
from nlsql.engines.execution import Limits
from nlsql.errors import InputError
from nlsql.snapshot.model import Answer, ErrorKind

_PATIENCE_SECONDS = 30
# Long enough that no time limit, ours or the server's, is what ends a query.
_NO_LIMIT = Limits(timeout=4 * _PATIENCE_SECONDS)
_QUICK = "SELECT 7 AS a"


class _Interrupt(KeyboardInterrupt):
    """Ctrl-C, as a check presses it."""


def _tables(subject: Subject) -> None:
    # A warehouse describes only the tables that a gold names.
    snapshot = subject.freeze(sql := f"SELECT * FROM {subject.table}", gold_sql=sql)
    columns = rows_of(snapshot.questions[0].candidates[0]).columns
    described = [
        tuple(column.name for column in table.columns)
        for database in (snapshot.header.databases.values() if snapshot.header else ())
        for table in database.tables
    ]
    if columns not in described:
        raise AssertionError(f"no table is described with the columns {columns}: {described}")


def _verbatim(subject: Subject) -> None:
    """A driver must not take any of this for a parameter, or for the end of a statement."""
    text = "100% %s :x ? $1 @y {z} ; -- into outfile"
    rows = subject.rows(f"/* a */ -- b\nSELECT '{text}' AS said; -- c")
    require_equal("text with marks in it", rows.values(), [[text]])


def _columns(subject: Subject) -> None:
    empty = subject.rows(f"SELECT 1 AS a, 2 AS b FROM {subject.table} WHERE 1 = 0")
    names = [name.lower() for name in empty.columns or ()]
    require_equal("an empty result", (empty.row_count, names), (0, ["a", "b"]))


def _many_rows(subject: Subject) -> None:
    digits = " UNION ALL ".join(f"SELECT {digit} AS n" for digit in range(10))
    sql = f"""WITH digit AS ({digits}) SELECT a.n + 10 * b.n + 100 * c.n + 1000 * d.n AS n
        FROM digit AS a CROSS JOIN digit AS b CROSS JOIN digit AS c CROSS JOIN digit AS d"""
    rows = subject.rows(f"{sql} ORDER BY 1 DESC", limits=Limits(max_rows=10_000))
    if rows.values() != [[n] for n in reversed(range(10_000))]:
        raise AssertionError(f"of 10000 sorted rows, {rows.row_count} came, or in another order")
    _require_failures(subject, [sql], "too_large", Limits(max_rows=9_999))


def _errors(subject: Subject) -> None:
    """Bad SQL is the query's fault. So is anything but one query."""
    bad = [f"SELECT nope FROM {subject.table}", "SELECT a FROM absent", "SELECT absent(1)"]
    bad += ["SELECT 1 +", "SELECT 'open", "SELECT 1\0x", "SELECT 1; SELECT 2", "Sorry."]
    bad += ["SET x = 1", "USE other", "KILL 1"]
    first, *_ = _require_failures(subject, bad, "sql")
    if "nope" not in str(first.failure).lower():
        raise AssertionError(f"the error does not name the unknown column: {first.failure}")


def _writes(subject: Subject) -> None:
    table = subject.table
    writes = [f"INSERT INTO {table} SELECT * FROM {table}", f"DELETE FROM {table} WHERE 1 = 1"]
    writes += [f"DROP TABLE {table}", f"CREATE TABLE nlsql_written AS SELECT * FROM {table}"]
    writes += [f"/* SELECT */ DROP TABLE {table}"]
    writes += [f"WITH a AS (SELECT 1 AS n) DELETE FROM {table} WHERE 1 = 1", *subject.writes]

    def state() -> object:
        snapshot = subject.freeze(f"SELECT * FROM {table}")
        rows = rows_of(snapshot.questions[0].candidates[0])
        require_equal(f"{table} has rows", rows.row_count > 0, True)
        return rows.digests.bag, snapshot.header and snapshot.header.databases

    before = state()
    _require_failures(subject, writes, "write")
    # Either kind of error will do, since the gate sees the write in the text.
    for answer in subject.answers(*(f"SELECT 1{gap}DROP TABLE {table}" for gap in ("; ", "\n"))):
        require_equal(answer.sql, answer.rows, None)
    require_equal("the database after the writes", state(), before)


def _time_limit(subject: Subject) -> None:
    _require_failures(subject, [subject.slow_query], "timeout", Limits(timeout=subject.time_limit))
    _require_stopped(subject)


def _cancellation(subject: Subject) -> None:
    def interrupt() -> None:
        raise _Interrupt

    with suppress(_Interrupt):
        answer = _while_running(subject, interrupt)
        raise AssertionError(f"the slow query was never seen running, and gave {answer.result}")
    _require_stopped(subject)


def _lost_connection(subject: Subject) -> None:
    """An outage stops the run, whether it begins under a query or before the first."""
    if (outage := subject.outage) is None:
        raise AssertionError("give an `outage`, or declare why there can be none")
    with ExitStack() as stack:
        _require_no_score(lambda: _while_running(subject, lambda: stack.enter_context(outage())))
        _require_no_score(lambda: subject.answers(_QUICK)[0])
    require_equal("a query after the outage", subject.rows(_QUICK).values(), [[7]])


def _require_failures(
    subject: Subject, queries: Sequence[str], kind: ErrorKind, limits: Limits | None = None
) -> list[Answer]:
    """Each query fails in this way, and the run goes on."""
    *answers, last = subject.answers(*queries, _QUICK, limits=limits)
    for answer in answers:
        if not (answer.failure and answer.failure.kind == kind):
            seen = answer.failure or "rows"
            raise AssertionError(f"{answer.sql}: expected an error of the kind {kind}, not {seen}")
    require_equal("the next query", rows_of(last).values(), [[7]])
    return answers


def _while_running(subject: Subject, act: Callable[[], object]) -> Answer:
    """Freezes the slow query, and acts once when it is seen running."""
    has_acted, deadline = False, time.monotonic() + _PATIENCE_SECONDS

    def progress(done: int, total: int) -> None:
        nonlocal has_acted
        if not has_acted and subject.is_running():
            has_acted = True
            act()
        if not has_acted and time.monotonic() > deadline:
            raise AssertionError("the slow query was never seen running")

    return subject.answers(subject.slow_query, limits=_NO_LIMIT, progress=progress)[0]


def _require_stopped(subject: Subject) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while subject.is_running():
        if time.monotonic() > deadline:
            raise AssertionError("the slow query is still running")
        time.sleep(0.05)


def _require_no_score(run: Callable[[], Answer]) -> None:
    with suppress(InputError):
        raise AssertionError(f"an outage was scored, as {run().result}")


CHECKS: dict[str, Callable[[Subject], None]] = {
    "tables": _tables,
    "verbatim": _verbatim,
    "columns": _columns,
    "many_rows": _many_rows,
    "errors": _errors,
    "writes": _writes,
    "time_limit": _time_limit,
    "cancellation": _cancellation,
    "lost_connection": _lost_connection,
}
