"""Whose fault each of Trino's errors is. The names are those of its `StandardErrorCode`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

import requests
from trino.exceptions import TrinoConnectionError, TrinoQueryError

from nlsql.engines.connection import InterruptionError, OutageError, QueryError
from nlsql.engines.drivers.trino_options import Options
from nlsql.errors import InputError
from nlsql.remote.credentials import redact

# Trino gives these two groups the type USER_ERROR, though the SQL is not to blame.
_CUT_OFF = {"ABANDONED_QUERY", "USER_CANCELED", "ADMINISTRATIVELY_KILLED", "TRANSACTION_CONFLICT"}
_CUT_OFF |= {"UNKNOWN_TRANSACTION", "TRANSACTION_ALREADY_ABORTED", "CATALOG_UNAVAILABLE"}
_SET_UP = {"INVALID_SESSION_PROPERTY", "QUERY_REJECTED", "INCOMPATIBLE_CLIENT", "ROLE_NOT_FOUND"}
_SET_UP |= {"INVALID_VIEW", "VIEW_IS_STALE", "VIEW_IS_RECURSIVE", "TABLE_REDIRECTION_ERROR"}
_SET_UP |= {"INVALID_ROW_FILTER", "INVALID_COLUMN_MASK", "PERMISSION_DENIED"}

# What the server allows one query, whatever the others do.
_LIMITS = {f"EXCEEDED_{what}_LIMIT" for what in ("GLOBAL_MEMORY", "LOCAL_MEMORY", "CPU", "SCAN")}
# A bug gives these, so waiting does not help.
_LASTING = {"GENERIC_INTERNAL_ERROR", "COMPILER_ERROR", "EXCEEDED_TIME_LIMIT"}
_DENIED_NAME = re.compile("Access Denied: Cannot (select from|access catalog|execute function)")
_BUSY_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600))
_LONGEST_REASON = 200


def fault_of_query(error: TrinoQueryError, options: Options) -> Exception:
    if is_denial(error):
        if options.scores_denied:
            return QueryError("sql", error.message, repeatable=False)
        return _refused(error, options, "; grant the right, or score it by adding denied=error")
    if error.error_name in _LIMITS:
        if options.scores_exceeded:
            return QueryError("too_large", error.message)
        return _refused(error, options, "; raise the limit, or score it by adding exceeded=error")
    # It was there when the run began, so the cluster has changed.
    if error.error_name == "CATALOG_NOT_FOUND" and f"'{options.catalog}'" in error.message:
        return OutageError(f"the catalog {options.catalog} is gone")
    if error.error_type == "USER_ERROR" and error.error_name not in _CUT_OFF | _SET_UP:
        # An error with a line and a column arose before any row was read.
        message = redact(error.message, options.secrets)
        return QueryError("sql", message, may_quote_data=error.error_location is None)
    return fault_of_set_up(error, options)


def fault_of_set_up(error: TrinoQueryError, options: Options) -> Exception:
    """What to raise where no SQL can be to blame. A connector's message may quote data."""
    cause = f"{error.error_name}, in Trino's query {error.query_id}"
    if error.error_name in _CUT_OFF | _LASTING:
        return InterruptionError(cause)
    return _refused(error, options) if error.error_type == "USER_ERROR" else OutageError(cause)


def is_denial(error: TrinoQueryError) -> bool:
    """The user may run queries, and may not read something that this one names."""
    return error.error_name == "PERMISSION_DENIED" and bool(_DENIED_NAME.match(error.message))


def require_success(response: requests.Response, options: Options) -> None:
    if response.ok:
        return
    status = f"HTTP {response.status_code}"
    if response.status_code in _BUSY_STATUSES:
        raise OutageError(status)
    # A gateway's page may repeat the request's headers. Trino's own reasons are plain text.
    if response.headers.get("Content-Type", "").startswith("text/plain"):
        reason = redact(response.text, options.secrets, shortest=1).strip().partition("\n")[0]
        status += f": {reason[:_LONGEST_REASON]}"
    if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        cause = f"Trino's credentials are missing, wrong or expired ({status})"
        raise InputError("connection_failed", cause, option="db")
    raise InterruptionError(status)


@contextmanager
def blaming_transport() -> Iterator[None]:
    """The client's own messages are dropped, since they may quote a header."""
    try:
        yield
    except requests.exceptions.SSLError as error:
        reason = re.search(r"\[SSL: (\w+)\]", str(error))
        advice = "check the URL's verify, cert, key and http_scheme"
        raise InterruptionError(
            f"TLS failed{f' with {reason[1]}' if reason else ''}; {advice}"
        ) from None
    except ValueError:
        cause = "the URL holds a character that HTTP cannot carry, or its host is not a valid name"
        raise InputError("invalid_url", cause, option="db") from None
    except (OSError, TrinoConnectionError) as error:
        raise OutageError(f"no answer ({type(error).__name__})") from None


def _refused(error: TrinoQueryError, options: Options, advice: str = "") -> InputError:
    said = redact(f"{error.error_name}: {error.message}", options.secrets)
    cause = f"Trino refused a query ({said}){advice}{' to the URL' * bool(advice)}"
    return InputError("service_refused", cause, option="db")
