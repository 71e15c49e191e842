"""Whose fault each of Snowflake's errors is. Only one known to be the query's is scored."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from snowflake.connector import errorcode, errors

from nlsql.engines.connection import InterruptionError, OutageError, QueryError
from nlsql.errors import InputError
from nlsql.remote.credentials import redact

# Classes of SQLSTATE: no object, unsupported, cardinality, data, syntax or access, too complex.
_OF_THE_QUERY = ("02", "0A", "21", "22", "42", "54")
# A value that a function refuses. These numbers often come with the state P0000.
_WHILE_RUNNING = range(100_000, 200_000)
# No warehouse is chosen, it is suspended, or its resource monitor's quota is spent. The last two
# come with a state of the class for data.
_NO_WAREHOUSE = (606, 90064, 90073)
_ABOUT_A_WAREHOUSE = re.compile(r"Warehouse '|resource monitor '")
_ELSEWHERE = "Request failed for external function"
_OF_SESSIONS = range(390_000, 400_000)
_OF_THE_NETWORK = (
    errorcode.ER_FAILED_TO_REQUEST,
    errorcode.ER_CONNECTION_TIMEOUT,
    errorcode.ER_RETRYABLE_CODE,
)
_OUTAGES = (
    errors.OperationalError,
    errors.InternalServerError,
    errors.BadGatewayError,
    errors.ServiceUnavailableError,
    errors.GatewayTimeoutError,
    errors.RequestTimeoutError,
    errors.TooManyRequests,
    errors.OtherHTTPRetryableError,
)
_BUSY_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600))


@contextmanager
def blaming(secrets: list[str]) -> Iterator[None]:
    """Raises our own errors for the connector's, which may be of any class."""
    try:
        yield
    except (QueryError, InterruptionError, InputError):
        raise
    except errors.Error as error:
        raise _fault_of(error, redact(error.raw_msg or "", secrets, shortest=1)) from None
    except Exception as error:
        # Its text may hold the signed address of a result.
        cause = f"the connector failed with {type(error).__name__}"
        raise (OutageError if isinstance(error, OSError) else InterruptionError)(cause) from None


def _fault_of(error: errors.Error, message: str) -> Exception:
    number, state, message = error.errno, error.sqlstate, " ".join(message.split())
    is_running = number in _WHILE_RUNNING
    if number in _NO_WAREHOUSE or (not is_running and _ABOUT_A_WAREHOUSE.search(message)):
        return InputError("no_warehouse", f"{message} Nothing was scored", option="db")
    if number in _OF_SESSIONS:  # A new login may cure it.
        return InterruptionError(message)
    if _ELSEWHERE in message:
        return InterruptionError("a function outside Snowflake failed")
    if is_running or state.startswith(_OF_THE_QUERY):
        return QueryError("sql", message, may_quote_data=is_running or state.startswith("22"))
    if isinstance(error, errors.NonRetryableTlsError):
        return InterruptionError(message)
    is_busy = number - errorcode.ER_HTTP_GENERAL_ERROR in _BUSY_STATUSES
    is_outage = is_busy or number in _OF_THE_NETWORK or isinstance(error, _OUTAGES)
    return (OutageError if is_outage else InterruptionError)(message)
