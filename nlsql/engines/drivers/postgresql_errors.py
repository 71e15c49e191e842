"""Whose fault a PostgreSQL error is: the query's, or the set-up's.

The codes are those of the manual's appendix "PostgreSQL Error Codes".
"""

import psycopg

from nlsql.engines.connection import ONE_STATEMENT, BusyError, InterruptionError, QueryError
from nlsql.snapshot.model import ErrorKind

# Each is a SQLSTATE, or a whole class.
_SET_UP = (
    *("08", "28", "HV"),  # A connection or a login, also that of a foreign table.
    *("25P02", "25P03", "25P04", "26"),  # The transaction or the statement was lost.
    *("40", "72"),  # A conflict with another session, or with a replica's recovery.
    *("53", "55", "57"),  # Resources, an object that is not ready, an operator.
    *("58", "F0", "XX"),  # Files, configuration, damage.
)
_KILLED = ("57014", "57P01")
_LOCKED = "55P03"
_KINDS: dict[str, ErrorKind] = {"25006": "write", "55P02": "sql"}
_KINDS |= dict.fromkeys(["53200", "53400", "54000"], "too_large")

# Some codes serve both sides. The place in the server's source tells them apart in any language.
_QUERY_FAULTS = {
    ("08P01", "exec_bind_message"),  # The SQL has a parameter, such as `$1`.
    ("55000", "currval_oid"),
    ("55000", "lastval"),
}
_QUERY_FAULT_FILES = (
    "genfile.c",  # The SQL names a file that is not there.
    "lwgeom_pg.c",  # PostGIS calls a bad argument an internal error.
)
_SET_UP_FAULTS = {
    ("0A000", "get_relation_info"),  # An unlogged table, on a replica.
    ("42501", "check_enable_rls"),  # Row security applies, and the session has turned it off.
    ("42704", "GetUserMapping"),
}
# A foreign server's own errors pass through these. It lacks a table, a right or a password.
_FOREIGN_FILES = ("connection.c", "dblink.c")
_FOREIGN_FAULTS = ("2F003", "3F", "42501", "42703", "42P01")


def fault_of(error: psycopg.Error) -> QueryError | InterruptionError:
    state, diagnosis = error.sqlstate or "", error.diag
    if _is_of_set_up(error):
        return interruption(error)
    if state == "42601" and diagnosis.source_function == "exec_parse_message":
        return QueryError("sql", ONE_STATEMENT)
    return QueryError(
        _KINDS.get(state, "sql"),
        diagnosis.message_primary or str(error),
        # An error with a place in the text arose before any row was read.
        may_quote_data=diagnosis.statement_position is None,
        # A right can be granted with no change to the data.
        repeatable=state not in ("", "42501"),
    )


def interruption(error: psycopg.Error) -> InterruptionError:
    if error.sqlstate == _LOCKED:
        return BusyError("another session holds a lock")
    message = f"{type(error).__name__}, SQLSTATE {error.sqlstate}" if error.sqlstate else None
    return InterruptionError(message or "connection lost", was_killed=error.sqlstate in _KILLED)


def _is_of_set_up(error: psycopg.Error) -> bool:
    if not (state := error.sqlstate):
        return isinstance(error, psycopg.OperationalError)
    place, file = (state, error.diag.source_function), error.diag.source_file
    if state in _KINDS or place in _QUERY_FAULTS or file in _QUERY_FAULT_FILES:
        return False
    is_foreign = file in _FOREIGN_FILES and state.startswith(_FOREIGN_FAULTS)
    return state.startswith(_SET_UP) or place in _SET_UP_FAULTS or is_foreign
